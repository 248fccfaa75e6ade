"""Jobs, versions and the state of the store."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from lacuna.api.deps import FILE_BODY, Db, LiveDep, Number, Upload
from lacuna.files.options import ImportOptions
from lacuna.jobs import dispatch
from lacuna.store import blobs, jobs, records, versions
from lacuna.store.jobs import Job
from lacuna.store.versions import Comparison, Model, Preset, Version
from lacuna_client.errors import Unavailable
from lacuna_client.types.fields import Length, Request

router = APIRouter(prefix="/admin", tags=["Admin"])


class Retrain(Request):
    model: Model = "recommender"
    preset: Preset = "default"


class Rollback(Request):
    model: Model = "recommender"


class Import(ImportOptions):
    entity: Literal["items", "feedback"]


class Jobs(BaseModel):
    jobs: list[Job]


class Versions(BaseModel):
    versions: list[Version]


class Status(BaseModel):
    items: int
    users: int
    feedback: int
    jobs: dict[str, int]
    database: str
    workers: Literal["celery", "local"]


def _accepted(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"/admin/jobs/{job.id}"
    return job


@router.get("/status")
def status(db: Db) -> Status:
    with db.read() as connection:
        counts, queue = records.counts(connection), jobs.counts(connection)
    workers: Literal["celery", "local"] = "celery" if db.settings.redis_url else "local"
    return Status(**counts, jobs=queue, database=db.engine.name, workers=workers)


@router.post("/retrain", status_code=202)
def retrain(db: Db, response: Response, body: Retrain = Retrain()) -> Job:  # noqa: B008 (it is frozen)
    """Queue a training, or join the same one that is already waiting."""
    return _accepted(dispatch.submit(db, body.model, {"preset": body.preset}), response)


@router.post("/import", status_code=202, openapi_extra=FILE_BODY)
def import_file(db: Db, query: Annotated[Import, Query()], upload: Upload, response: Response) -> Job:
    """Import a file of items or feedback. The job's result is the account of it."""
    params = {"entity": query.entity, "options": query.model_dump(exclude={"entity"})}
    return _accepted(dispatch.submit(db, "import", params, upload), response)


@router.get("/jobs")
def list_jobs(db: Db, limit: Annotated[Length, Query()] = 50) -> Jobs:
    """Newest first. Jobs are kept for a week."""
    with db.read() as connection:
        return Jobs(jobs=jobs.recent(connection, limit))


@router.get("/jobs/{job_id}")
def get_job(live: LiveDep, job_id: Number) -> Job:
    """Once this says `succeeded`, the process that said so serves the job's work."""
    with live.db.read() as connection:
        job = jobs.get(connection, job_id)
    if job.state == "succeeded":
        with suppress(Unavailable):
            live.refresh()
    return job


@router.get("/jobs/{job_id}/rejects", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_rejects(db: Db, job_id: Number) -> Response:
    """The rows that an import with `skip_bad` set aside."""
    return Response(blobs.read(db, jobs.output(db, job_id)), media_type="text/csv")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(db: Db, job_id: Number) -> Job:
    return jobs.cancel(db, job_id)


@router.get("/models")
def list_versions(db: Db, model: Model | None = None) -> Versions:
    """Newest first."""
    with db.read() as connection:
        return Versions(versions=versions.listed(connection, model))


@router.post("/models/rollback")
def roll_back(live: LiveDep, body: Rollback = Rollback()) -> Version:  # noqa: B008 (it is frozen)
    """Activate the version that came before the active one."""
    version = versions.roll_back(live.db, body.model)
    live.refresh()
    return version


@router.get("/models/{version_id}")
def get_version(db: Db, version_id: Number) -> Version:
    with db.read() as connection:
        return versions.get(connection, version_id)


@router.get("/models/{version_id}/compare/{other_id}")
def compare_versions(db: Db, version_id: Number, other_id: Number) -> Comparison:
    """Each validation metric of two versions, beside its baseline."""
    with db.read() as connection:
        return versions.compare(connection, version_id, other_id)


@router.post("/models/{version_id}/activate")
def activate(live: LiveDep, version_id: Number) -> Version:
    version = versions.activate(live.db, version_id)
    live.refresh()
    return version
