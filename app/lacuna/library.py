"""`lacuna.open`: the client's methods, answered by an engine in this process."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import structlog
from pydantic import BaseModel

from lacuna.engine import (
    Engine,
    admin,
    events,
    imports,
    items,
    lists,
    measuring,
    ratings,
    scenarios,
    tables,
    titles,
    tokens,
)
from lacuna.jobs import scheduler
from lacuna.serving.state.live import POLL_SECONDS
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.calls import Blocking
from lacuna_client.errors import Conflict
from lacuna_client.operations import Operations
from lacuna_client.types.events import FeedbackBatch
from lacuna_client.types.items import ItemsIn
from lacuna_client.types.ratings import ImputeQuery

T = TypeVar("T")
UseCase = Callable[..., Any]


def _from_json(use_case: UseCase, model: type[BaseModel]) -> UseCase:
    return lambda engine, body: use_case(engine, model.model_validate_json(body))


def _filled_table(engine: Engine, job_id: int) -> bytes:
    table = tables.imputed_table(engine, job_id)
    if not isinstance(table, tables.FilledTable):
        raise Conflict(f"Job {job_id} has not finished.")
    return table.content


def _no_server(_: Engine) -> None:
    raise Conflict("Only a server has this.")


_FROM_STATE: dict[str, UseCase] = {
    "GET /users/{}/recommendations": lists.recommend_to_user,
    "POST /recommendations": lists.recommend,
    "GET /items/{}/similar": lists.similar_items,
    "GET /users/{}/similar": lists.similar_users,
    "GET /items/{}/together": lists.together,
    "GET /items/{}/audience": lists.audience,
    "GET /users/{}/again": lists.again,
    "GET /trending": lists.trending,
    "GET /search": lists.search,
    "POST /impute": _from_json(ratings.impute, ImputeQuery),
    "POST /titles/generate": titles.generate,
    "POST /titles/fill": titles.fill,
    "GET /readyz": admin.readiness,
}
USE_CASES: dict[str, UseCase] = {
    **_FROM_STATE,
    "POST /items": _from_json(items.put_items, ItemsIn),
    "GET /items": items.list_items,
    "GET /items/{}": items.get_item,
    "PATCH /items/{}": items.patch_item,
    "DELETE /items/{}": items.delete_item,
    "POST /feedback": _from_json(events.add_feedback, FeedbackBatch),
    "GET /feedback": events.list_feedback,
    "GET /users": events.list_users,
    "GET /users/{}": events.get_user,
    "POST /users/{}/merge": events.merge_user,
    "DELETE /users/{}": events.delete_user,
    "DELETE /users/{}/feedback/{}": events.delete_feedback,
    "POST /admin/import": imports.submit_import,
    "GET /admin/imports": imports.list_imports,
    "POST /admin/imports/{}/undo": imports.undo_import,
    "POST /impute/table": tables.impute_table,
    "GET /impute/table/{}": _filled_table,
    "GET /impute/table/{}/report": tables.table_report,
    "GET /admin/scenarios": scenarios.list_scenarios,
    "PUT /admin/scenarios/{}": scenarios.put_scenario,
    "GET /admin/scenarios/{}": scenarios.get_scenario,
    "DELETE /admin/scenarios/{}": scenarios.delete_scenario,
    "GET /admin/experiments": measuring.list_experiments,
    "PUT /admin/experiments/{}": measuring.put_experiment,
    "GET /admin/experiments/{}": measuring.get_experiment,
    "POST /admin/experiments/{}/adopt": measuring.adopt_variant,
    "DELETE /admin/experiments/{}": measuring.delete_experiment,
    "GET /admin/reports": measuring.report,
    "POST /tokens": tokens.create_token,
    "POST /admin/retrain": admin.retrain,
    "GET /admin/jobs": admin.list_jobs,
    "GET /admin/jobs/{}": admin.get_job,
    "GET /admin/jobs/{}/rejects": admin.get_rejects,
    "POST /admin/jobs/{}/cancel": admin.cancel_job,
    "GET /admin/models": admin.list_versions,
    "GET /admin/models/{}": admin.get_version,
    "GET /admin/models/{}/compare/{}": admin.compare_versions,
    "POST /admin/models/{}/activate": admin.activate,
    "POST /admin/models/rollback": admin.roll_back,
    "GET /admin/status": admin.status,
    "GET /healthz": lambda engine: None,
    "GET /metrics": _no_server,
}


class Library(Blocking, Operations):
    """Servers, commands and other libraries may use the same store at the same time."""

    def __init__(self, settings: Settings) -> None:
        if not structlog.is_configured():  # left to itself, it would print among the program's own output
            plain: list[Any] = [structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()]
            structlog.configure(plain, logger_factory=structlog.stdlib.LoggerFactory())
        self._engine = Engine(Database(settings))
        self._open = ExitStack()
        self._open.callback(self._engine.close)
        self._open.enter_context(scheduler.running(self._engine.db))
        self._open.enter_context(self._engine.meter.running())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    async def _call(
        self,
        answer: type[T],
        route: str,
        *ids: str | int,
        request: BaseModel | bytes | None = None,
        upload: Path | None = None,
    ) -> T:
        if route in _FROM_STATE:
            self._settle()
        result = USE_CASES[route](self._engine, *ids, *(part for part in (upload, request) if part))
        return answer.model_validate(result) if issubclass(answer, BaseModel) else result

    def _settle(self) -> None:
        """Do now what a server does in the background, so that an answer never depends on timing."""
        live = self._engine.live
        if live.state.outdated or live.state.vectors.unplaced or time.time() - live.checked_at > POLL_SECONDS:
            live.settle()
