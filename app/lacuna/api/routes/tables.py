"""Tables with blanks."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from lacuna.api.deps import FILE_BODY, EngineDep, Number, Upload
from lacuna.engine import tables
from lacuna_client.types.admin import Job
from lacuna_client.types.tables import TableQuery

router = APIRouter(prefix="/impute/table", tags=["Imputation"])

_FILE = FILE_BODY["requestBody"]["content"]


@router.post("", status_code=202, openapi_extra=FILE_BODY)
def impute_table(
    engine: EngineDep, query: Annotated[TableQuery, Query()], upload: Upload, response: Response
) -> Job:
    """Start filling the blanks in a table file. `Location` is where the result will be."""
    job = tables.impute_table(engine, upload, query, query.name)
    response.headers["Location"] = f"/impute/table/{job.id}"
    return job


@router.get("/{job_id}/report")
def table_report(engine: EngineDep, job_id: Number) -> Job:
    """The job. Once it has succeeded, its `result` is the account of what was filled."""
    return tables.table_report(engine, job_id)


@router.get(
    "/{job_id}",
    response_class=Response,
    responses={200: {"content": _FILE}, 202: {"description": "The job has not finished."}},
)
def imputed_table(
    engine: EngineDep, job_id: Number, report: Annotated[bool, Query(include_in_schema=False)] = False
) -> Response:
    """The filled table, in the format and encoding that it came in."""
    answer = tables.table_report(engine, job_id) if report else tables.imputed_table(engine, job_id)
    if isinstance(answer, Job):
        status = 200 if answer.finished_at else 202
        return Response(answer.model_dump_json(), status, media_type="application/json")
    headers = {
        "Content-Type": answer.media_type,
        "Content-Disposition": f'attachment; filename="{answer.name}"',
    }
    return Response(answer.content, headers=headers)
