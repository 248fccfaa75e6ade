"""A training's steps as jobs of their own, so that more workers finish it sooner.

The training's job and every step's job run the same code from its start. Steps that are done are read
back, not run again. At the first that are not, the training's job queues them and leaves, to be run again
once they have ended; a step's job runs its own step, and ends.
"""

from collections.abc import Mapping

from lacuna.models.artifact import Artifact
from lacuna.store import jobs
from lacuna_workers.attempt import Attempt
from lacuna_workers.training.monitor import Monitor, Span, Step


class Handed(Exception):
    """This attempt has ended, and other jobs go on with the training."""


class SharedOut(Monitor):
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def report(self, stage: str, fraction: float, **losses: float) -> None:
        if not self._attempt.job.parent_id:  # a step's job reports its own step alone
            self._attempt.report(stage, fraction, **losses)

    def run(self, steps: Mapping[str, Step], span: Span) -> dict[str, Artifact]:
        attempt = self._attempt
        if (own := attempt.job.params.get("step", "")) in steps:
            self._keep(own, steps[own](attempt))
            attempt.succeed()
            raise Handed
        done = {name: Artifact.load(path) for name in steps if (path := attempt.fetch(f"steps/{name}"))}
        missing = {name: step for name, step in steps.items() if name not in done}
        if len(missing) > 1:
            with attempt.ending() as connection:
                for name in missing:
                    jobs.submit(connection, "step", {"step": name}, parent_id=attempt.job.id)
                jobs.release(connection, attempt.job.id)
            raise Handed
        for name, result in attempt.run(missing, span).items():
            self._keep(name, result)
            done[name] = result
        return {name: done[name] for name in steps}

    def _keep(self, name: str, result: Artifact) -> None:
        self._attempt.keep(f"steps/{name}", self._attempt.write(result))
