"""The default preset's settings, and the search for them on a validation split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array
from torch import Tensor

from lacuna.models.arrays import Floats
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.model import bias_terms, link_weights
from lacuna_workers.evaluation.splits import Split
from lacuna_workers.training.device import largest, row_blocks, to_device, to_host
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.blend import Blend, inner_products
from lacuna_workers.training.recommender.factors import (
    Factorisation,
    Factors,
    FactorSettings,
    relative_whitening,
)
from lacuna_workers.training.recommender.fitted import presume_likes, without_feedback
from lacuna_workers.training.recommender.neighbours import dense_product
from lacuna_workers.training.recommender.solvers import fold_in
from lacuna_workers.training.recommender.texts import Texts

CANDIDATES = 1000  # per user: the first trial's best items, which later trials rank again
MOST_SCORES = 2e9  # users × items, in that first trial
LEAST_LIKES = 300  # fewer hidden likes than this say more about chance than about settings
LEAST_GAIN = 3e-4  # relative
FOLD_IN_KNOBS, ALS_KNOBS = ("whitening", "confidence"), ("item_ridge", "user_ridge", "alpha")
STEPS = (3, 1.7)
TASTE, LINKS, BIAS = 0, slice(1, 3), slice(3, None)  # a score's terms, as `Hyperparameters.weights` has them
POPULARITY_SPAN = 0.6  # untuned, the most liked item's lead, where a perfect match of taste scores about 1


class Hyperparameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    factors: FactorSettings
    link_weight: float = 2
    text_link_weight: float = 0  # where it cannot be tuned, texts may say nothing of taste
    bias_weights: tuple[float, float, float]

    @classmethod
    def untuned(cls, data: Interactions) -> Self:
        """Popularity counts relative to the most liked item's, which grows with the data."""
        top = np.log1p(data.likes.max(initial=1))
        return cls(
            factors=FactorSettings.suiting(data.strengths), bias_weights=(0, POPULARITY_SPAN / top**2, 0)
        )

    @property
    def weights(self) -> Floats:
        """Of the inner product, both kinds of link and the bias terms."""
        return np.array([1, self.link_weight, self.text_link_weight, *self.bias_weights], np.float32)


@dataclass(frozen=True)
class _Trial:
    settings: Hyperparameters
    fitted: Factors
    gain: float


def tune(
    split: Split, texts: Texts, links: csr_array, fits: int, seed: int, monitor: Monitor
) -> tuple[Hyperparameters, Factors | None]:
    """Coordinate search in ever smaller steps, with at most `fits` factorisations. The best comes too."""
    settings = Hyperparameters.untuned(split.train)
    if split.test.nnz < LEAST_LIKES or not fits:
        return settings, None
    made = 0

    def factorise(settings: Hyperparameters) -> Factors:
        nonlocal made
        made += 1
        return Factorisation(split.train, texts, settings.factors, seed).factors()

    first = factorise(settings)
    objective = _Objective(split, (links, texts.links), settings, first.items)
    best = objective.trial(settings, first)
    del first
    tried = {settings.factors}
    for step in STEPS:
        for knob in FOLD_IN_KNOBS + ALS_KNOBS:
            for factor in (1 / step, step):
                while knob in FOLD_IN_KNOBS or made < fits:
                    value = float(f"{getattr(best.settings.factors, knob) * factor:.3g}")
                    moved = best.settings.factors.model_copy(update={knob: value})
                    if moved in tried:
                        break
                    tried.add(moved)
                    settings = best.settings.model_copy(update={"factors": moved})
                    trial = objective.trial(
                        settings, factorise(settings) if knob in ALS_KNOBS else best.fitted
                    )
                    monitor.report("tuning", made / fits, gain=max(trial.gain, best.gain))
                    if trial.gain <= best.gain * (1 + LEAST_GAIN):
                        break
                    best = trial
    return best.settings, best.fitted


class _Objective:
    """Scores factors by the best blend that they allow."""

    def __init__(
        self, split: Split, links: Sequence[csr_array], settings: Hyperparameters, factors: Tensor
    ) -> None:
        train = split.train.strengths
        self._likes, presumed = presume_likes(split.train)
        # Where items without feedback are presumed new, the blend must not learn to hold them down.
        barred = without_feedback(train) & (presumed > 0)
        # The few who have seen nearly everything are left out, or they would shorten every shortlist.
        unseen = np.count_nonzero(~barred) - np.diff(train.indptr)[split.users]
        count = min(CANDIDATES, int(np.quantile(unseen, 0.1)))
        judged, count = split.users[unseen >= count], max(count, 1)
        judged = judged[:: 1 + int(len(judged) * len(factors) / MOST_SCORES)]
        self._history, hidden = train[judged], split.test[judged]
        items, users = self._whiten(settings.factors, factors)
        bias = to_device(np.where(barred, -np.inf, self._bias_terms(items) @ settings.weights[BIAS]))
        weighted = self._history.copy()
        weighted.data = np.concatenate(
            list(map(link_weights, np.split(weighted.data, weighted.indptr[1:-1])))
        )

        self._candidates = users.new_empty((len(users), count), dtype=torch.int32)
        self._terms = users.new_empty(len(users), len(settings.weights), count)
        for block in row_blocks(len(users), len(items)):
            linked = [dense_product(weighted[block], kind) for kind in links]
            scores = torch.addmm(bias, users[block], items.T)
            for values, weight in zip(linked, settings.weights[LINKS].tolist(), strict=True):
                scores.add_(values, alpha=weight)
            scores[tuple(map(to_device, self._history[block].tocoo().coords))] = -np.inf
            self._candidates[block] = best = largest(scores, count)
            for term, values in enumerate(linked, start=LINKS.start):
                self._terms[block, term] = values.gather(1, best)
        rows, liked = map(to_device, hidden.tocoo().coords)
        found, places = map(to_host, torch.nonzero(self._candidates[rows] == liked[:, None], as_tuple=True))
        hits = csr_array((np.ones_like(found), (to_host(rows)[found], places)), (len(users), count))
        self._blend = Blend(hits, np.diff(hidden.indptr))

    def trial(self, settings: Hyperparameters, fitted: Factors) -> _Trial:
        items, users = self._whiten(settings.factors, fitted.items)
        self._terms[:, TASTE] = inner_products(users, items, self._candidates)
        for term, values in enumerate(to_device(self._bias_terms(items).T), start=BIAS.start):
            self._terms[:, term] = values.index_select(0, self._candidates.ravel()).view_as(self._candidates)
        weights, gain = self._blend.fit(self._terms, settings.weights, positive=BIAS.start)
        _, link_weight, text_link_weight, *bias_weights = weights.tolist()
        return _Trial(
            Hyperparameters(
                factors=settings.factors,
                link_weight=link_weight,
                text_link_weight=text_link_weight,
                bias_weights=bias_weights,
            ),
            fitted,
            gain,
        )

    def _whiten(self, settings: FactorSettings, factors: Tensor) -> tuple[Tensor, Tensor]:
        items = factors @ to_device(relative_whitening(factors, settings.whitening))
        return items, fold_in(self._history, items, settings.confidence)

    def _bias_terms(self, items: Tensor) -> Floats:
        """They depend on the factors' lengths alone, so only those leave the device."""
        return bias_terms(self._likes, to_host(items.norm(dim=1, keepdim=True)))
