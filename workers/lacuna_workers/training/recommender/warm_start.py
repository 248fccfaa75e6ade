"""When a retrain may go on from the active version, and keep what that version's validation settled."""

import numpy as np

from lacuna.models.arrays import Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.recommender.features import CONTEXT, NAMES
from lacuna.models.recommender.model import Recommender
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.recommender.config import RecommenderConfig
from lacuna_workers.training.recommender.holdout import is_dated

MOST_CHANGE = 0.1  # of the events, and of the items, since the last validation


def census(data: Interactions) -> Artifact:
    """What a validation saw, by which later trainings measure change."""
    manifest = {
        "events": data.log.size,
        "last_arrival": int(data.log.arrivals.max(initial=-1)),
        "liking": float(data.log.strengths.clip(0).sum(dtype=np.float64)),
        "dated": is_dated(data.log),
        "textless": data.catalogue.texts.count(""),
    }
    return Artifact(manifest, {"text_hashes": data.catalogue.hashes})


def earlier_numbers(previous: Artifact, data: Interactions) -> Numbers:
    """Each item's number in an earlier version, or −1 if it is new or has another text."""
    numbers = Vocabulary(previous.part("items")).numbers(data.items)
    numbers[previous.arrays["text_hashes"][numbers] != data.catalogue.hashes] = -1
    return numbers


def can_start_from(
    previous: Artifact, data: Interactions, config: RecommenderConfig, encoder: Artifact | None
) -> bool:
    if "census" not in previous.manifest or previous.manifest["config"] != config.model_dump(mode="json"):
        return False
    if previous.manifest["ranker"]["features"] != NAMES + CONTEXT:  # it comes from another release
        return False
    earlier, current = previous.part("census"), census(data)
    then, now, hashes = earlier.manifest, current.manifest, current.arrays["text_hashes"]
    added = np.count_nonzero(data.log.arrivals > then["last_arrival"])
    removed = max(then["events"] - (now["events"] - added), 0)
    rewritten = np.flatnonzero(~np.isin(hashes, earlier.arrays["text_hashes"]))
    changes = (
        (added + removed) / max(then["events"], 1),
        abs(now["liking"] - then["liking"]) / max(then["liking"], 1),  # other weights, or another scale
        max(len(rewritten), abs(len(hashes) - len(earlier.arrays["text_hashes"]))) / len(hashes),
        (now["textless"] - then["textless"]) / (then["textless"] + 10),  # the bias was fitted to so few
    )
    if max(changes) > MOST_CHANGE or now["dated"] != then["dated"]:
        return False
    if encoder:
        return bool(encoder.manifest["digest"] == previous.manifest["encoder_digest"])
    new_texts = list(filter(None, (data.catalogue.texts[item] for item in rewritten)))
    return bool(Recommender(previous).embed(new_texts).any(axis=1).all())  # else there are words to learn
