"""The ranker's inputs. A candidate's depend on it, the user and the traffic, never on other candidates."""

import numpy as np

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.kernels import kernel, subroutine
from lacuna.models.prefetching import prefetch, prefetch_neighbours
from lacuna.models.recommender.candidates import PEERS
from lacuna.models.recommender.eras import ERA
from lacuna.models.recommender.latest import DAY, Seconds
from lacuna.models.recommender.trends import HALF_LIVES, TALLY, Tally, shares_of
from lacuna.models.recommender.views import USER, VIEWS, Own, Slots, User, View

TABLES = "follows", "precedes", "together", "similar", "links"
HABITS = "popularity", "return_rate", "repeat_rate", "interval"
_TRENDS = *(f"share_{k}" for k in range(len(HALF_LIVES))), "quiet", "slow"

GROUPS: dict[str, tuple[str, ...]] = {
    **{table: tuple(view.name.lower() for view in View) for table in TABLES},
    "factors": ("last", "short", "whole"),
    "text": ("last", "short", "whole"),
    "sequence": ("next", "before", "alike"),
    "first_stage": ("bias", "score"),
    "own": tuple(fact.name.lower() for fact in Own),
    "habits": HABITS,
    "peers": PEERS,
    "trends": _TRENDS,
    "era": ERA,
}
NAMES = [f"{group}.{name}" for group, names in GROUPS.items() for name in names]
COLUMNS = {group: NAMES.index(f"{group}.{names[0]}") for group, names in GROUPS.items()}
"""Where each group begins."""

CONTEXT = [
    *(f"user.{fact.name.lower()}" for fact in User),
    *(f"history.{view}.{name}" for view in ("foremost", "all") for name in (*HABITS, *_TRENDS)),
]
"""The names of what all candidates share: the user, and the mean habits and trends of their items."""

_BIAS, _SCORE, _TASTE, _LINKS = map(
    NAMES.index, ("first_stage.bias", "first_stage.score", "factors.whole", "links.all")
)
_HABITS, _SHARES, _FACTS = COLUMNS["habits"], COLUMNS["trends"], len(HABITS) + len(_TRENDS)
_AHEAD = 4  # the candidates by which a vector is fetched before it is read
_LIVE = "trends.", ".share_", ".quiet", ".slow", "peers.today", "peers.this_month"
_CLOCKED = "own.since", "own.due", "user.idle", "user.overdue", "user.month_events"


def is_timely(name: str) -> bool:
    """Whether a feature depends on what the time is now."""
    return name in _CLOCKED or any(part in name for part in _LIVE)


@kernel("&f4² int i2 i4 i4 f4 i4 f4²")
def add_neighbours(
    features: Floats,
    column: int,
    slots: Slots,
    starts: Numbers,
    targets: Numbers,
    values: Floats,
    items: Numbers,
    views: Floats,
) -> None:
    """features[:, column:][:VIEWS] += (viewsᵀ table[items])ᵀ, at the marked candidates."""
    hits = np.empty(1024, np.uint32)
    prefetch_neighbours(values, starts, items)
    for row, item in enumerate(items):
        weights = views[row]
        if item >= len(starts) - 1:
            continue
        found, first = np.uint32(0), starts[item]
        for link in range(np.uint32(first), np.uint32(min(starts[item + 1], first + len(hits)))):
            hits[found] = link  # no branch, for which links hit cannot be foreseen
            found += np.uint32(slots[np.uint32(targets[link])] > 0)
        for hit in range(found):
            link = hits[hit]
            at, value = np.uint32(slots[np.uint32(targets[link])] - 1), values[link]
            for view in range(VIEWS):
                features[at, np.uint32(column + view)] += value * weights[view]


@kernel("&f4² int i2 i4 f4²")
def add_rows(features: Floats, column: int, slots: Slots, items: Numbers, signals: Floats) -> None:
    """Add each item's row of signals to its own, if it is a marked candidate."""
    for at, item in enumerate(items):
        if item < len(slots) and slots[item]:
            for k in range(signals.shape[1]):
                features[slots[item] - 1, column + k] += signals[at, k]


