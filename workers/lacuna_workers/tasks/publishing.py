"""The first and last steps of every training: fixing its data, and publishing what was learned."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sqlalchemy import Connection

from lacuna.models.artifact import Artifact
from lacuna.models.imputer.data import Ratings
from lacuna.models.recommender.data import Interactions
from lacuna.store import changes, jobs, versions
from lacuna_client.errors import Corrupt
from lacuna_client.types.admin import Model, Summary
from lacuna_workers.attempt import Attempt

DATA = "data"


def training_data(attempt: Attempt, read: Callable[[Connection], Artifact]) -> Artifact:
    """The data as the job first read it, so that every fold and every later attempt sees the same."""
    if data := attempt.load(DATA):
        return data
    attempt.report("reading the data", 0)
    with attempt.db.read() as connection:
        data = read(connection)
        data.manifest["rows_changed"] = changes.read_head(connection).rows_changed
    attempt.save(DATA, data)
    return data


def summary(data: Interactions | Ratings, matrix: csr_array, artifact: Artifact, **more: object) -> Summary:
    found = {name: artifact.manifest.get(name, {}) for name in ("metrics", "baseline")}
    sizes = {"users": len(data.users), "items": len(data.items), "rows": matrix.nnz}
    return Summary.model_validate(sizes | found | more)


def publish(
    attempt: Attempt,
    model: Model,
    artifact: Artifact,
    about: Summary,
    *,
    rows_changed: int,
    probe: Callable[[Artifact], NDArray[np.floating]],
    held_back: str | None = None,
) -> None:
    """Store a model that proves sound. Its version, its activation and the job's end are one transaction."""
    attempt.report("publishing", 0.99)
    for name, array in artifact.arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise Corrupt(f"Training gave a value that is not finite, in {name}. Nothing was published.")
    artifact.manifest["rows_changed"] = rows_changed
    path = attempt.write(artifact)
    if not np.allclose(probe(artifact), probe(Artifact.load(path)), rtol=1e-5, atol=1e-6):
        raise Corrupt("The model does not reload to the same scores. Nothing was published.")

    columns = {
        "preset": attempt.job.params["preset"],
        "size": path.stat().st_size,
        "rows_changed": rows_changed,
        "summary": about.model_dump(mode="json"),
        "blob": attempt.upload(path),
    }
    keep = attempt.db.settings.keep_versions
    with attempt.ending() as connection:
        version_id = versions.publish(connection, model, held_back=held_back, keep=keep, **columns)
        version = versions.get(connection, version_id)
        result = {"version": version.id, "active": version.active, "held_back": version.held_back}
        jobs.finish(connection, attempt.job.id, "succeeded", result=result)
