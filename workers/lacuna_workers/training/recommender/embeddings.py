"""Every item's text as an embedding. The active version is the cache: only new texts are encoded."""

from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lacuna.models.arrays import fingerprints
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.model import ENCODER
from lacuna.models.text.encoder import CUDA, GRAPH, SentenceEncoder, load_encoder
from lacuna_workers.training.device import pick_device
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.encoders import fetch_encoder

CHUNK = 1000  # texts between reports


def encode(
    texts: Sequence[str], packed: Artifact, previous: Artifact | None, monitor: Monitor
) -> NDArray[np.float16]:
    """(texts, D), in the precision that is stored, so that cached and fresh rows agree."""
    encoder, digest = load_encoder(packed), packed.manifest["digest"]
    hashes, firsts, positions = np.unique(fingerprints(texts), return_index=True, return_inverse=True)
    rows, missing = np.zeros((len(hashes), encoder.size), np.float16), np.ones(len(hashes), bool)
    for cache in (previous, monitor.load("embeddings")):
        if cache is not None and cache.manifest.get("encoder_digest") == digest:
            _, ours, theirs = np.intersect1d(hashes, cache.arrays["text_hashes"], return_indices=True)
            rows[ours], missing[ours] = cache.arrays["embeddings"][theirs], False
    new = np.flatnonzero(missing)
    if missing.all() and has_gpu():  # a GPU runs the float graph, which no version holds
        encoder = SentenceEncoder(fetch_encoder(packed.manifest["name"], graphs=[GRAPH]), CUDA)
    for first in range(0, len(new), CHUNK):
        monitor.report("encoding", first / len(new))
        chunk = new[first : first + CHUNK]
        rows[chunk] = encoder.embed([texts[number] for number in firsts[chunk]])
    if len(new) > CHUNK:
        checkpoint = Artifact({"encoder_digest": digest}, {"text_hashes": hashes, "embeddings": rows})
        monitor.save("embeddings", checkpoint)
    return rows[positions]


def has_gpu() -> bool:
    """ONNX Runtime lists the providers that it was built with, even those whose device is absent."""
    return CUDA in onnxruntime.get_available_providers() and pick_device().type == "cuda"


def cache_of(version: Artifact) -> Artifact:
    """A version's encoder and embeddings alone, for a training that must inherit nothing learned."""
    arrays = {name: version.arrays[name] for name in ("text_hashes", "embeddings")}
    cache = Artifact({"encoder_digest": version.manifest.get("encoder_digest")}, arrays)
    return cache.nest(ENCODER, version.part(ENCODER)) if ENCODER in version.manifest else cache
