"""Whether a new version may take the active one's place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.data import Interactions
from lacuna.models.vocabulary import Vocabulary

STANDARD_ERRORS = 3
LEAST_USERS, LEAST_PAIRS = 30, 50
MARGIN = 0.05  # of a score, where both were scored on the same likes
LEAD_MARGIN = 0.5  # of the lead over a baseline, where they were not: that lead drifts with the data too
LATER_MARGIN = 1.0  # the same for likes of another period, since a lead may halve with the season alone
LEAST_LIKED = 0.1  # of the pairs that have an opinion

Gains = NDArray[np.float64]  # one for each user


class Verdict(NamedTuple):
    held_back: str | None
    warning: str | None


def clearly_worse(loss: float, margin: float, standard_error: float) -> bool:
    """The one rule for every model: a loss counts if it is both large and beyond chance."""
    return loss > max(margin, STANDARD_ERRORS * standard_error)


def judge(candidate: Artifact, active: Artifact | None, data: Interactions) -> Verdict:
    """A recommender that ranks by chance still serves search and titles, so that alone is only a warning."""
    own = candidate.part("validation").arrays
    lead = own["gains"] - own.get("chance", 0)
    measured = len(lead) >= LEAST_USERS
    learned = measured and lead.mean() > 2 * _error(lead)
    warning = None
    if measured and not learned:
        warning = f"It ranks the held-out likes of {len(lead):,} users no better than chance."
    cause = None if learned else _lack_of_likes(data)
    return Verdict(cause or regression(candidate, active), warning)


def regression(candidate: Artifact, active: Artifact | None) -> str | None:
    """How the candidate falls short, if it does.

    A version keeps two sets of gains. Those of "validation" come from a fit without the hidden likes, and
    compare with any version's. Those of "served" come from the model itself, which has seen them: it must
    do at least as well, and a warm start, which has no other fit, as well as the model that it began from.
    """
    if reason := _shortfall(candidate.part("served"), candidate.part("validation"), "its validation fit"):
        return reason
    # Whoever asks for another preset has chosen it over the active one.
    if active is None or active.manifest["config"]["preset"] != candidate.manifest["config"]["preset"]:
        return None
    # New items are due as many places as they have of the likes, at the old ones' cost.
    new = Vocabulary(active.part("items")).numbers(Vocabulary(candidate.part("items"))) < 0
    likes = candidate.arrays["popularity"]
    crowding = float(likes[new].sum() / max(likes.sum(), 1))
    part = "served" if candidate.manifest.get("warm") else "validation"
    ours, theirs = candidate.part(part), active.part(part)
    reason = _shortfall(ours, theirs, "the active version", crowding)
    if not reason and "repeats" in ours.manifest and "repeats" in theirs.manifest:
        reason = _shortfall(ours.part("repeats"), theirs.part("repeats"), "the active version")
        return reason and f"It foresees repeats worse. {reason}"
    return reason


def _shortfall(ours: Artifact, theirs: Artifact, other: str, crowding: float = 0) -> str | None:
    new, old, in_time = ours.arrays, theirs.arrays, ours.manifest.get("in_time", False)
    if in_time != theirs.manifest.get("in_time", False):  # the future is harder to tell than a random like
        return None
    _, here, there = np.intersect1d(new["keys"], old["keys"], return_indices=True)
    if len(here) >= LEAST_USERS:
        after, before, margin = new["gains"][here], old["gains"][there], MARGIN
        error, what = _error(before - after), f"on likes of {len(here):,} users that both held out"
    elif min(len(new["keys"]), len(old["keys"])) >= LEAST_USERS and "popular" in old:
        after, before = new["gains"] - new["popular"], old["gains"] - old["popular"]
        margin = LATER_MARGIN if in_time else LEAD_MARGIN
        error, what = np.hypot(_error(before), _error(after)), "above that of its baseline on the same likes"
    else:
        return None
    if not clearly_worse(before.mean() - after.mean(), (margin + crowding) * abs(before.mean()), error):
        return None
    return (
        f"Its nDCG@100 is {after.mean():.3f} against {other}'s {before.mean():.3f} "
        f"(standard error of the gap: {error:.3f}), {what}."
    )


def _lack_of_likes(data: Interactions) -> str | None:
    strengths = data.strengths.data
    likes, dislikes = np.count_nonzero(strengths > 0), np.count_nonzero(strengths < 0)
    silent = data.log.take(~np.isnan(data.log.ratings) & (data.log.strengths == 0))
    # A rating that a later event cancelled is silent too, but its pair has an opinion.
    neutral = np.count_nonzero(data.strengths[silent.users, silent.items] == 0) if silent.size else 0
    if (opinions := likes + dislikes + neutral) < LEAST_PAIRS or likes >= LEAST_LIKED * opinions:
        return None
    return (
        f"There is hardly a like to learn from: {likes:,} likes, {dislikes:,} dislikes and {neutral:,} "
        "neutral ratings. If they are counts, import them as `weight`; otherwise check LACUNA_RATING_SCALE."
    )


def _error(gains: Gains) -> float:
    return float(gains.std(ddof=1) / np.sqrt(len(gains)))
