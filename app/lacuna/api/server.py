"""The ASGI application, put together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from lacuna import logs
from lacuna.api import openapi, problems
from lacuna.api.fast_path import FastPath
from lacuna.api.group_commit import Writer
from lacuna.api.middleware import Middleware
from lacuna.api.routes import (
    admin,
    dashboard,
    events,
    health,
    imports,
    imputation,
    items,
    lists,
    measuring,
    scenarios,
    tables,
    titles,
    tokens,
)
from lacuna.background import repeating
from lacuna.engine import Engine
from lacuna.engine.events import add_all
from lacuna.engine.items import put_all
from lacuna.jobs import scheduler
from lacuna.keys import Keyring
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.errors import LacunaError

# In the order in which /docs shows them.
_AREAS = [lists, items, events, imputation, tables, titles, scenarios, measuring, tokens, imports, admin]
_AREAS += [health, dashboard]


def create_app(settings: Settings) -> ASGIApp:
    db = Database(settings)
    engine, keyring = Engine(db), Keyring(settings)
    root = (settings.root_path or "").rstrip("/")
    live = engine.live

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with (
            live.following(),
            scheduler.running(db),
            repeating(keyring.reload, seconds=1),
            engine.meter.running(),
        ):
            yield
        db.close()

    api = FastAPIOffline(  # /docs then loads nothing from another host
        title="Lacuna",
        summary="Recommendations, rating imputation and title generation.",
        version=version("lacuna-recsys"),
        servers=[{"url": root}] if root else None,
        lifespan=lifespan,
        static_url="/docs/static",
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (LacunaError, HTTPException, RequestValidationError, Exception), problems.handle
        ),
    )
    api.state.engine, api.state.decoding = engine, titles.Decoding()
    api.state.item_writer = Writer(partial(put_all, engine))
    api.state.feedback_writer = Writer(partial(add_all, engine))
    for area in _AREAS:
        api.include_router(area.router)
    api.openapi = cache(partial(openapi.schema_of, api))  # type: ignore[method-assign]
    app: ASGIApp = Middleware(FastPath(_under(root, api), engine), engine, keyring, root)
    if settings.cors_origins:
        app = CORSMiddleware(
            app,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
            max_age=7200,  # the longest that Chromium keeps a preflight's answer
        )
    return app


def _under(root: str, api: FastAPI) -> ASGIApp:
    """The middleware has taken the prefix off. FastAPI wants it back, to make the links of /docs."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"], scope["path"] = root, root + scope["path"]
        await api(scope, receive, send)

    return prefixed if root else api


def from_environment() -> ASGIApp:
    """What each of uvicorn's processes runs."""
    logs.configure()
    # A full collection would walk every imported module, in the middle of a request. The state is loaded
    # afterwards, so that it can be collected, and its snapshot unmapped, once another replaces it.
    gc.freeze()
    return create_app(Settings())
