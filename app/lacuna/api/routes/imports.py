"""Importing files, and taking an import back."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from lacuna.api.deps import FILE_BODY, EngineDep, Number, Upload
from lacuna.api.routes.admin import accepted
from lacuna.engine import imports
from lacuna_client.types.admin import Job
from lacuna_client.types.events import Import, ImportQuery, Imports

router = APIRouter(prefix="/admin", tags=["Admin"])


@router.post("/import", status_code=202, openapi_extra=FILE_BODY)
def import_file(
    engine: EngineDep, query: Annotated[ImportQuery, Query()], upload: Upload, response: Response
) -> Job:
    """Import a file of items or feedback. The job's result is the account of it."""
    return accepted(imports.submit_import(engine, upload, query), response)


@router.get("/imports")
def list_imports(engine: EngineDep) -> Imports:
    """The latest 1,000 imports of events, newest first."""
    return imports.list_imports(engine)


@router.post(
    "/imports/{import_id}/undo", responses={202: {"model": Import, "description": "A job goes on with it."}}
)
def undo_import(engine: EngineDep, import_id: Number, response: Response) -> Import:
    """Remove an import's events, and put back those that it overwrote. This stops it if it is running."""
    if (record := imports.undo_import(engine, import_id)).undo_job_id:
        response.status_code, response.headers["Location"] = 202, f"/admin/jobs/{record.undo_job_id}"
    return record
