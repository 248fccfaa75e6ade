"""`lacuna.open`: the client's methods, answered by an engine in this process."""

import pkgutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import structlog
from pydantic import BaseModel

from lacuna.engine import Engine
from lacuna.jobs import scheduler
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.calls import Blocking, Call
from lacuna_client.errors import Conflict
from lacuna_client.operations import Operations
from lacuna_client.types.events import FeedbackBatch
from lacuna_client.types.items import ItemsIn
from lacuna_client.types.ratings import ImputeQuery

if TYPE_CHECKING:
    from lacuna.serving.state.live import Live

T = TypeVar("T")

FRESH_SECONDS = 0.1  # within which another process's write may not show

_BATCHED: dict[str, type[BaseModel]] = {
    "POST /items": ItemsIn,
    "POST /feedback": FeedbackBatch,
    "POST /impute": ImputeQuery,
}

# Modules and functions of `lacuna.engine`, by name, so that a program that only writes loads no model's code.
_FROM_STATE = {
    "GET /users/{}/recommendations": "lists:recommend_to_user",
    "POST /recommendations": "lists:recommend",
    "GET /items/{}/similar": "lists:similar_items",
    "GET /users/{}/similar": "lists:similar_users",
    "GET /items/{}/together": "lists:together",
    "GET /items/{}/audience": "lists:audience",
    "GET /users/{}/again": "lists:again",
    "GET /trending": "lists:trending",
    "GET /search": "lists:search",
    "POST /impute": "ratings:impute",
    "POST /titles/generate": "titles:generate",
    "POST /titles/fill": "titles:fill",
    "GET /readyz": "admin:readiness",
}
USE_CASES = {
    **_FROM_STATE,
    "POST /items": "items:put_items",
    "GET /items": "items:list_items",
    "GET /items/{}": "items:get_item",
    "PATCH /items/{}": "items:patch_item",
    "DELETE /items/{}": "items:delete_item",
    "POST /feedback": "events:add_feedback",
    "GET /feedback": "events:list_feedback",
    "GET /users": "events:list_users",
    "GET /users/{}": "events:get_user",
    "POST /users/{}/merge": "events:merge_user",
    "DELETE /users/{}": "events:delete_user",
    "DELETE /users/{}/feedback/{}": "events:delete_feedback",
    "POST /admin/import": "imports:submit_import",
    "GET /admin/imports": "imports:list_imports",
    "POST /admin/imports/{}/undo": "imports:undo_import",
    "POST /impute/table": "tables:impute_table",
    "GET /impute/table/{}": "tables:imputed_table",
    "GET /impute/table/{}/report": "tables:table_report",
    "GET /admin/scenarios": "scenarios:list_scenarios",
    "PUT /admin/scenarios/{}": "scenarios:put_scenario",
    "GET /admin/scenarios/{}": "scenarios:get_scenario",
    "DELETE /admin/scenarios/{}": "scenarios:delete_scenario",
    "GET /admin/experiments": "measuring:list_experiments",
    "PUT /admin/experiments/{}": "measuring:put_experiment",
    "GET /admin/experiments/{}": "measuring:get_experiment",
    "POST /admin/experiments/{}/adopt": "measuring:adopt_variant",
    "DELETE /admin/experiments/{}": "measuring:delete_experiment",
    "GET /admin/reports": "measuring:report",
    "POST /tokens": "tokens:create_token",
    "POST /admin/retrain": "admin:retrain",
    "GET /admin/jobs": "admin:list_jobs",
    "GET /admin/jobs/{}": "admin:get_job",
    "GET /admin/jobs/{}/rejects": "admin:get_rejects",
    "POST /admin/jobs/{}/cancel": "admin:cancel_job",
    "GET /admin/models": "admin:list_versions",
    "GET /admin/models/{}": "admin:get_version",
    "GET /admin/models/{}/compare/{}": "admin:compare_versions",
    "POST /admin/models/{}/activate": "admin:activate",
    "POST /admin/models/rollback": "admin:roll_back",
    "GET /admin/status": "admin:status",
    "GET /healthz": "admin:status",
}


@cache
def use_case(route: str) -> Callable[..., Any]:
    function: Callable[..., Any] = pkgutil.resolve_name(f"lacuna.engine.{USE_CASES[route]}")
    return function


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

    def close(self) -> None:
        self._open.close()

    async def _answer(self, answer: type[T], call: Call) -> T:
        route, ids, request, upload = call
        if route not in USE_CASES:
            raise Conflict(f"Only a server answers {route}.")
        if route in _FROM_STATE:
            self._settle()
        if isinstance(request, bytes):
            request = _BATCHED[route].model_validate_json(request)
        result: T = use_case(route)(self._engine, *ids, *filter(None, (upload, request)))
        if issubclass(answer, BaseModel):
            return answer.model_validate(result)
        return getattr(result, "content", result)  # a table comes with its name and its media type

    @cached_property
    def _live(self) -> "Live":
        live = self._engine.live
        self._open.enter_context(self._engine.meter.running())
        return live

    def _settle(self) -> None:
        """Do now what a server does in the background, so that an answer never depends on timing."""
        live = self._live
        state = live.state
        new_texts = state.items.unindexed or (state.models.recommender and state.vectors.unplaced)
        if new_texts or state.outdated or time.time() - live.checked_at > FRESH_SECONDS:
            live.settle()
