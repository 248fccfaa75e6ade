"""Jobs, versions and the state of the store."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, Number
from lacuna.engine import admin
from lacuna_client.types.admin import (
    Comparison,
    Job,
    Jobs,
    JobsQuery,
    Retrain,
    Rollback,
    Status,
    Version,
    Versions,
    VersionsQuery,
)

router = Router(prefix="/admin", tags=["Admin"])


def accepted(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"/admin/jobs/{job.id}"
    return job


@router.get("/status")
def status(engine: EngineDep) -> Status:
    return admin.status(engine)


@router.post("/retrain", status_code=202)
def retrain(engine: EngineDep, response: Response, body: Retrain = Retrain()) -> Job:  # noqa: B008 (frozen)
    """Queue a training, or join the same one that is already waiting."""
    return accepted(admin.retrain(engine, body), response)


@router.get("/jobs")
def list_jobs(engine: EngineDep, query: Annotated[JobsQuery, Query()]) -> Jobs:
    """Newest first. Jobs are kept for a week."""
    return admin.list_jobs(engine, query)


@router.get("/jobs/{job_id}")
def get_job(engine: EngineDep, job_id: Number) -> Job:
    """Once this says `succeeded`, the process that said so serves the job's work."""
    return admin.get_job(engine, job_id)


@router.get("/jobs/{job_id}/rejects", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_rejects(engine: EngineDep, job_id: Number) -> Response:
    """The rows that an import with `skip_bad` set aside."""
    return StreamingResponse(admin.stream_rejects(engine, job_id), media_type="text/csv")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(engine: EngineDep, job_id: Number) -> Job:
    return admin.cancel_job(engine, job_id)


@router.get("/models")
def list_versions(engine: EngineDep, query: Annotated[VersionsQuery, Query()]) -> Versions:
    """Newest first."""
    return admin.list_versions(engine, query)


@router.post("/models/rollback")
def roll_back(engine: EngineDep, body: Rollback = Rollback()) -> Version:  # noqa: B008 (frozen)
    """Activate the version that came before the active one."""
    return admin.roll_back(engine, body)


@router.get("/models/{version_id}")
def get_version(engine: EngineDep, version_id: Number) -> Version:
    return admin.get_version(engine, version_id)


@router.get("/models/{version_id}/compare/{other_id}")
def compare_versions(engine: EngineDep, version_id: Number, other_id: Number) -> Comparison:
    """Each validation metric of two versions, beside its baseline."""
    return admin.compare_versions(engine, version_id, other_id)


@router.post("/models/{version_id}/activate")
def activate(engine: EngineDep, version_id: Number) -> Version:
    return admin.activate(engine, version_id)
