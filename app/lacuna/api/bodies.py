"""Large JSON bodies: sizes are checked before elements, and both away from the event loop.

A request model stops at a collection's first bad element, so the faults that it finds are few too.
"""

import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from lacuna_client import limits
from lacuna_client.errors import TooLarge

SMALL_BYTES = 2**15  # so little is read in a moment, whatever it holds

Body = TypeVar("Body")

_one_at_a_time = anyio.lowlevel.RunVar[anyio.CapacityLimiter]("parsing")


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if not self.body_field:
            return handle
        model: Any = self.body_field.field_info.annotation

        async def handle_body(request: Request) -> Response:
            if len(body := await request.body()) > SMALL_BYTES:
                request = _Parsed(
                    request, await anyio.to_thread.run_sync(parse, model, body, limiter=_turn())
                )
            return await handle(request)

        return handle_body


Router = partial(APIRouter, route_class=_Route)


class _Parsed(Request):
    """FastAPI takes a model that is valid already as it stands."""

    def __init__(self, request: Request, value: object) -> None:
        super().__init__(request.scope, request.receive)
        self._request, self._value = request, value

    async def body(self) -> bytes:
        return await self._request.body()

    async def json(self) -> object:
        return self._value


def replaying(body: bytes) -> Receive:
    """For a request whose body has been read, or replaced."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive


def parse(model: type[Body], body: bytes) -> Body:
    """The body as a model, in time and memory that `limits` bound."""
    if sum(map(body.count, (b",", b"[", b"{"))) > limits.BODY_VALUES:
        raise TooLarge(
            f"The body may hold at most {limits.BODY_VALUES:,} values. Send it in several requests."
        )
    try:
        value = json.loads(body, object_hook=_check_sizes)
    except json.JSONDecodeError as error:
        fault = {"type": "json_invalid", "loc": ("body",), "ctx": {"error": error.msg}}
        raise RequestValidationError([fault]) from None
    except (ValueError, RecursionError):
        raise HTTPException(400, "There was an error parsing the body") from None
    try:
        return TypeAdapter(model).validate_python(value)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        raise RequestValidationError([{**fault, "loc": ("body", *fault["loc"])} for fault in found]) from None


def _check_sizes(members: dict[str, Any]) -> dict[str, Any]:
    if len(members) > limits.ROWS:
        raise _too_long(f"An object should have at most {limits.ROWS} fields, not {len(members)}")
    for name, value in members.items():
        if type(value) is list and len(value) > limits.ROWS:
            raise _too_long(f"List should have at most {limits.ROWS} items, not {len(value)}", name)
    return members


def _too_long(message: str, *field: str) -> RequestValidationError:
    return RequestValidationError([{"type": "too_long", "loc": ("body", *field), "msg": message}])


def _turn() -> anyio.CapacityLimiter:
    """Parsing holds the interpreter's lock, so a second thread would add only its memory."""
    if not (limiter := _one_at_a_time.get(None)):
        _one_at_a_time.set(limiter := anyio.CapacityLimiter(1))
    return limiter
