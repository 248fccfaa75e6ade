"""Liveness, readiness and metrics."""

import time

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, Field

from lacuna.api import metrics
from lacuna.api.deps import LiveDep

FRESH_SECONDS = 3

router = APIRouter(tags=["Health"])


class Readiness(BaseModel):
    fresh: bool = Field(
        description="False while the database is out of reach: lists are served, writes are not."
    )
    lag_seconds: float = Field(description="Since this process last read the change log.")
    rebuilding: bool = Field(description="A new version or a bulk import is not served yet.")
    recommender: int | None = Field(description="The version being served.")
    imputer: int | None


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(live: LiveDep) -> Readiness:
    """200 whenever the process can answer. It opens its port only once its state is loaded."""
    state, lag = live.state, time.time() - live.checked_at
    return Readiness(
        fresh=lag < FRESH_SECONDS,
        lag_seconds=round(lag, 3),
        rebuilding=state.outdated,
        recommender=state.models.recommender_version,
        imputer=state.models.imputer_version,
    )


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def prometheus_metrics(live: LiveDep) -> Response:
    return Response(metrics.exposition(live), media_type=CONTENT_TYPE_LATEST)
