"""The job that fills an uploaded table."""

from lacuna.files.tables.reading import read_table
from lacuna.files.tables.writing import file_type
from lacuna.store import jobs
from lacuna_client.errors import Corrupt
from lacuna_client.types.tables import TableOptions
from lacuna_workers.attempt import Attempt
from lacuna_workers.training import tables


def fill_table(attempt: Attempt) -> None:
    if not (upload := attempt.fetch(jobs.INPUT, filename="upload")):
        raise Corrupt("The uploaded file is missing.")
    options = TableOptions(**attempt.job.params["options"])
    own = file_type(table := read_table(upload, options))
    output = attempt.folder / f"filled{own.suffix}"
    report = tables.fill_table(table, output, options, attempt)
    attempt.keep(jobs.OUTPUT, output)
    attempt.succeed(report.model_dump(mode="json") | own._asdict())
