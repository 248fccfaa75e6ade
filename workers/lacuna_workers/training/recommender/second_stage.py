"""Training the ranker on hidden events, and keeping only those parts of it that validation supports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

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
from lacuna_workers.training.recommender.lessons import Material, Trial, gather
from lacuna_workers.training.recommender.school import TEACHERS, School

LEAST_TRIALS, CLEAR_LEAD = 30, 1.5  # a lead is in standard errors
UNDATED_GAIN = 1.05  # there the ranker takes the place of stored lists, and of a much cheaper scan
SEQUEL_WEIGHTS, SEQUEL_COST = (4, 2, 1), 0.05  # it may cost returning users this share of their gain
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

    material = gather(log, hidden, model, judged, seed, lambda done: report(done / 2))
    checked = _choose(material, seed)
    report(0.75)
    everyone = {kind: material.lessons[kind] + material.judged[kind] for kind in TEACHERS.values()}
    school = School(everyone, material.dated, seed)
    silenced = () if checked.manifest["sequence"] else ("sequence",)
    final = school.pack(school.fit(checked.manifest["networks"], silenced), checked.manifest["sequel_weight"])
    final.manifest |= {key: checked.manifest[key] for key in ("tasks", "sequence", "validation")}
    return final.nest("checked", checked)


def ndcg(packed: Artifact, task: Task, trials: Sequence[Trial]) -> NDArray[np.float64]:
    """Each trial's nDCG@10."""
    served, figures = Networks(packed), np.zeros(len(trials))
    for at, (features, context, gains, *_) in enumerate(trials):
        if gains.any():
            figures[at] = dcg(gains, served.score(task, features, context))
    return figures


def dcg(gains: Floats, scores: Floats | None = None) -> float:
    """Of a list in order, or ordered by `scores`. Gains are over the ideal list's, so this is nDCG@10."""
    first = (gains if scores is None else gains[np.argsort(-scores)])[: len(DISCOUNTS)]
    return float(first @ DISCOUNTS[: len(first)])


def _choose(material: Material, seed: int) -> Artifact:
    """The sequence network and the sequel must clearly help, and each task must gain."""
    school, trials = School(material.lessons, material.dated, seed), material.trials
    silenced: tuple[str, ...] = ("sequence",)
    networks = school.fit(["event"], silenced)
    if networks and any(trial.features[:, _SEQUENCE].any() for trial in trials["event"]):
        recurrent = school.fit(["event"])
        with_it, without = (ndcg(school.pack(of), "next", trials["event"]) for of in (recurrent, networks))
        if _lead(with_it - without) > CLEAR_LEAD:
            networks, silenced = recurrent, ()
    networks |= school.fit(["visit", "basket"], silenced)
    joined = networks | school.fit(["sequel"] if "visit" in networks else [], silenced)
    if weight := _sequel_weight(school, joined, material):
        networks = joined

    tasks, figures = _earned(school.pack(networks, weight), material)
    needed = {name: network for name, network in networks.items() if SERVES[name] & set(tasks)}
    packed = school.pack(needed, weight * ("sequel" in needed))
    sequence = not silenced and bool(SERVES["visit"] & set(tasks))
    packed.manifest |= {"tasks": tasks, "sequence": sequence, "validation": figures}
    return packed


def _sequel_weight(school: School, networks: dict[str, Network], material: Material) -> float:
    """The largest that costs returning users little, and clearly helps with a lapsed user's last like.

    The cost is reckoned by the visit network's own odds, for the hits themselves are too few to measure it.
    """
    if "sequel" not in networks:
        return 0
    plain, partings = school.pack(networks), material.trials["parting"]
    visits, served = [trial for trial in material.trials["visit"] if not trial.keeps_seen], Networks(plain)
    expected = [t._replace(gains=np.exp(served.score("next", t.features, t.context))) for t in visits]
    least = (1 - SEQUEL_COST) * ndcg(plain, "next", expected).sum()
    for weight in SEQUEL_WEIGHTS:
        mixed = school.pack(networks, weight)
        if ndcg(mixed, "next", expected).sum() > least:
            helps = _lead(ndcg(mixed, "next", partings) - ndcg(plain, "next", partings)) > CLEAR_LEAD
            return weight if helps else 0
    return 0


def _earned(packed: Artifact, material: Material) -> tuple[list[Task], dict[str, dict[str, float]]]:
    """The tasks at which the networks beat what would be served without them, and each holdout's figures."""
    served, figures = Networks(packed), {}
    leads = defaultdict[Task, list[tuple[int, float]]](list)
    for name in served.by_name:
        if not (trials := material.trials[TEACHERS[name]]):
            continue
        task: Task = "basket" if name == "basket" else "next"
        ours, rivals = ndcg(packed, task, trials), np.array([dcg(trial.rival_gains) for trial in trials])
        figures[TEACHERS[name]] = {
            "lists": len(ours),
            "ndcg@10": ours.mean().item(),
            "without": rivals.mean().item(),
        }
        for trial, lead in zip(trials, ours - rivals * (1 if material.dated else UNDATED_GAIN), strict=True):
            # The first stage knows nothing of repeats, so it is a rival only where they are left out.
            if not trial.keeps_seen and name != "sequel":
                leads[task].append((trial.user, lead))
    if "visit" in served.by_name:
        leads["again"] = list(_leads_at_repeats(served, material.trials["visit"]))
    bars: dict[Task, float] = {"next": CLEAR_LEAD, "again": 0, "basket": 0}
    return [task for task, bar in bars.items() if _lead(_by_user(leads[task])) > bar], figures


def _leads_at_repeats(served: Networks, trials: Sequence[Trial]) -> Iterator[tuple[int, float]]:
    """Over the hand-set weights, among each user's own items."""
    for trial in trials:
        own = trial.features[:, _VISITS] > 0
        if (gains := trial.gains[own]).any():
            learned = dcg(gains, served.score("again", trial.features[own], trial.context))
            yield trial.user, learned - dcg(gains, untrained("again", trial.features[own]))


def _by_user(leads: list[tuple[int, float]]) -> list[float]:
    """Each user's mean, since one user's lists are much alike."""
    own = defaultdict(list)
    for user, lead in leads:
        own[user].append(lead)
    return list(map(fmean, own.values()))


def _lead(differences: Sequence[float] | NDArray[np.float64]) -> float:
    """Their mean in standard errors; none where they are too few to tell."""
    if len(differences) < LEAST_TRIALS:
        return 0
    return float(np.mean(differences) * len(differences) ** 0.5 / (np.std(differences) + 1e-9))