@kernel("f4² i4 f4² int")
def view_vectors(vectors: Floats, items: Numbers, views: Floats, whole: int) -> Floats:
    """(3, K): the history's vectors, summed under LAST and SHORT, and at unit length under `whole`."""
    width = vectors.shape[1]
    sums, square = np.zeros((3, width), np.float32), np.float32(1e-12)
    for row, item in enumerate(items):
        for place, view in enumerate((View.LAST.value, View.SHORT.value, whole)):
            weight = views[row, view]
            for k in range(width if abs(weight) > 1e-3 and item < len(vectors) else 0):
                sums[place, k] += weight * vectors[item, k]
    for k in range(width):
        square += sums[2, k] * sums[2, k]
    for k in range(width):
        sums[2, k] /= np.sqrt(square)
    return sums


@kernel("&f4² int i4 f4² f4²")
def put_products(
    features: Floats, column: int, candidates: Numbers, vectors: Floats, queries: Floats
) -> None:
    """Each candidate's inner products with three queries, in one pass over its vector."""
    first, second, third = queries[0], queries[1], queries[2]
    for at, item in enumerate(candidates):
        ahead = candidates[min(at + _AHEAD, len(candidates) - 1)]
        prefetch(vectors, ahead, ahead + 1)
        if item < len(vectors):
            vector = vectors[item]
            a = b = c = np.float32(0)
            for k in range(len(vector)):
                a += vector[k] * first[k]
                b += vector[k] * second[k]
                c += vector[k] * third[k]
            features[at, column], features[at, column + 1], features[at, column + 2] = a, b, c


@kernel("&f4² int int")
def put_roots(features: Floats, column: int, count: int) -> None:
    """Turn log-probabilities into square roots of probabilities, whose range `squash` keeps apart."""
    for row in features:
        for k in range(column, column + count):
            row[k] = np.exp(min(row[k], np.float32(10)) * np.float32(0.5))


@subroutine
def _facts(numbers: Numbers, habits: Floats, tally: Tally, taker_times: Seconds, now: float) -> Floats:
    """Each item's HABITS, its shares of the traffic, and the days since its last and fourth last taker."""
    for item in numbers:
        prefetch(habits, item, item + 1)
        prefetch(taker_times, item, item + 1)
    facts, shares = np.zeros((len(numbers), _FACTS), np.float32), shares_of(numbers, tally)
    for at, item in enumerate(numbers):
        for k in range(len(HABITS) if item < len(habits) else 0):
            facts[at, k] = habits[item, k]
        for k in range(len(HALF_LIVES)):
            facts[at, len(HABITS) + k] = shares[at, k]
        for k, place in enumerate((0, 3)):
            time = taker_times[item, place] if item < len(taker_times) else 0
            facts[at, _FACTS - 2 + k] = min(max(now - time, 0) / DAY, 1000)
    return facts


@kernel(f"&f4² i4 f4 f4² {TALLY} u4² float")
def put_facts(
    features: Floats,
    candidates: Numbers,
    bias: Floats,
    habits: Floats,
    tally: Tally,
    taker_times: Seconds,
    now: float,
) -> None:
    """What holds of a candidate whoever asks; and the first stage's score, whose other terms are in place."""
    facts = _facts(candidates, habits, tally, taker_times, now)
    for at, item in enumerate(candidates):
        for k in range(len(HABITS)):
            features[at, _HABITS + k] = facts[at, k]
        for k in range(len(_TRENDS)):
            features[at, _SHARES + k] = facts[at, len(HABITS) + k]
        features[at, _BIAS] = bias[item]
        features[at, _SCORE] = bias[item] + features[at, _TASTE] + features[at, _LINKS]


@kernel(f"f4 i4 f4 f4² {TALLY} u4² float")
def context_of(
    user: Floats,
    history: Numbers,
    weights: Floats,
    habits: Floats,
    tally: Tally,
    taker_times: Seconds,
    now: float,
) -> Floats:
    """The user, the facts of their foremost item, and the weighted mean of all their items' facts."""
    context, facts = np.zeros(USER + 2 * _FACTS, np.float32), _facts(history, habits, tally, taker_times, now)
    for k, fact in enumerate(user):
        context[k] = fact
    for at, weight in enumerate(weights):
        for k in range(_FACTS):
            context[USER + k] = facts[0, k]
            context[USER + _FACTS + k] += weight * weight * facts[at, k]
    return context
