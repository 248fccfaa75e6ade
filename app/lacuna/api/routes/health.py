"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from lacuna.api import metrics
from lacuna.api.deps import EngineDep
from lacuna.engine import admin
from lacuna_client.types.admin import Readiness

router = APIRouter(tags=["Health"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
async def readiness(engine: EngineDep) -> Readiness:
    """200 whenever the process can answer. It opens its port only once its state is loaded."""
    return admin.readiness(engine)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def prometheus_metrics(engine: EngineDep) -> Response:
    return Response(metrics.exposition(engine.live), media_type=CONTENT_TYPE_LATEST)
