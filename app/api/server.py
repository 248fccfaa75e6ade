"""The ASGI application, put together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from app import logs, upkeep
from app.api import openapi, problems
from app.api.gate import Gate
from app.api.routes import admin, dashboard, health, imputation, lists, records, titles
from app.api.shortcuts import Shortcuts
from app.api.writing import Writer
from app.chores import repeating
from app.errors import LacunaError
from app.keys import Keyring
from app.serving.live import Live
from app.settings import Settings
from app.store import upserts
from app.store.database import Database


def create_app(settings: Settings) -> ASGIApp:
    db = Database(settings)
    live, keyring = Live(db), Keyring(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with live.following(), upkeep.running(db), repeating(keyring.reload, seconds=1):
            yield
        db.close()

    api = FastAPIOffline(  # /docs then loads nothing from another host
        title="Lacuna",
        summary="Recommendations, rating imputation and title generation.",
        version=version("lacuna-recsys"),
        lifespan=lifespan,
        static_url="/docs/static",
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (LacunaError, HTTPException, RequestValidationError), problems.handle
        ),
    )
    api.state.db, api.state.live, api.state.decoding = db, live, titles.Decoding()
    api.state.item_writer = Writer(live, upserts.upsert_items, upserts.ITEM_SCHEMA)
    api.state.feedback_writer = Writer(live, upserts.upsert_feedback, upserts.FEEDBACK_SCHEMA)
    for routes in (lists, imputation, titles, records, admin, health, dashboard):
        api.include_router(routes.router)
    openapi.complete(api.openapi())
    return Gate(Shortcuts(api, live), keyring)


def from_environment() -> ASGIApp:
    """What each of uvicorn's processes runs."""
    logs.configure()
    app = create_app(Settings())
    gc.freeze()  # a full collection would otherwise walk every imported module, in the middle of a request
    return app
