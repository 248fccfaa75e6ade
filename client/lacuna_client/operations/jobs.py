"""Work that is done as a job: training, imports and tables."""

import time
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from lacuna_client.calls import Caller, checked, operation
from lacuna_client.errors import Invalid, JobFailed
from lacuna_client.types import admin
from lacuna_client.types.admin import Job, JobKind, JobsQuery, Model, Preset, Retrain, Version
from lacuna_client.types.events import Entity, Import, ImportQuery, Imports
from lacuna_client.types.files import DateOrder, ImportReport
from lacuna_client.types.tables import TableQuery, TableReport

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.05, 1

File = str | PathLike[str]


class Reading(TypedDict, total=False):
    """The fields of `ReadOptions`."""

    columns: str
    header: bool
    separator: str
    encoding: str
    sheet: str
    dates: DateOrder
    decimal: Literal["point", "comma"]


class Importing(Reading, total=False):
    kind: str
    attributes: str
    skip_bad: bool
    dry_run: bool


class Filling(Reading, total=False):
    blanks: str
    intervals: bool
    mark: bool
    seed: int


class Jobs(Caller):
    @operation
    async def train(
        self, model: Model = "recommender", *, preset: Preset = "default", seed: int = 0
    ) -> Version:
        """Train on what is stored, and wait until the version is published."""
        result = await self._result((await self._retrain(model, preset, seed)).id)
        return await self._call(Version, "GET /admin/models/{}", result["version"])

    @operation
    async def start_training(
        self, model: Model = "recommender", *, preset: Preset = "default", seed: int = 0
    ) -> Job:
        """Queue a training, or join the same one that is already waiting."""
        return await self._retrain(model, preset, seed)

    @operation
    async def import_file(self, entity: Entity, path: File, **options: Unpack[Importing]) -> ImportReport:
        """Import a file of items or feedback, and wait for the account of it."""
        job = await self._import(entity, path, options)
        return ImportReport.model_validate(await self._result(job.id))

    @operation
    async def start_import(self, entity: Entity, path: File, **options: Unpack[Importing]) -> Job:
        return await self._import(entity, path, options)

    @operation
    async def get_rejects(self, job_id: int) -> bytes:
        """As CSV, the rows that an import with `skip_bad` set aside."""
        return await self._call(bytes, "GET /admin/jobs/{}/rejects", job_id)

    @operation
    async def imports(self) -> list[Import]:
        """The imports of events, newest first."""
        return (await self._call(Imports, "GET /admin/imports")).imports

    @operation
    async def undo_import(self, import_id: int) -> Import:
        """Remove an import's events, and put back those that it overwrote."""
        record = await self._call(Import, "POST /admin/imports/{}/undo", import_id)
        return Import.model_validate(await self._result(record.undo_job_id)) if record.undo_job_id else record

    @operation
    async def impute_table(self, source: File, target: File, **options: Unpack[Filling]) -> TableReport:
        """Fill the blanks of the table in `source`, and write it to `target` in the same format."""
        query = checked(TableQuery, name=Path(source).name, **options)
        job = await self._call(Job, "POST /impute/table", request=query, upload=_upload(source))
        report = TableReport.model_validate(await self._result(job.id, "GET /impute/table/{}/report"))
        Path(target).write_bytes(await self._call(bytes, "GET /impute/table/{}", job.id))
        return report

    @operation
    async def jobs(self, *, limit: int = 50, kind: Iterable[JobKind] = ()) -> list[Job]:
        """Newest first."""
        query = checked(JobsQuery, limit=limit, kind=kind)
        return (await self._call(admin.Jobs, "GET /admin/jobs", request=query)).jobs

    @operation
    async def get_job(self, job_id: int) -> Job:
        return await self._call(Job, "GET /admin/jobs/{}", job_id)

    @operation
    async def cancel_job(self, job_id: int) -> Job:
        return await self._call(Job, "POST /admin/jobs/{}/cancel", job_id)

    @operation
    async def wait(self, job_id: int, *, timeout: float = float("inf")) -> Job:
        """The job once it has succeeded. Raises `JobFailed`, or `TimeoutError` while the job goes on."""
        return await self._wait(job_id, "GET /admin/jobs/{}", timeout)

    async def _retrain(self, model: Model, preset: Preset, seed: int) -> Job:
        request = checked(Retrain, model=model, preset=preset, seed=seed)
        return await self._call(Job, "POST /admin/retrain", request=request)

    async def _import(self, entity: Entity, path: File, options: Importing) -> Job:
        query = checked(ImportQuery, entity=entity, name=Path(path).name, **options)
        return await self._call(Job, "POST /admin/import", request=query, upload=_upload(path))

    async def _result(self, job_id: int, route: str = "GET /admin/jobs/{}") -> dict[str, Any]:
        return (await self._wait(job_id, route, float("inf"))).result or {}

    async def _wait(self, job_id: int, route: str, timeout: float) -> Job:
        deadline, pause = time.monotonic() + timeout, FIRST_POLL_SECONDS
        while not (job := await self._call(Job, route, job_id)).finished_at:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Job {job_id} is still {job.state} after {timeout:g} s.")
            await self._sleep(min(pause, left))
            pause = min(1.2 * pause, LONGEST_POLL_SECONDS)
        if job.state != "succeeded":
            raise JobFailed(job.error or f"Job {job_id} was cancelled.")
        return job


def _upload(file: File) -> Path:
    if not (path := Path(file).expanduser()).stat().st_size:
        raise Invalid(f"{path} is empty.")
    return path
