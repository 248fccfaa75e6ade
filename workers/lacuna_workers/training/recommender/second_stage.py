"""Training the ranker on hidden events, with sources that were fitted without them."""

from collections.abc import Callable

import numpy as np

from lacuna.models.arrays import Floats, Mask
from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.models.recommender.features import CONTEXT, NAMES, is_timely, squash
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import Networks
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.recommender.examples import Holdout
from lacuna_workers.training.recommender.lessons import Material, Trial, gather
from lacuna_workers.training.recommender.scorer import fit_network

TEACHERS: dict[str, tuple[Holdout, ...]] = {
    "present": ("event", "visit", "random"),
    "sequel": ("event",),
    "basket": ("basket",),
}
LEAST_HITS = 200  # lists with a target among their candidates; fewer teach a network nothing that lasts
LEAST_TRIALS, LEAST_LEAD = 30, 1.5  # the lead over the first stage is in standard errors
SHARPNESS = 4  # a feature's upper quartile, squashed, is log₂ of one more than this
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def train_ranker(
    log: EventLog,
    hidden: Mask,
    model: Recommender,
    judged: Mask,
    seed: int = 0,
    monitor: Monitor | None = None,
    span: tuple[float, float] = (0, 1),
) -> Artifact:
    """The part "ranker" of a version. It holds nothing by item, so it suits the sources' later fits too.

    Args:
        hidden: The events that `model` and its sources were fitted without: `log_end` where `is_dated`.
        judged: (users,), those whose hidden events are kept for validation.
    """

    def report(fraction: float) -> None:
        (monitor or Monitor()).report("ranker", span[0] + (span[1] - span[0]) * fraction)

    material = gather(log, hidden, model, judged, seed, lambda done: report(done / 2))
    return learn(material, seed, lambda done: report((1 + done) / 2))


def learn(
    material: Material, seed: int, report: Callable[[float], None], silenced: tuple[str, ...] = ()
) -> Artifact:
    """Fit each network that has enough to learn from. None reads a feature that begins as `silenced`."""
    packed = Artifact(
        {"features": NAMES + CONTEXT, "dated": material.dated, "networks": [], "ranks_next": False}
    )
    everything = [lesson for kind in material.lessons.values() for lesson in kind]
    if len(everything) < LEAST_HITS:
        return packed
    sample = everything[:: 1 + len(everything) // 2000]
    scales = _scales(np.concatenate([lesson.features for lesson in sample]))
    context_scales = _scales(np.stack([lesson.context for lesson in sample]))
    packed.arrays |= {"scales": scales, "context_scales": context_scales}

    def used(names: list[str], timeless: bool) -> Mask:
        return np.array([not (name.startswith(silenced) or (timeless and is_timely(name))) for name in names])

    for done, (name, kinds) in enumerate(TEACHERS.items()):
        report(done / len(TEACHERS))
        lessons = [lesson for kind in kinds for lesson in material.lessons[kind]]
        needless = name == "sequel" and not material.lessons["visit"]  # nobody has ever come back
        if not needless and sum(lesson.gains.any() for lesson in lessons) >= LEAST_HITS:
            lessons = [
                lesson._replace(
                    features=squash(lesson.features, scales),
                    context=squash(lesson.context[None], context_scales)[0],
                )
                for lesson in lessons
            ]
            timeless = name == "sequel" or not material.dated
            network = fit_network(lessons, (used(NAMES, timeless), used(CONTEXT, timeless)), seed)
            packed.nest(name, Artifact(arrays=network._asdict())).manifest["networks"].append(name)
    _validate(packed, material)
    return packed


def _validate(packed: Artifact, material: Material) -> None:
    """Give each task its network, where that beats what would serve without it."""
    networks, tasks, figures, leads = Networks(packed), {}, {}, {}
    for name in networks.by_name.keys() & {"present", "basket"}:
        differences = []
        for kind in TEACHERS[name]:
            if trials := material.trials[kind]:
                ours = np.array([_ndcg(networks, name, trial) for trial in trials])
                theirs = np.array([_dcg(trial.first_stage_gains) for trial in trials])
                figures[kind] = {"lists": len(trials), "ndcg@10": ours.mean(), "without": theirs.mean()}
                differences.extend(ours - theirs)
        if len(differences) >= LEAST_TRIALS:
            leads[name] = np.mean(differences) * len(differences) ** 0.5 / (np.std(differences) + 1e-9)
    if leads.get("present", 0) > LEAST_LEAD:
        tasks["next"] = "present"
        own = NAMES.index("own.visits")
        lessons = material.lessons["visit"]
        if sum(lesson.gains @ lesson.features[:, own] > 0 for lesson in lessons) >= LEAST_HITS:
            tasks["again"] = "present"
    if leads.get("basket", 0) > 0:
        tasks["basket"] = "basket"
    packed.manifest |= {
        "tasks": tasks,
        "ranks_next": "next" in tasks,
        "validation": dict(sorted(figures.items())),
    }


def _ndcg(networks: Networks, name: str, trial: Trial) -> float:
    if not trial.gains.any():
        return 0
    return _dcg(trial.gains[np.argsort(-networks.score(name, trial.features, trial.context))])


def _dcg(gains: Floats) -> float:
    """Gains are over the ideal list's already, so this is nDCG@10."""
    return float(gains[: len(DISCOUNTS)] @ DISCOUNTS[: len(gains)])


def _scales(values: Floats) -> Floats:
    sizes = [np.abs(column[column != 0]) for column in values.T]
    return np.array(
        [SHARPNESS / max(np.quantile(size, 0.75), 1e-9) if len(size) else 0 for size in sizes], np.float32
    )
