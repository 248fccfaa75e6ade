"""The jobs that train the imputer. The ensemble's job runs twice: to queue its folds, then to join them."""

import math

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from lacuna.models.artifact import Artifact
from lacuna.models.feedback import rating_checksums
from lacuna.models.imputer.data import Ratings
from lacuna.models.imputer.model import Imputer
from lacuna.store import datasets, jobs, versions
from lacuna.store.ratings import read_ratings
from lacuna_client.errors import Corrupt
from lacuna_client.types.admin import Summary, Version
from lacuna_workers.attempt import Attempt
from lacuna_workers.evaluation import promotion
from lacuna_workers.tasks.publishing import DATA, publish, summary, training_data
from lacuna_workers.training.imputer import Plan, join, plan, train_part

RESULT = "result"


def train(attempt: Attempt) -> None:
    db, job = attempt.db, attempt.job

    def read(connection: Connection) -> Artifact:
        ratings = read_ratings(connection, datasets.configured_weights(db.settings))
        packed, planned = ratings.pack(), plan(ratings, job.params["preset"], job.params.get("seed", 0))
        packed.manifest["plan"] = planned.model_dump(mode="json")
        return packed

    packed = training_data(attempt, read)
    ratings, planned = _unpack(packed)
    with db.read() as connection:
        folds = jobs.folds(connection, job.id)
    if not folds:
        attempt.report(f"0 of {planned.parts} folds done", 0)
        with attempt.ending() as connection:
            for index in range(planned.parts):
                jobs.submit(connection, "fold", {"index": index}, parent_id=job.id)
            jobs.release(connection, job.id)
        return

    artifact = join(ratings, planned, [_needed(attempt, RESULT, fold.id) for fold in folds], attempt)
    artifact.arrays["rating_checksums"] = rating_checksums(ratings.values, ratings.items)
    about = summary(ratings, ratings.values, artifact, scale=ratings.scale, config=packed.manifest["plan"])
    rows_changed = packed.manifest["rows_changed"]
    with db.read() as connection:
        active = versions.active(connection, "imputer")
    held_back = clearly_worse(about, active) if active and active.preset == job.params["preset"] else None
    publish(attempt, "imputer", artifact, about, rows_changed=rows_changed, probe=_probe, held_back=held_back)


def train_fold(attempt: Attempt) -> None:
    ratings, planned = _unpack(_needed(attempt, DATA, attempt.job.parent_id))
    attempt.save(RESULT, train_part(ratings, planned, attempt.job.params["index"], attempt))
    attempt.succeed()


def clearly_worse(about: Summary, active: Version) -> str | None:
    """Errors on different data do not compare, so each is taken as a share of its own bias baseline's.

    That share drifts with the data too, so a candidate may lose up to half of the active version's lead.
    """
    if not all(s.baseline.get("rmse") for s in (about, active.summary)):
        return None
    new, old = (s.metrics["rmse"] / s.baseline["rmse"] for s in (about, active.summary))
    standard_error = 1 / math.sqrt(min(about.rows, active.summary.rows))
    if not promotion.clearly_worse(new - old, promotion.LEAD_MARGIN * max(1 - old, 0), standard_error):
        return None
    return f"Its RMSE is {new:.0%} of the bias baseline's, where version {active.id} has {old:.0%}."


def _unpack(packed: Artifact) -> tuple[Ratings, Plan]:
    return Ratings.unpack(packed), Plan.model_validate(packed.manifest["plan"])


def _needed(attempt: Attempt, name: str, job_id: int | None) -> Artifact:
    if artifact := attempt.load(name, job_id):
        return artifact
    raise Corrupt(f"The {name} of job {job_id} is missing.")


def _probe(artifact: Artifact) -> NDArray[np.float64]:
    model, numbers = Imputer(artifact), np.arange(100, dtype=np.int32)
    return np.array(model.predict(numbers % len(model.users), numbers % len(model.items)))
