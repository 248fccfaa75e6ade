"""Examples as lists of candidates with features, made by serving's own code on a replay of the log."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.models.events import GUEST, EventLog
from lacuna.models.recommender.features import CONTEXT, HABITS, NAMES
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import untrained
from lacuna.models.recommender.signals import CANDIDATES, Live, Signals
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.index import Index
from lacuna_workers.training.recommender import holdout
from lacuna_workers.training.recommender.examples import Example, Holdout, dated_examples, random_examples
from lacuna_workers.training.recommender.scorer import Sample

MISSES_KEPT = 0.15  # of the lists with no target among their candidates, which teach only how rare a hit is
DRAWN = np.minimum(1, 20 / (1 + np.arange(CANDIDATES)))  # by rank, the chance of being in a sample
MOST_CASES = 1_500  # of each kind of holdout
NEW_SHARE = 0.03
REPORT_EVERY = 2_000

_KNOWN_OF_NEW = np.array([name.startswith(("own", "peers", "trends")) for name in NAMES])
_KNOWN_FROM_NEW = _KNOWN_OF_NEW | [name.startswith(("habits", "first_stage.bias")) for name in NAMES]
_CONTEXT_OF_NEW = np.array([not name.endswith(HABITS) for name in CONTEXT])


class Case(NamedTuple):
    """A judged user's whole list, beside the one that would be served with no network."""

    features: Floats
    context: Floats
    gains: Floats
    rival_gains: Floats  # in the rival's own order
    user: int
    keeps_seen: bool


class Dataset(NamedTuple):
    dated: bool
    training: dict[Holdout, list[Sample]]
    held_out: dict[Holdout, list[Sample]]  # the judged users'
    validation: dict[Holdout, list[Case]]


def gather(
    log: EventLog, hidden: Mask, model: Recommender, judged: Mask, seed: int, report: Callable[[float], None]
) -> Dataset:
    rng, dated = np.random.default_rng(seed), holdout.is_dated(log)
    examples = (dated_examples if dated else random_examples)(log, hidden, rng)
    gathered = Dataset(dated, defaultdict(list), defaultdict(list), defaultdict(list))
    signals, first_stage = Signals(model, dated), Signals(model, dated=False)
    allowed = np.ones(len(model.items), bool)
    asked = Counter(example.holdout for example in examples if _is_judged(example, judged))
    for done, (example, live) in enumerate(replay(log, hidden, model, examples)):
        if done % REPORT_EVERY == 0:
            report(done / len(examples))
        kind, query, excluded = example.holdout, example.query, example.excluded
        profile = signals.profile(query, live)
        numbers = signals.candidates(query.task, profile, live, allowed, excluded)
        gains, is_judged = _gains(example, numbers), _is_judged(example, judged)
        if is_judged and rng.random() * asked[kind] < MOST_CASES:
            features, context = signals.features(profile, live, numbers), signals.context(profile, live)
            if kind == "basket":
                rival = numbers[np.argsort(-untrained("basket", features))]
            else:
                rival = first_stage.candidates(
                    "next", first_stage.profile(query, live), live, allowed, excluded
                )
            gathered.validation[kind].append(
                Case(features, context, gains, _gains(example, rival), example.user, not len(excluded))
            )
        if len(numbers) and (gains.any() or rng.random() < MISSES_KEPT):
            chances = np.where(gains > 0, 1, DRAWN[: len(numbers)]).astype(np.float32)
            drawn, weight = rng.random(len(numbers)) < chances, 1 if gains.any() else 1 / MISSES_KEPT
            features = signals.features(profile, live, numbers[drawn])
            context = signals.context(profile, live)
            if dated:
                _make_some_new(features, context, rng)
            samples = (gathered.held_out if is_judged else gathered.training)[kind]
            samples.append(Sample(features, context, gains[drawn], np.reciprocal(chances[drawn]), weight))
    return gathered


def replay(
    log: EventLog, hidden: Mask, model: Recommender, examples: Iterable[Example]
) -> Iterator[tuple[Example, Live]]:
    """Each example, with the traffic as it stood just before its moment. Moments must not fall."""
    known = log._replace(strengths=log.strengths * ~hidden)  # trends count only likes, so this spares a copy
    live = Live(Index.of(model.factors), model.bias, Trends.of(known, len(model.items)))
    later = log.take(log.timestamps > holdout.cut_of(log, hidden))
    later, done = later.take(np.lexsort((later.arrivals, later.timestamps))), 0
    for example in examples:
        reached = int(later.timestamps.searchsorted(example.moment))
        if reached > done:
            live.trends.add(later.take(slice(done, reached)))
            done = reached
        yield example, live


def _make_some_new(features: Floats, context: Floats, rng: np.random.Generator) -> None:
    """Blank what training knew of a few candidates, or of the whole history, as if it had never met them.

    So the networks learn to place new items by the live signals, even from a log that has none.
    """
    features[rng.random(len(features)) < NEW_SHARE] *= _KNOWN_OF_NEW
    if rng.random() < NEW_SHARE:
        features *= _KNOWN_FROM_NEW
        context *= _CONTEXT_OF_NEW


def _is_judged(example: Example, judged: Mask) -> bool:
    return example.user != GUEST and bool(judged[example.user])


def _gains(example: Example, numbers: Numbers) -> Floats:
    places = np.minimum(example.targets.searchsorted(numbers), len(example.targets) - 1)
    gains: Floats = example.gains[places] * (example.targets[places] == numbers)
    return gains
