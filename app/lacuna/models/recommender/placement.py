"""From a text's embedding to its prior γ, by way of the items with the most similar texts.

Training places every item this way, and so does serving for items that arrive later.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from lacuna.models.arrays import Floats, unit_rows
from lacuna.models.blocks import in_blocks, largest

NEIGHBOURS = 30
SHARPNESS = 8
SAMPLE = 100_000  # texts, from which the principal components are found
TWIN_WEIGHT = np.exp(SHARPNESS * (0.999 - 1))  # only a neighbour with the same text has more


@dataclass(frozen=True)
class TextSpace:
    """The leading principal components of the catalogue's embeddings."""

    centre: Floats  # (D,)
    basis: Floats  # (D, K); columns past D are zero

    @classmethod
    def of(cls, embeddings: NDArray[np.floating], width: int) -> Self:
        numbers = np.flatnonzero(embeddings.any(axis=1))
        written = embeddings[numbers[:: 1 + len(numbers) // SAMPLE]].astype(np.float32)
        centre = written.sum(axis=0) / np.float32(len(written) + 1)  # + 1 leaves a lone text a direction
        written -= centre
        components = np.linalg.eigh(written.T @ written)[1][:, ::-1][:, :width]
        return cls(centre, np.pad(components, [(0, 0), (0, width - components.shape[1])]))

    def topics(self, embeddings: NDArray[np.floating]) -> Floats:
        """(n, K) unit rows, and zeros for no text."""
        topics = np.empty((len(embeddings), self.basis.shape[1]), np.float32)

        def project(block: slice) -> None:
            rows = embeddings[block].astype(np.float32)
            topics[block] = unit_rows((rows - self.centre) @ self.basis) * rows.any(axis=1, keepdims=True)

        in_blocks(project, len(embeddings))
        return topics


@dataclass(frozen=True)
class Placement:
    """Anchors are the items that lend their factors to others."""

    topics: Floats  # (anchors, K)
    factors: Floats  # (anchors, K), each as long as its vote is strong
    own: Floats  # (): the weight of a text's own topic, where its neighbours have 1

    def prior(self, topics: Floats, neighbours: csr_array) -> Floats:
        """(n, K) unit rows, and zeros for no text."""
        return unit_rows(self.own * topics + unit_rows(neighbours @ self.factors))


def nearest(topics: Floats, anchors: Floats) -> csr_array:
    """(n, anchors): a weight on each topic's closest anchors, among them any with the very same text."""
    count = min(NEIGHBOURS, len(anchors))
    columns, cosines = np.zeros((len(topics), count), np.int32), np.zeros((len(topics), count), np.float32)

    def search(block: slice) -> None:
        similarity = topics[block] @ anchors.T
        columns[block] = largest(similarity, count)
        cosines[block] = np.take_along_axis(similarity, columns[block], axis=1)

    in_blocks(search, len(topics) if count else 0, len(anchors))
    return neighbour_weights(columns, cosines, len(anchors))


def neighbour_weights(columns: NDArray[np.integer], cosines: Floats, anchors: int) -> csr_array:
    """(n, anchors), from the places and the cosines (n, count) of each text's closest anchors."""
    weights = np.exp(SHARPNESS * (cosines - 1)) * (cosines > 0)
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    return csr_array((weights.ravel(), columns.ravel().astype(np.int32), starts), (len(columns), anchors))
