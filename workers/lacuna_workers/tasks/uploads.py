"""The jobs that import an uploaded file, and that take an import back."""

from pathlib import Path

from lacuna.engine import Engine
from lacuna.engine.imports import undo_now
from lacuna.engine.transfer import ImportJob, import_file
from lacuna.store import jobs
from lacuna_client.errors import Corrupt
from lacuna_client.types.files import ImportOptions
from lacuna_workers.attempt import Attempt


def import_rows(attempt: Attempt) -> None:
    """A later attempt goes on where the one before it stopped."""
    params, rejects = attempt.job.params, attempt.folder / "rejects.csv"
    options = ImportOptions(**params["options"])
    job = ImportJob(attempt.job.id, params.get("import_id"))
    report = import_file(
        attempt.db, params["entity"], _upload(attempt), options, attempt.report, rejects=rejects, job=job
    )
    if report.rejects_file:
        attempt.keep(jobs.OUTPUT, rejects)
        report.rejects_file = f"/admin/jobs/{attempt.job.id}/rejects"
    attempt.succeed(report.model_dump(mode="json"))


def undo_import(attempt: Attempt) -> None:
    def progress(removed: int) -> None:
        attempt.report("undoing", removed / max(params["changed"], 1))

    params = attempt.job.params
    attempt.succeed(undo_now(Engine(attempt.db), params["import_id"], progress).model_dump(mode="json"))


def _upload(attempt: Attempt) -> Path:
    if path := attempt.fetch(jobs.INPUT, filename="upload"):
        return path
    raise Corrupt("The uploaded file is missing.")
