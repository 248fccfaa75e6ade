"""Whether a new version is clearly worse than the active one."""

import numpy as np

from lacuna.models.artifact import Artifact

LEAST_USERS = 30
MARGIN = 0.05  # of the active version's score
STANDARD_ERRORS = 3


def compare(candidate: Artifact, active: Artifact) -> str | None:
    """Why the candidate should not be activated, or None.

    The final models have seen every like, so scoring them would reward memory. Each version instead
    keeps what its validation fit scored for each user. The comparison is on the users for whom both
    hid the very same likes, and the candidate ranks only items that the active version had too.
    """
    new, old = candidate.part("validation").arrays, active.part("validation").arrays
    _, ours, theirs = np.intersect1d(new["keys"], old["keys"], return_indices=True)
    if len(ours) < LEAST_USERS:
        return None
    after, before = new["fair_gains"][ours], old["gains"][theirs]
    noise = (before - after).std(ddof=1) / np.sqrt(len(ours))
    if before.mean() - after.mean() <= max(MARGIN * before.mean(), STANDARD_ERRORS * noise):
        return None
    return (
        f"Its nDCG@100 is {after.mean():.3f} against the active version's {before.mean():.3f} "
        f"(standard error of the gap: {noise:.3f}), on likes of {len(ours):,} users that both held out."
    )
