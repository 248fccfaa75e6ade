"""Every item's text as an embedding. The active version is the cache: only new texts are encoded."""

from collections.abc import Sequence

import numpy as np

from lacuna.models.arrays import Floats, fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.text.encoder import SentenceEncoder
from lacuna_workers.training.monitor import Monitor

CHUNK = 1000  # texts between reports


def encode(
    texts: Sequence[str],
    model: SentenceEncoder,
    previous: Artifact | None,
    monitor: Monitor,
    span: tuple[float, float],
) -> Floats:
    """(texts, D), rounded to the float16 that is stored, so that cached and fresh rows agree."""
    hashes, firsts, positions = np.unique(fingerprints(texts), return_index=True, return_inverse=True)
    rows, missing = np.zeros((len(hashes), model.size), np.float16), np.ones(len(hashes), bool)
    for cache in (previous, monitor.load("embeddings")):
        if cache is not None and cache.manifest.get("encoder_digest") == model.digest:
            _, ours, theirs = np.intersect1d(hashes, cache.arrays["text_hashes"], return_indices=True)
            rows[ours], missing[ours] = cache.arrays["embeddings"][theirs], False
    new = np.flatnonzero(missing)
    for first in range(0, len(new), CHUNK):
        monitor.report("encoding", span[0] + (span[1] - span[0]) * first / len(new))
        chunk = new[first : first + CHUNK]
        rows[chunk] = model.embed([texts[number] for number in firsts[chunk]])
    if len(new) > CHUNK:
        monitor.save(
            "embeddings",
            Artifact({"encoder_digest": model.digest}, {"text_hashes": hashes, "embeddings": rows}),
        )
    return rows[positions].astype(np.float32)


def cache_of(version: Artifact) -> Artifact:
    """A version's embeddings alone, for a training that must inherit nothing learned from likes."""
    arrays = {name: version.arrays[name] for name in ("text_hashes", "embeddings")}
    return Artifact({"encoder_digest": version.manifest.get("encoder_digest")}, arrays)
