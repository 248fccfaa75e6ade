"""Ratings for pairs, and tables with blanks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from lacuna.api.deps import FILE_BODY, Db, EngineDep, Number, Upload
from lacuna.engine import ratings
from lacuna.files.options import ReadOptions
from lacuna.jobs import dispatch
from lacuna.store import blobs, jobs
from lacuna.store.jobs import Job
from lacuna_client.errors import Invalid, NotFound
from lacuna_client.types.ratings import ImputedRatings, ImputeQuery

router = APIRouter(tags=["Imputation"])


@router.post("/impute", response_model=ImputedRatings)
def impute(engine: EngineDep, query: ImputeQuery) -> object:
    """A rating for each pair, with an 80% interval and its source."""
    return ratings.impute(engine, query)


@router.post("/impute/table", status_code=202, openapi_extra=FILE_BODY)
def impute_table(db: Db, options: Annotated[ReadOptions, Query()], upload: Upload, response: Response) -> Job:
    """Start filling the blanks in a table file. `Location` is where the result will be."""
    job = dispatch.submit(db, "table", {"options": options.model_dump()}, upload)
    response.headers["Location"] = f"/impute/table/{job.id}"
    return job


@router.get(
    "/impute/table/{job_id}",
    responses={
        200: {"model": Job, "content": {"text/csv": {"schema": {"type": "string"}}}},
        202: {"model": Job},
    },
)
def imputed_table(db: Db, job_id: Number, report: bool = False) -> Response:
    """The job while it runs (202), and then the filled table. With `report`, always the job."""
    with db.read() as connection:
        job = jobs.get(connection, job_id)
    if job.kind != "table":
        raise NotFound(f"Job {job_id} is not a table.")
    if report or job.state in jobs.UNFINISHED:
        return Response(job.model_dump_json(), 200 if job.finished_at else 202, media_type="application/json")
    if job.state != "succeeded":
        raise Invalid(job.error or "The job was cancelled.")
    return Response(blobs.read(db, jobs.output(db, job_id)), media_type="text/csv")
