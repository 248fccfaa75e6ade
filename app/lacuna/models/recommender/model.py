"""A trained recommender, as serving sees it. It holds items only: users are folded in from their history."""

from collections.abc import Sequence
from functools import cached_property
from math import sqrt
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.blocks import in_blocks
from lacuna.models.recommender import als
from lacuna.models.recommender.placement import TWIN_WEIGHT, Placement, TextSpace, nearest
from lacuna.models.retrieval.clusters import LARGE, cluster
from lacuna.models.retrieval.offsets import Links, Offsets
from lacuna.models.text.word_vectors import WordVectors
from lacuna.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lacuna.models.text.encoder import Role, SentenceEncoder

ENCODER = "text_encoder"  # the part that versions share
DEVIATIONS = -10, 3  # the most liked items may be far shorter than the rest, but only a stray is far longer


class UserQuery(NamedTuple):
    """One user: scores = factors @ vector + bias_weight * bias + link_weights @ links[history]."""

    vector: Floats  # (K,), equal to weights @ factors[history]
    weights: Floats  # (history,)
    link_weights: Floats  # (history,)
    bias_weight: float


class Recommender:
    """Views of an artifact's arrays; nothing is copied."""

    def __init__(self, artifact: Artifact) -> None:
        arrays = artifact.arrays
        self.artifact = artifact
        self.items = Vocabulary(artifact.part("items"))
        self.factors: Floats = arrays["factors"]  # (items, K), whitened
        self.bias: Floats = arrays["bias"]  # (items,)
        self.popularity: Floats = arrays["popularity"]  # (items,), likes at training
        self.embeddings: NDArray[np.float16] = arrays["embeddings"]  # (items, D); zeros for no text
        self.text_hashes: NDArray[np.uint64] = arrays["text_hashes"]  # (items,)
        self.links = artifact.matrix("links", (len(self.items), len(self.items)))
        self.encoder: str | None = artifact.manifest["encoder"]
        self._confidence: float = artifact.manifest["fold_in_confidence"]

    def user_query(self, vectors: Floats, strengths: Floats) -> UserQuery:
        """One user, from the factors (n, K) and strengths (n,) of their history."""
        strengths = np.ascontiguousarray(strengths, np.float32)
        history = np.array([0, len(strengths)], np.int32), np.arange(len(strengths), dtype=np.int32)
        users, weights = als.fold_in(
            *history, strengths, np.ascontiguousarray(vectors, np.float32), self._confidence
        )
        return UserQuery(users[0], weights, link_weights(strengths), 1.0)

    def offsets(self, history: Numbers, link_weights: Floats, bias: Floats) -> Offsets:
        """The terms of a user's scores beside the inner product."""
        return Offsets(bias, 1.0, Links.of(history, link_weights, self.links))

    def user_vectors(self, strengths: csr_array, factors: Floats) -> Floats:
        """(users, K): every row's `user_query(...).vector`. `factors` may have more rows than the model's."""
        return user_vectors(strengths, factors, self._confidence)

    def embed(self, texts: Sequence[str], role: "Role" = "document") -> Floats:
        """(texts, D): unit rows, and zeros where there is nothing to read. A search's text is a query."""
        return self._encoder.embed(texts, role) if self.encoder else self._word_vectors.embed(texts)

    def knows(self, word: str) -> bool:
        """Whether `embed` can make sense of this word."""
        return self._encoder.knows(word) if self.encoder else word.lower() in self._word_vectors.words

    def place(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """The factors (n, K) and bias (n,) of items that have a text and no feedback."""
        topics = TextSpace(**self.artifact.part("text_space").arrays).topics(embeddings)
        placement = Placement(**self.artifact.part("placement").arrays)
        neighbours, usual = nearest(topics, placement.topics), self.artifact.manifest.get("usual_length")
        if not usual:  # format 1, which passes over identical texts, and does not standardise lengths
            neighbours.data[neighbours.data >= TWIN_WEIGHT], usual = 0, (1, 1)
        factors = placement.prior(topics, neighbours) @ self.artifact.arrays["whitening"]
        likes = np.full(len(factors), self.artifact.manifest["presumed_likes"], np.float32)
        return factors, bias_terms(likes, factors, usual) @ self.artifact.arrays["bias_weights"]

    @cached_property
    def _encoder(self) -> "SentenceEncoder":
        from lacuna.models.text import encoder  # ONNX Runtime is slow to import, and often not needed

        if ENCODER in self.artifact.manifest:
            return encoder.load_encoder(self.artifact.part(ENCODER))
        return encoder.find_encoder(self.encoder, self.artifact.manifest["encoder_digest"])

    @cached_property
    def _word_vectors(self) -> WordVectors:
        return WordVectors.from_artifact(self.artifact.part("word_vectors"))


def with_cells(artifact: Artifact) -> Artifact:
    """A large catalogue's items, put into the cells of an index by their factors and by their texts."""
    if len(artifact.arrays["factors"]) >= LARGE:
        artifact.arrays |= {
            f"cells/{name}": cluster(artifact.arrays[name]) for name in ("factors", "embeddings")
        }
    return artifact


def user_vectors(strengths: csr_array, factors: Floats, confidence: float) -> Floats:
    indptr, indices = (a.astype(np.int32, copy=False) for a in (strengths.indptr, strengths.indices))
    entries = strengths.data.astype(np.float32, copy=False)
    factors, vectors = (
        np.ascontiguousarray(factors),
        np.empty((len(indptr) - 1, factors.shape[1]), np.float32),
    )

    def solve(block: slice) -> None:
        starts = indptr[block.start : block.stop + 1]
        own = slice(starts[0], starts[-1])
        vectors[block] = als.fold_in(starts - starts[0], indices[own], entries[own], factors, confidence)[0]

    in_blocks(solve, len(vectors))
    return vectors


def link_weights(strengths: Floats) -> Floats:
    """One user's. Like their vector, these have unit length."""
    weights: Floats = np.maximum(strengths, als.DISLIKE * strengths)
    weights /= sqrt(weights.dot(weights)) or 1
    return weights


def usual_length(factors: Floats) -> tuple[float, float]:
    """The mean and the standard deviation of the squared lengths of the rows that are not zero."""
    squares = np.einsum("ik,ik->i", factors, factors)
    squares = squares[squares > 0]
    return (float(squares.mean()), max(float(squares.std()), 1e-4)) if len(squares) else (1, 1)


def bias_terms(likes: Floats, factors: Floats, usual: Sequence[float] | None = None) -> Floats:
    """(items, 3): a parabola in log likes, and the whitened length, which is short in a crowd.

    The length is a bounded standard score, or a weight fitted to one catalogue would put a later outlier
    first on every list. `usual` is that of the catalogue, where `factors` are only some of its items.
    """
    popularity, squares = np.log1p(likes), np.einsum("ik,ik->i", factors, factors)
    mean, deviation = usual or usual_length(factors)
    length = np.clip((squares - mean) / deviation, *DEVIATIONS) * (squares > 0)
    return np.stack([popularity, popularity**2, length], axis=1)
