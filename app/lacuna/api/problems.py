"""Every failure as RFC 9457 problem details."""

import errno
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NotRequired

import orjson
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypedDict

from lacuna_client.problems import MOST_FAULTS, STATUSES, Fault, fault, printable, summary

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Problem(TypedDict):
    type: str
    title: str
    status: int
    detail: str
    code: NotRequired[str]
    errors: NotRequired[list[Fault]]


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> Response:
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        **more,
    }
    return Response(orjson.dumps(body), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def render(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return _invalid(error.errors())
    for kind in type(error).__mro__:
        if kind in STATUSES:
            return problem(STATUSES[kind], printable(str(error)), code=type(error).__name__)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return problem(503, "The server's disk is full.")
    return problem(500, "Lacuna failed. The log has the cause, under this response's X-Request-Id.")


async def handle(_: Request, error: Exception) -> Response:
    return render(error)


def _invalid(found: Sequence[Any]) -> Response:
    faults = [_fault(error) for error in found[:MOST_FAULTS]]
    return problem(422, summary(faults), errors=faults)


def _fault(error: Mapping[str, Any]) -> Fault:
    if error["type"] == "json_invalid":
        return {"field": "body", "message": f"Not valid JSON: {error['ctx']['error']}"}
    return fault(error["loc"][1:] or error["loc"], error)
