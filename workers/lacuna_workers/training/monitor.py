"""How training talks to whoever runs it."""

from collections.abc import Callable

from lacuna.models.artifact import Artifact


class Monitor:
    """Takes progress and keeps checkpoints. This one is silent and forgets; a job's one does neither."""

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        """Note progress (0 to 1 of the whole job) and a point on each loss curve. Raises to cancel."""

    def save(self, name: str, checkpoint: Artifact) -> None:
        """Keep a checkpoint for the job's next attempt."""

    def load(self, name: str) -> Artifact | None:
        """The checkpoint that an earlier attempt saved under this name, if any."""
        return None


class Watched(Monitor):
    """Passes the stage and fraction on, to a progress bar say."""

    def __init__(self, progress: Callable[[str, float], object]) -> None:
        self._progress = progress

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        self._progress(stage, fraction)
