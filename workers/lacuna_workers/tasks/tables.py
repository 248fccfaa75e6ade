"""The job that fills an uploaded table."""

from lacuna.store import jobs
from lacuna_client.errors import Corrupt
from lacuna_client.types.tables import TableOptions
from lacuna_workers.attempt import Attempt
from lacuna_workers.training.tables import fill_file


def fill_table(attempt: Attempt) -> None:
    if not (upload := attempt.fetch(jobs.INPUT, filename="upload")):
        raise Corrupt("The uploaded file is missing.")
    output = attempt.folder / "filled.csv"
    report = fill_file(upload, output, TableOptions(**attempt.job.params["options"]), attempt)
    attempt.keep(jobs.OUTPUT, output)
    attempt.succeed(report.model_dump(mode="json"))
