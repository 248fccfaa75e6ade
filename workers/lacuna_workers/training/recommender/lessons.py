"""Examples as lists of candidates with features, made by serving's own code on a replay of the log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.events import GUEST, EventLog
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.signals import CANDIDATES, Live, Signals
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.index import Index
from lacuna_workers.training.recommender import holdout
from lacuna_workers.training.recommender.examples import Example, Holdout, dated_examples, random_examples
from lacuna_workers.training.recommender.scorer import Lesson

MISSES_KEPT = 0.15  # of the lists with no target among their candidates, which teach only how rare a hit is
DRAWN = np.minimum(
    1, 14 / (1 + np.arange(CANDIDATES))
)  # by rank, the chance that a candidate is learned from
MOST_TRIALS = 1_500  # of each kind of holdout
REPORT_EVERY = 2_000


class Trial(NamedTuple):
    """A judged user's whole list, beside the first stage's."""

    features: Floats
    context: Floats
    gains: Floats
    first_stage_gains: Floats  # in its own order


class Material(NamedTuple):
    dated: bool
    lessons: dict[Holdout, list[Lesson]]
    trials: dict[Holdout, list[Trial]]


def gather(
    log: EventLog, hidden: Mask, model: Recommender, judged: Mask, seed: int, report: Callable[[float], None]
) -> Material:
    rng, dated = np.random.default_rng(seed), holdout.is_dated(log)
    examples = (dated_examples if dated else random_examples)(log, hidden, rng)
    material = Material(dated, defaultdict(list), defaultdict(list))
    signals, first_stage = Signals(model, dated), Signals(model, dated=False)
    allowed = np.ones(len(model.items), bool)
    for done, (example, live) in enumerate(replay(log, hidden, model, _thinned(examples, judged, rng))):
        if done % REPORT_EVERY == 0:
            report(done / len(examples))
        query, excluded = example.query, example.excluded
        profile = signals.profile(query, live)
        numbers = signals.candidates(query.task, profile, live, allowed, excluded)
        gains = _gains(example, numbers)
        if _is_judged(example, judged):
            rival = numbers
            if dated and query.task == "next":
                rival = first_stage.candidates(
                    "next", first_stage.profile(query, live), live, allowed, excluded
                )
            inputs = signals.features(profile, live, numbers), signals.context(profile, live)
            material.trials[example.holdout].append(Trial(*inputs, gains, _gains(example, rival)))
        elif len(numbers) and (gains.any() or rng.random() < MISSES_KEPT):
            chances = np.where(gains > 0, 1, DRAWN[: len(numbers)]).astype(np.float32)
            drawn, weight = rng.random(len(numbers)) < chances, 1 if gains.any() else 1 / MISSES_KEPT
            inputs = signals.features(profile, live, numbers[drawn]), signals.context(profile, live)
            material.lessons[example.holdout].append(
                Lesson(*inputs, gains[drawn], 1 / chances[drawn], weight)
            )
    return material


def replay(
    log: EventLog, hidden: Mask, model: Recommender, examples: Iterable[Example]
) -> Iterator[tuple[Example, Live]]:
    """Each example, with the traffic as it stood just before its moment. Moments must not fall."""
    live = Live(Index.of(model.factors), model.bias, Trends.of(log.take(~hidden), len(model.items)))
    later = log.take(hidden & (log.timestamps > 0))
    later, done = later.take(np.lexsort((later.arrivals, later.timestamps))), 0
    for example in examples:
        reached = int(later.timestamps.searchsorted(example.moment))
        if reached > done:
            live.trends.add(later.take(slice(done, reached)))
            done = reached
        yield example, live


def _thinned(examples: list[Example], judged: Mask, rng: np.random.Generator) -> list[Example]:
    """Without the judged users' examples past MOST_TRIALS of a kind."""
    kept, counts = np.ones(len(examples), bool), defaultdict[Holdout, int](int)
    for at in rng.permutation(len(examples)):
        if _is_judged(examples[at], judged):
            counts[examples[at].holdout] += 1
            kept[at] = counts[examples[at].holdout] <= MOST_TRIALS
    return [examples[at] for at in np.flatnonzero(kept)]


def _is_judged(example: Example, judged: Mask) -> bool:
    return example.user != GUEST and bool(judged[example.user])


def _gains(example: Example, numbers: Numbers) -> Floats:
    places = np.minimum(example.targets.searchsorted(numbers), len(example.targets) - 1)
    gains: Floats = example.gains[places] * (example.targets[places] == numbers)
    return gains
