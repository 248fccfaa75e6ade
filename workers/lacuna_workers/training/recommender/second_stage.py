"""Training the ranker on hidden events, and keeping only those parts of it that validation supports."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from lacuna.models.arrays import Floats, Mask
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.features import CONTEXT, NAMES, is_timely
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.networks import Network, Networks, squash
from lacuna.models.recommender.signals import Task
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.examples import Holdout
from lacuna_workers.training.recommender.lessons import Material, Trial, gather
from lacuna_workers.training.recommender.scorer import Lesson, fit_network

TEACHERS: dict[str, Holdout] = {"event": "event", "visit": "visit", "sequel": "event", "basket": "basket"}
DROPOUTS = {"visit": 0.35}  # visits are few and much repeated, so their users would be learned by heart
LEAST_HITS = 200  # lists with a target among their candidates; fewer teach a network nothing that lasts
LEAST_TRIALS, CLEAR_LEAD = 30, 1.5  # a lead is in standard errors
UNDATED_GAIN = 1.05  # there the ranker takes the place of stored lists, and of a much cheaper scan
SHARPNESS = 4  # a feature's upper quartile, squashed, is log₂ of one more than this
DISCOUNTS = 1 / np.log2(np.arange(2, 12))

_VISITS = NAMES.index("own.visits")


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
        hidden: The events that `model` and its sources were fitted without: `log_end` where `is_dated`.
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
    final = school.pack(school.fit(checked.manifest["networks"], silenced))
    final.manifest |= {key: checked.manifest[key] for key in ("tasks", "sequence", "validation")}
    return final.nest("checked", checked)


class School:
    """Lessons, squashed once for every network that learns from them."""

    def __init__(self, lessons: Mapping[Holdout, Sequence[Lesson]], dated: bool, seed: int) -> None:
        self._dated, self._seed = dated, seed
        sample = [lesson for kind in lessons.values() for lesson in kind[:: 1 + len(kind) // 700]]
        self._scales = _scales([lesson.features for lesson in sample], len(NAMES))
        self._context_scales = _scales([lesson.context[None] for lesson in sample], len(CONTEXT))
        self._lessons = {
            kind: list(map(self._squashed, own))
            for kind, own in lessons.items()
            if sum(lesson.gains.any() for lesson in own) >= LEAST_HITS
        }

    def fit(self, names: Iterable[str], silenced: tuple[str, ...] = ()) -> dict[str, Network]:
        """Those networks that have enough to learn from. None reads a feature that begins as `silenced`."""

        def fit(name: str) -> Network:
            timeless = name == "sequel" or not self._dated
            features, context = (
                np.array([not (n.startswith(silenced) or (timeless and is_timely(n))) for n in inputs])
                for inputs in (NAMES, CONTEXT)
            )
            return fit_network(
                self._lessons[TEACHERS[name]], (features, context), DROPOUTS.get(name, 0), self._seed
            )

        return {name: fit(name) for name in names if TEACHERS[name] in self._lessons}

    def pack(self, networks: Mapping[str, Network]) -> Artifact:
        manifest = {"features": NAMES + CONTEXT, "dated": self._dated, "networks": list(networks)}
        packed = Artifact(manifest, {"scales": self._scales, "context_scales": self._context_scales})
        for name, network in networks.items():
            packed.nest(name, Artifact(arrays=network._asdict()))
        return packed

    def ndcg(
        self, networks: Mapping[str, Network], task: Task, trials: Sequence[Trial]
    ) -> NDArray[np.float64]:
        """Each trial's nDCG@10."""
        served, figures = Networks(self.pack(networks)), np.zeros(len(trials))
        for at, (features, context, gains, *_) in enumerate(trials):
            if gains.any():
                figures[at] = dcg(gains[np.argsort(-served.score(task, features, context))])
        return figures

    def _squashed(self, lesson: Lesson) -> Lesson:
        context = squash(lesson.context[None], self._context_scales)[0]
        return lesson._replace(features=squash(lesson.features, self._scales), context=context)


def _choose(material: Material, seed: int) -> Artifact:
    """The sequence network must clearly help, the sequel must not clearly hurt, and each task must gain."""
    school, trials = School(material.lessons, material.dated, seed), material.trials
    silenced: tuple[str, ...] = ("sequence",)
    networks = school.fit(["event"], silenced)
    if networks and any(trial.features[:, NAMES.index("sequence.next")].any() for trial in trials["event"]):
        recurrent = school.fit(["event"])
        with_it, without = (school.ndcg(choice, "next", trials["event"]) for choice in (recurrent, networks))
        if _lead(with_it - without) > CLEAR_LEAD:
            networks, silenced = recurrent, ()
    networks |= school.fit(["visit", "basket"], silenced)
    if "visit" in networks:
        joined = networks | school.fit(["sequel"], silenced)
        with_it, without = (school.ndcg(choice, "next", trials["visit"]) for choice in (joined, networks))
        networks = networks if _lead(without - with_it) > CLEAR_LEAD else joined

    figures, leads = {}, defaultdict[Task, list[tuple[int, float]]](list)
    for kind in ("event", "visit", "basket"):
        task: Task = "basket" if kind == "basket" else "next"
        if kind in networks and trials[kind]:
            ours = school.ndcg(networks, task, trials[kind])
            rivals = np.array([dcg(trial.rival_gains) for trial in trials[kind]])
            figures[kind] = {
                "lists": len(ours),
                "ndcg@10": float(ours.mean()),
                "without": float(rivals.mean()),
            }
            for trial, lead in zip(
                trials[kind], ours - rivals * (1 if material.dated else UNDATED_GAIN), strict=True
            ):
                # The first stage knows nothing of repeats, so it is a rival only where they are left out.
                leads["again" if trial.keeps_seen else task].append((trial.user, lead))
    repeats = sum(lesson.gains @ lesson.features[:, _VISITS] > 0 for lesson in material.lessons["visit"])
    bars: dict[Task, float] = {
        "next": CLEAR_LEAD,
        "again": CLEAR_LEAD if repeats >= LEAST_HITS else np.inf,
        "basket": 0,
    }
    tasks = [task for task, bar in bars.items() if _lead(_by_user(leads[task])) > bar]
    needed = {"basket": {"basket"}, "visit": {"next", "again"}, "event": {"next"}, "sequel": {"next"}}
    packed = school.pack({name: network for name, network in networks.items() if needed[name] & set(tasks)})
    sequence = not silenced and bool(needed["visit"] & set(tasks))
    packed.manifest |= {"tasks": tasks, "sequence": sequence, "validation": figures}
    return packed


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


def dcg(gains: Floats) -> float:
    """Gains are over the ideal list's already, so this is nDCG@10."""
    return float(gains[: len(DISCOUNTS)] @ DISCOUNTS[: len(gains)])


def _scales(rows: list[Floats], width: int) -> Floats:
    sizes = [
        np.abs(column[column != 0]) for column in np.concatenate([np.zeros((0, width), np.float32), *rows]).T
    ]
    return np.array([SHARPNESS / max(np.quantile(s, 0.75), 1e-9) if len(s) else 0 for s in sizes], np.float32)
