"""Every item's text as an embedding. The active version is the cache: only new texts are encoded."""

from collections.abc import Callable, Sequence
from contextlib import suppress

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
PROBES, LEAST_AGREEMENT = 32, 0.9  # texts, and the mean cosine between their int8 and float embeddings

Embed = Callable[[Sequence[str]], Floats]


def encode(
    catalogue: Catalogue, reader: Artifact, previous: Artifact | None, monitor: Monitor
) -> NDArray[np.float16]:
    """(items, D), in the precision that is stored, so that cached and fresh rows agree.

    `reader` is a pretrained encoder or word vectors. Its digest names the embeddings whichever device made
    them, so that any worker can go on from any other's.
    """
    digest, parts = reader.manifest["digest"], []
    hashes, firsts, positions = np.unique(catalogue.hashes, return_index=True, return_inverse=True)
    places = np.full(len(hashes), -1)  # of each distinct text, among the rows of all the parts

    def add(texts: NDArray[np.intp], rows: NDArray[np.floating]) -> None:
        places[texts] = sum(map(len, parts)) + np.arange(len(rows))
        parts.append(rows.astype(np.float16, copy=False))

    for cache in (previous, monitor.load("embeddings")):
        if cache is not None and cache.manifest.get("encoder_digest") == digest:
            _, ours, theirs = np.intersect1d(hashes, cache.arrays["text_hashes"], return_indices=True)
            add(ours, cache.arrays["embeddings"][theirs])
    if len(new := np.flatnonzero(places < 0)):
        texts = [catalogue.texts[item] for item in firsts[new]]
        embed, size = _embedder(reader, texts)
        for first in range(0, len(new), size):
            monitor.report("encoding", first / len(new))
            add(new[first : first + size], embed(texts[first : first + size]))
    rows: NDArray[np.float16] = np.concatenate(parts)[places[positions]]
    if len(new) > CHUNK and _is_pretrained(reader):
        arrays = {"text_hashes": catalogue.hashes, "embeddings": rows}
        monitor.save("embeddings", Artifact({"encoder_digest": digest}, arrays))
    return rows


def _is_pretrained(reader: Artifact) -> bool:
    return "graph" in reader.arrays


def _embedder(reader: Artifact, texts: Sequence[str]) -> tuple[Embed, int]:
    """The quickest way to embed these texts, and how many to give it at once."""
    if not _is_pretrained(reader):
        return WordVectors.from_artifact(reader).embed, CHUNK
    held = load_encoder(reader)
    if len(texts) > CHUNK and has_gpu():
        # A GPU runs the float graph, which no version holds. Its source may have changed since, or be away.
        with suppress(Unavailable):
            exact = SentenceEncoder(fetch_encoder(reader.manifest["name"], graphs=[GRAPH]), CUDA, GPU_BATCH)
            ours, theirs = held.embed(texts[:PROBES]), exact.embed(texts[:PROBES])
            if ours.shape == theirs.shape and np.sum(ours * theirs, axis=1).mean() > LEAST_AGREEMENT:
                return exact.embed, GPU_CHUNK
    return held.embed, CHUNK


def has_gpu() -> bool:
    """ONNX Runtime lists the providers that it was built with, even those whose device is absent."""
    return CUDA in onnxruntime.get_available_providers() and pick_device().type == "cuda"


def cache_of(version: Artifact) -> Artifact:
    """A version's encoder and embeddings alone, for a training that must inherit nothing learned."""
    arrays = {name: version.arrays[name] for name in ("text_hashes", "embeddings")}
    cache = Artifact({"encoder_digest": version.manifest.get("encoder_digest")}, arrays)
    return cache.nest(ENCODER, version.part(ENCODER)) if ENCODER in version.manifest else cache
