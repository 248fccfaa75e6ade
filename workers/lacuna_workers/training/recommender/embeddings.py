"""Every item's text as an embedding. The active version is the cache: only new texts are encoded."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from lacuna.models.arrays import Floats
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Catalogue
from lacuna.models.recommender.model import ENCODER
from lacuna.models.text.encoder import CUDA, GRAPH, SentenceEncoder, load_encoder
from lacuna.models.text.word_vectors import WordVectors
from lacuna_client.errors import Unavailable
from lacuna_workers.training.device import pick_device
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.encoders import fetch_encoder

CHUNK, GPU_CHUNK = 1000, 20_000  # texts between reports. Up to the first, a GPU is not worth starting
GPU_BATCH = 256
SAVED = 100_000  # texts between checkpoints
PROBES, LEAST_AGREEMENT = 32, 0.9  # texts, and the mean cosine between their int8 and float embeddings

Embed = Callable[[Sequence[str]], Floats]


def encode(
    catalogue: Catalogue, reader: Artifact, previous: Artifact | None, monitor: Monitor
) -> NDArray[np.float16]:
    """(items, D), in the precision that is stored, so that cached and fresh rows agree.

    `reader` is a pretrained encoder or word vectors. Its digest names the embeddings whichever device made
    them, so that any worker can go on from any other's.
    """
    digest = reader.manifest["digest"]
    hashes, firsts, positions = np.unique(catalogue.hashes, return_index=True, return_inverse=True)
    caches = [
        earlier.arrays
        for earlier in (previous, monitor.load("embeddings"))
        if earlier is not None and earlier.manifest.get("encoder_digest") == digest
    ]
    held = cache(partial(_load, reader))  # a retrain with no new text never loads it
    width = (caches[0]["embeddings"] if caches else held().embed([])).shape[1]
    rows, done = np.zeros((len(hashes), width), np.float16), np.zeros(len(hashes), bool)
    for known in caches:
        _, ours, theirs = np.intersect1d(hashes, known["text_hashes"], return_indices=True)
        rows[ours], done[ours] = known["embeddings"][theirs], True
    if len(new := np.flatnonzero(~done)):
        texts = [catalogue.texts[item] for item in firsts[new]]
        embed, size = _embedder(reader, held().embed, texts)
        for first in range(0, len(new), size):
            monitor.report("encoding", first / len(new))
            chunk, end = new[first : first + size], min(first + size, len(new))
            rows[chunk], done[chunk] = embed(texts[first:end]), True
            if _is_pretrained(reader) and (end % SAVED == 0 or end == len(new) > CHUNK):
                checkpoint = Artifact({"encoder_digest": digest}, {"embeddings": rows[done]})
                checkpoint.arrays["text_hashes"] = hashes[done]
                monitor.save("embeddings", checkpoint)
    return rows[positions]


def _is_pretrained(reader: Artifact) -> bool:
    return "graph" in reader.arrays


def _load(reader: Artifact) -> SentenceEncoder | WordVectors:
    return load_encoder(reader) if _is_pretrained(reader) else WordVectors.from_artifact(reader)


def _embedder(reader: Artifact, held: Embed, texts: Sequence[str]) -> tuple[Embed, int]:
    """The quickest way to embed these texts as `held` does, and how many to give it at once."""
    if _is_pretrained(reader) and len(texts) > CHUNK and has_gpu():
        # A GPU runs the float graph, which no version holds. Its source may have changed since, or be away.
        with suppress(Unavailable):
            exact = SentenceEncoder(fetch_encoder(reader.manifest["name"], graphs=[GRAPH]), CUDA, GPU_BATCH)
            ours, theirs = held(texts[:PROBES]), exact.embed(texts[:PROBES])
            if ours.shape == theirs.shape and np.sum(ours * theirs, axis=1).mean() > LEAST_AGREEMENT:
                return exact.embed, GPU_CHUNK
    return held, CHUNK


def has_gpu() -> bool:
    """ONNX Runtime lists the providers that it was built with, even those whose device is absent."""
    return CUDA in onnxruntime.get_available_providers() and pick_device().type == "cuda"


def cache_of(version: Artifact) -> Artifact:
    """A version's encoder and embeddings alone, for a training that must inherit nothing learned."""
    arrays = {name: version.arrays[name] for name in ("text_hashes", "embeddings")}
    cache = Artifact({"encoder_digest": version.manifest.get("encoder_digest")}, arrays)
    return cache.nest(ENCODER, version.part(ENCODER)) if ENCODER in version.manifest else cache
