"""How errors cross HTTP: as RFC 9457 problem details, whose `code` names the class."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from typing_extensions import TypedDict

from lacuna_client import errors

MOST_FAULTS = 20

STATUSES: dict[type[errors.LacunaError], int] = {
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
_BY_STATUS = {status: kind for kind, status in reversed(STATUSES.items())} | {
    400: errors.Invalid,
    414: errors.TooLarge,
    431: errors.TooLarge,
    502: errors.Unavailable,
    504: errors.Unavailable,
}


class Fault(TypedDict):
    field: str
    message: str


def fault(location: Sequence[str | int], error: Mapping[str, Any]) -> Fault:
    """One of Pydantic's errors. It names the field and never echoes the value, which may be huge."""
    field = ".".join(str(part)[:100] for part in location)
    return {"field": printable(field), "message": printable(error["msg"].removeprefix("Value error, "))}


def summary(faults: Sequence[Fault]) -> str:
    return "; ".join(": ".join(filter(None, (one["field"], one["message"]))) for one in faults[:3])


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # JSON may carry half of a surrogate pair


def error_of(status: int, body: bytes) -> errors.LacunaError:
    """The error that the server raised."""
    try:
        problem = json.loads(body)
        detail, code = problem["detail"], str(problem.get("code"))
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        detail, code = f"The answer was HTTP {status}: {body[:200].decode(errors='replace')}", ""
    kind = getattr(errors, code, None)
    if not (isinstance(kind, type) and issubclass(kind, errors.LacunaError)):
        kind = _BY_STATUS.get(status, errors.LacunaError)
    return errors.LacunaError.__new__(kind, detail)  # not `__init__`, which would word the message again
