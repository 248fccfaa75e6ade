"""Training the ranker on hidden events, and keeping only those parts of it that validation supports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.features import NAMES
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.networks import Network, Networks
from lacuna.models.recommender.ranker import untrained
from lacuna.models.recommender.signals import Task
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.dataset import Case, Dataset, gather
from lacuna_workers.training.recommender.examples import Holdout
from lacuna_workers.training.recommender.trainer import HOLDOUT_OF, Trainer

LEAST_CASES, CLEAR_LEAD = 30, 1.5  # a lead is in standard errors
UNDATED_GAIN = 1.05  # there the ranker takes the place of stored lists, and of a much cheaper scan
SEQUEL_WEIGHTS, SEQUEL_COST = (4, 2, 1), 0.06  # it may cost returning users this share of their gain
SERVES: dict[str, set[Task]] = {
    "event": {"next"},
    "visit": {"next", "again"},
    "sequel": {"next"},
    "basket": {"basket"},
}
DISCOUNTS = 1 / np.log2(np.arange(2, 12))

_VISITS, _SEQUENCE = map(NAMES.index, ("own.visits", "sequence.next"))


def train_ranker(
    log: EventLog,
    hidden: Mask,
    model: Recommender,
    judged: Mask,
    seed: int = 0,
    monitor: Monitor | None = None,
    span: tuple[float, float] = (0, 1),
) -> Artifact:
    """A version's part "ranker". It holds nothing by item, and so suits the sources' later fits too.

    Its manifest says whether it reads the "sequence" network. Its own part "checked" is the same ranker as
    learned from no judged user, to be scored on them and then dropped.

    Args:
        hidden: The events that `model` and its sources were fitted without, as `splits.validation` gives.
        judged: (users,), those whose hidden events validate.
    """

    def report(fraction: float) -> None:
        (monitor or Monitor()).report("ranker", span[0] + (span[1] - span[0]) * fraction)

    gathered = gather(log, hidden, model, judged, seed, lambda done: report(done / 2))
    checked = _choose(gathered, seed)
    report(0.75)
    everyone = {kind: gathered.training[kind] + gathered.held_out[kind] for kind in HOLDOUT_OF.values()}
    trainer = Trainer(everyone, gathered.dated, seed)
    silenced = () if checked.manifest["sequence"] else _sequential(gathered)
    final = trainer.pack(
        trainer.fit(checked.manifest["networks"], silenced), checked.manifest["sequel_weight"]
    )
    final.manifest |= {key: checked.manifest[key] for key in ("tasks", "sequence", "validation")}
    return final.nest("checked", checked)


def ndcg(packed: Artifact, task: Task, cases: Sequence[Case]) -> NDArray[np.float64]:
    """Each case's nDCG@10."""
    served, figures = Networks(packed), np.zeros(len(cases))
    for at, (features, context, gains, *_) in enumerate(cases):
        if gains.any():
            figures[at] = dcg(gains, served.score(task, features, context))
    return figures


def dcg(gains: Floats, scores: Floats | None = None) -> float:
    """Of a list in order, or ordered by `scores`. Gains are over the ideal list's, so this is nDCG@10."""
    first = (gains if scores is None else gains[np.argsort(-scores)])[: len(DISCOUNTS)]
    return float(first @ DISCOUNTS[: len(first)])


def _choose(gathered: Dataset, seed: int) -> Artifact:
    """The sequence network and the sequel must clearly help, and each task must gain."""
    trainer, cases = Trainer(gathered.training, gathered.dated, seed), gathered.validation
    silenced = _sequential(gathered)
    networks = trainer.fit(["event"], silenced)
    if networks and any(case.features[:, _SEQUENCE].any() for case in cases["event"]):
        recurrent = trainer.fit(["event"])
        with_it, without = (ndcg(trainer.pack(of), "next", cases["event"]) for of in (recurrent, networks))
        if _lead(with_it - without) > CLEAR_LEAD:
            networks, silenced = recurrent, ()
    networks |= trainer.fit(["visit", "basket"], silenced)
    joined = networks | trainer.fit(["sequel"] if "visit" in networks else [], silenced)
    if weight := _sequel_weight(trainer, joined, gathered):
        networks = joined

    tasks, figures = _earned(trainer.pack(networks, weight), gathered)
    needed = {name: network for name, network in networks.items() if SERVES[name] & set(tasks)}
    packed = trainer.pack(needed, weight * ("sequel" in needed))
    sequence = not silenced and bool(SERVES["visit"] & set(tasks))
    packed.manifest |= {"tasks": tasks, "sequence": sequence, "validation": figures}
    return packed


