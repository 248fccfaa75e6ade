"""What a training hands to serving, for either preset."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats, Mask
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import bias_terms, usual_length
from lacuna.models.recommender.placement import Placement, TextSpace
from lacuna_workers.training.device import to_device, to_host


@dataclass(frozen=True)
class FittedModel:
    factors: Tensor  # V, (items, K)
    whitening: Floats  # (K, K)
    confidence: float  # of a like, in the fold-in on whitened factors
    bias_weights: Floats
    text_space: TextSpace
    placement: Placement

    def artifact(self, data: Interactions, embeddings: NDArray[np.floating], encoder: str | None) -> Artifact:
        """In the form that `Recommender` reads, but for the links."""
        factors = to_host(self.factors @ to_device(self.whitening))
        likes, presumed = presume_likes(data)
        manifest = {
            "encoder": encoder,
            "fold_in_confidence": self.confidence,
            "presumed_likes": presumed,
            "usual_length": usual_length(factors),
        }
        arrays = {
            "factors": factors,
            "whitening": self.whitening,
            "bias": bias_terms(likes, factors) @ self.bias_weights,
            "bias_weights": self.bias_weights,
            "popularity": data.likes,
            "embeddings": embeddings.astype(np.float16, copy=False),
            "text_hashes": data.catalogue.hashes,
        }
        return (
            Artifact(manifest, arrays)
            .nest("items", data.items.artifact)
            .nest("text_space", Artifact(arrays=vars(self.text_space)))
            .nest("placement", Artifact(arrays=vars(self.placement)))
        )


def presume_likes(data: Interactions) -> tuple[Floats, float]:
    """Each item's likes, and the number presumed for an item that has no feedback.

    Such an item is more likely new than shunned, so it stands just under the lower quartile of the
    liked items. Where feedback is sparse, that is zero.
    """
    likes = data.likes.copy()
    presumed = float(np.quantile(likes[likes > 0], 0.25)) - 1 if likes.any() else 0.0
    likes[without_feedback(data.strengths)] = presumed
    return likes, presumed


def without_feedback(strengths: csr_array) -> Mask:
    unseen: Mask = np.bincount(strengths.indices, minlength=strengths.shape[1]) == 0
    return unseen
