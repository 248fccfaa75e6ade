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

from lacuna_client import errors

MEDIA_TYPE = "application/problem+json"
MOST_FAULTS = 20

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_STATUSES: dict[type, int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Corrupt: 409,
    errors.Expired: 410,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.Busy: 429,
    errors.Unavailable: 503,
}


class Fault(TypedDict):
    field: str
    message: str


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
        if kind in _STATUSES:
            return problem(_STATUSES[kind], _printable(str(error)), code=type(error).__name__)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return problem(503, "The server's disk is full.")
    return problem(500, "Lacuna failed. The log has the cause, under this response's X-Request-Id.")


async def handle(_: Request, error: Exception) -> Response:
    return render(error)


def _invalid(found: Sequence[Any]) -> Response:
    """Names the fields, and never echoes their values, which may be huge or not valid in JSON."""
    faults = [_fault(error) for error in found[:MOST_FAULTS]]
    return problem(
        422, "; ".join(f"{fault['field']}: {fault['message']}" for fault in faults[:3]), errors=faults
    )


def _fault(error: Mapping[str, Any]) -> Fault:
    if error["type"] == "json_invalid":
        return {"field": "body", "message": f"Not valid JSON: {error['ctx']['error']}"}
    field = ".".join(str(part)[:100] for part in error["loc"][1:] or error["loc"])
    return {"field": _printable(field), "message": _printable(error["msg"].removeprefix("Value error, "))}


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # JSON may carry half of a surrogate pair