def _sequential(gathered: Dataset) -> tuple[str, ...]:
    """The features that are served only with the sequence network."""
    return ("sequence", "links") if gathered.dated else ("sequence",)


def _sequel_weight(trainer: Trainer, networks: dict[str, Network], gathered: Dataset) -> float:
    """The largest that costs returning users little, and clearly helps with a lapsed user's last like.

    The cost is reckoned by the visit network's own odds, for the hits themselves are too few to measure it.
    """
    if "sequel" not in networks:
        return 0
    plain, partings = trainer.pack(networks), gathered.validation["parting"]
    visits, served = [case for case in gathered.validation["visit"] if not case.keeps_seen], Networks(plain)
    expected = [case._replace(gains=np.exp(served.score("next", *case[:2]))) for case in visits]
    least = (1 - SEQUEL_COST) * ndcg(plain, "next", expected).sum()
    for weight in SEQUEL_WEIGHTS:
        mixed = trainer.pack(networks, weight)
        if ndcg(mixed, "next", expected).sum() > least:
            helps = _lead(ndcg(mixed, "next", partings) - ndcg(plain, "next", partings)) > CLEAR_LEAD
            return weight if helps else 0
    return 0


def _earned(packed: Artifact, gathered: Dataset) -> tuple[list[Task], dict[Holdout, dict[str, float]]]:
    """The tasks at which the networks beat what would be served without them, and each holdout's figures."""
    served, figures = Networks(packed), {}
    leads = defaultdict[Task, list[tuple[int, float]]](list)
    for name in served.by_name:
        if not (cases := gathered.validation[HOLDOUT_OF[name]]):
            continue
        task: Task = "basket" if name == "basket" else "next"
        ours, rivals = ndcg(packed, task, cases), np.array([dcg(case.rival_gains) for case in cases])
        figures[HOLDOUT_OF[name]] = {
            "lists": len(ours),
            "ndcg@10": ours.mean().item(),
            "without": rivals.mean().item(),
        }
        for case, lead in zip(cases, ours - rivals * (1 if gathered.dated else UNDATED_GAIN), strict=True):
            # The first stage knows nothing of repeats, so it is a rival only where they are left out.
            if not case.keeps_seen and name != "sequel":
                leads[task].append((case.user, lead))
    if "visit" in served.by_name:
        leads["again"] = list(_leads_at_repeats(served, gathered.validation["visit"]))
    bars: dict[Task, float] = {"next": CLEAR_LEAD, "again": 0, "basket": 0}
    return [task for task, bar in bars.items() if _lead(_by_user(leads[task])) > bar], figures


def _leads_at_repeats(served: Networks, cases: Sequence[Case]) -> Iterator[tuple[int, float]]:
    """Over the hand-set weights, among each user's own items."""
    for case in cases:
        own = case.features[:, _VISITS] > 0
        if (gains := case.gains[own]).any():
            learned = dcg(gains, served.score("again", case.features[own], case.context))
            yield case.user, learned - dcg(gains, untrained("again", case.features[own]))


def _by_user(leads: list[tuple[int, float]]) -> list[float]:
    """Each user's lead, since one user's lists are much alike. It counts by the root of their number."""
    own = defaultdict(list)
    for user, lead in leads:
        own[user].append(lead)
    return [sum(lists) / len(lists) ** 0.5 for lists in own.values()]


def _lead(differences: Sequence[float] | NDArray[np.float64]) -> float:
    """Their mean in standard errors; none where they are too few to tell."""
    if len(differences) < LEAST_CASES:
        return 0
    return float(np.mean(differences) * len(differences) ** 0.5 / (np.std(differences) + 1e-9))
