"""How training talks to whoever runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lacuna.models.artifact import Artifact

Span = tuple[float, float]  # a stretch of progress, within 0 to 1
Step = Callable[["Monitor"], Artifact]


class Monitor:
    """Takes progress and keeps checkpoints. This one is silent and forgets; a job's one does neither."""

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        """Note progress (0 to 1 of the whole job) and a point on each loss curve. Raises to cancel."""

    def save(self, name: str, checkpoint: Artifact) -> None:
        """Keep a checkpoint for the job's next attempt."""

    def load(self, name: str) -> Artifact | None:
        """The checkpoint that an earlier attempt saved under this name, if any."""
        return None

    def once(self, name: str, work: Callable[[], Artifact]) -> Artifact:
        """An earlier attempt's result, or else this one's, which becomes the checkpoint."""
        if (result := self.load(name)) is None:
            self.save(name, result := work())
        return result

    def run(self, steps: Mapping[str, Step], span: Span) -> dict[str, Artifact]:
        """The results of steps that do not depend on one another. A job may share them among workers."""
        spans = pairwise(np.linspace(*span, len(steps) + 1).tolist())
        return {name: steps[name](Part(self, name, own)) for name, own in zip(steps, spans, strict=True)}


class Watched(Monitor):
    """Passes the stage and fraction on, to a progress bar say."""

    def __init__(self, progress: Callable[[str, float], object]) -> None:
        self._progress = progress

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        self._progress(stage, fraction)


@dataclass
class Part(Monitor):
    """A piece of the work, with its own checkpoints and its own stretch of the progress."""

    whole: Monitor
    name: str
    span: Span = (0, 1)

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        self.whole.report(stage, self._of_whole(fraction), **losses)

    def save(self, name: str, checkpoint: Artifact) -> None:
        self.whole.save(f"{self.name}/{name}", checkpoint)

    def load(self, name: str) -> Artifact | None:
        return self.whole.load(f"{self.name}/{name}")

    def run(self, steps: Mapping[str, Step], span: Span) -> dict[str, Artifact]:
        named = {f"{self.name}/{name}": step for name, step in steps.items()}
        results = self.whole.run(named, (self._of_whole(span[0]), self._of_whole(span[1])))
        return dict(zip(steps, results.values(), strict=True))

    def _of_whole(self, fraction: float) -> float:
        return float(np.interp(fraction, (0, 1), self.span))
