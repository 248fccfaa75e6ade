"""The jobs that work on an uploaded file."""

from pathlib import Path

from lacuna.engine.transfer import import_file
from lacuna.files.options import ImportOptions, ReadOptions
from lacuna.files.table_file import read_table, write_table
from lacuna.store import jobs
from lacuna_client.errors import Corrupt
from lacuna_workers.attempt import Attempt


def import_rows(attempt: Attempt) -> None:
    """A second attempt is harmless, since importing twice changes nothing."""
    params, rejects = attempt.job.params, attempt.folder / "rejects.csv"
    options = ImportOptions(**params["options"])
    report = import_file(
        attempt.db, params["entity"], _upload(attempt), options, attempt.report, rejects=rejects
    )
    if report.rejects_file:
        attempt.keep(jobs.OUTPUT, rejects)
        report.rejects_file = f"/admin/jobs/{attempt.job.id}/rejects"
    attempt.succeed(report.model_dump(mode="json"))


def fill_table(attempt: Attempt) -> None:
    from lacuna_workers.training.tables import fill  # an import job needs no torch

    table = read_table(_upload(attempt), ReadOptions(**attempt.job.params["options"]))
    filled = fill(table.frame, seed=0, monitor=attempt)
    write_table(output := attempt.folder / "filled.csv", table, filled.table)
    attempt.keep(jobs.OUTPUT, output)
    attempt.succeed(filled.report.model_dump(mode="json") | {"notes": table.notes})


def _upload(attempt: Attempt) -> Path:
    if path := attempt.fetch(jobs.INPUT, filename="upload"):
        return path
    raise Corrupt("The uploaded file is missing.")
