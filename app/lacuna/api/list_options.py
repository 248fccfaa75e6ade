"""A list's options in a query string, for the routes and the fast path alike."""

from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from lacuna_client.types.lists import ListQuery

Options = TypeVar("Options", bound=ListQuery)

_IN_A_URL = {
    "pin": {"type": "array", "items": {"type": "string", "pattern": "^.+:[1-9][0-9]*$"}},
    "max_per": {"type": "array", "items": {"type": "string", "pattern": "^.+:[1-9][0-9]*$"}},
}


@lru_cache(1_024)
def parse(model: type[Options], query_string: bytes) -> Options:
    try:
        return model.from_query(parse_qsl(query_string.decode("latin-1"), keep_blank_values=True))
    except ValidationError as error:
        faults = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None


def parsed(model: type[ListQuery]) -> Any:
    """The dependency. FastAPI's own parser cannot read `param.NAME`, `pin` or `max_per`."""

    async def get(request: Request) -> object:
        return parse(model, request.scope["query_string"])

    return Depends(get)


def documented(model: type[ListQuery]) -> dict[str, Any]:
    """The same options, for a route's `openapi_extra`."""
    schema = model.model_json_schema()
    parameters = [
        {
            "name": name,
            "in": "query",
            "required": name in schema.get("required", ()),
            "description": field["description"],
            "schema": _IN_A_URL.get(name, field),
        }
        for name, field in schema["properties"].items()
        if name != "params"
    ]
    return {"parameters": parameters}
