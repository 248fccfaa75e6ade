"""The second stage: small networks that score candidates from their features. Nothing here needs torch."""

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.kernels import kernel
from lacuna.models.recommender.features import CONTEXT, NAMES
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.networks import Networks
from lacuna.models.recommender.signals import Live, Profile, Query, Signals, Task
from lacuna.models.retrieval.ranked import Ranked, Ties
from lacuna.models.retrieval.selection import Selection

__all__ = ["Live", "Query", "Ranker"]

MOST_AT_ONCE = 30_000  # candidates, whose rows are counted in 16 bits
SUSPECTS, LOOKALIKES = 12, 2  # for `drivers`: the history's foremost items, and the closest to each candidate

UNTRAINED: dict[Task, dict[str, float]] = {
    "basket": {
        "together.visit": 1,
        "peers.alongside": 0.01,
        "links.visit": 0.05,
        "factors.whole": 0.003,
        "trends.share_3": 0.01,
    },
    "again": {"own.late_visits": 0.1, "own.visit_share": 0.5, "own.nearness": 0.01},
}
"""Where no network was learned for a task, an item's odds are this sum of its features."""
POPULARITY = 0.25  # for `again`, the power of an item's share of the traffic
FADING = 6  # the intervals without it after which a habit counts half

_INTERVALS = list(map(NAMES.index, ("own.since", "own.interval", "habits.interval")))
_SHARE = NAMES.index("trends.share_3")
_LEAST_ODDS, _LEAST_SHARE = np.float32(1e-4), np.float32(1e-6)
_UNTRAINED = {task: np.array([of.get(n, 0) for n in NAMES], np.float32) for task, of in UNTRAINED.items()}


class Ranker:
    """For any recommender, and any number of threads. No score depends on what else is eligible.

    The task "next" may be asked only where `ranks_next` is set.
    """

    def __init__(self, model: Recommender) -> None:
        manifest = model.artifact.manifest.get("ranker", {})
        # Networks that were trained on other features than today's cannot read them.
        trained = manifest.get("features") == NAMES + CONTEXT
        packed = model.artifact.part("ranker") if trained else Artifact({"networks": [], "tasks": []})
        self._signals, self._networks = Signals(model, manifest.get("dated", True)), Networks(packed)
        self._learned: list[Task] = packed.manifest["tasks"]
        self.ranks_next = "next" in self._learned
        """Whether validation showed it to beat the first stage at what comes next."""

    def rank(self, query: Query, live: Live, allowed: Selection | Mask, excluded: Numbers) -> Ranked:
        """The eligible items that the sources propose, best first, with their log-odds."""
        profile = self._signals.profile(query, live)
        numbers = self._signals.candidates(query.task, profile, live, allowed, excluded)
        scores = self._score(query.task, profile, live, numbers)
        return Ranked(*_in_order(numbers, scores, live.index.ties))

    def score(self, query: Query, live: Live, numbers: Numbers) -> Floats:
        """The log-odds of any items."""
        profile = self._signals.profile(query, live)
        distinct, places = np.unique(np.asarray(numbers, np.int32), return_inverse=True)
        parts = np.array_split(distinct, 1 + len(distinct) // MOST_AT_ONCE)
        return np.concatenate([self._score(query.task, profile, live, part) for part in parts])[places]

    def drivers(self, query: Query, live: Live, numbers: Numbers) -> tuple[Numbers, Floats]:
        """Items of the history (h,), and how far each of `numbers` falls without each (h, numbers)."""
        numbers, profile = np.ascontiguousarray(numbers, np.int32), self._signals.profile(query, live)
        history, factors = profile.history, live.index.rows
        pulls = factors[history] @ factors[numbers].T
        lookalikes = history[np.argsort(-pulls, axis=0)[:LOOKALIKES]].ravel()
        own = numbers[np.isin(numbers, profile.summary.items)]
        suspects = np.unique(np.concatenate([history[:SUSPECTS], lookalikes, own]))
        drops = np.empty((len(suspects), len(numbers)), np.float32)
        drops[:] = self._score(query.task, profile, live, numbers)
        for drop, suspect in zip(drops, suspects.tolist(), strict=True):
            drop -= self._score(query.task, self._signals.profile(query, live, suspect), live, numbers)
        return suspects, drops

    def _score(self, task: Task, profile: Profile, live: Live, numbers: Numbers) -> Floats:
        features = self._signals.features(profile, live, numbers)
        # A basket of items that had no likes at training is too rare in a log for a network to learn from.
        if task in self._learned and (task != "basket" or self._signals.knows_any(profile.basket)):
            return self._networks.score(task, features, self._signals.context(profile, live))
        return untrained(task, features)


def untrained(task: Task, features: Floats) -> Floats:
    """Log-odds by hand-set weights, for a task that no network has learned."""
    odds = np.maximum(features @ _UNTRAINED[task], 0)
    if task == "again":
        # An item is most due after one interval: the user's own, or else that of all its takers.
        since, own, usual = features[:, _INTERVALS].T
        interval = np.where(own > 0, own, usual)
        due = np.divide(since, interval, out=np.full_like(since, 0.5), where=interval > 0)
        odds *= 1 + np.minimum(due, 1) ** 2 / (1 + due / FADING)
        odds *= (features[:, _SHARE] + _LEAST_SHARE) ** POPULARITY
    scores: Floats = np.log(odds + _LEAST_ODDS)
    return scores


@kernel("i4 f4 u8")
def _in_order(numbers: Numbers, scores: Floats, ties: Ties) -> tuple[Numbers, Floats]:
    """Each item's place is the count of higher scores. For so few, that is quicker than a sort."""
    order, falling = np.full(len(numbers), -1, np.int32), np.empty_like(scores)
    for at, score in enumerate(scores):
        place, number = np.int32(0), numbers[at]
        for rival in range(len(scores)):
            place = np.int32(place + (scores[rival] > score))
        while order[place] >= 0:  # equal scores
            if ties[number] < ties[order[place]]:
                order[place], number = number, order[place]
            place += 1
        order[place], falling[place] = number, score
    return order, falling
