"""What the middleware and the error handlers add to every route, written into the OpenAPI schema."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from lacuna.api import problems
from lacuna.api.browser import is_for_tokens
from lacuna.api.middleware import role_needed

_FAILURES = (400, 401, 403, 404, 408, 409, 410, 413, 422, 429, 431, 503)


def schema_of(api: FastAPI) -> dict[str, Any]:
    schema = FastAPI.openapi(api)
    components = schema["components"]
    problem = TypeAdapter(problems.Problem).json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    failures = {
        str(status): {"description": HTTPStatus(status).phrase, "content": content} for status in _FAILURES
    }
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            if role := role_needed(method.upper(), path):
                operation["security"] = [{"key": []}]
                key = role.name.lower() + (", or a token" if is_for_tokens(method.upper(), path) else "")
                operation["description"] = f"{operation.get('description', '')}\n\nKey: {key}.".strip()
                operation["responses"] |= failures
    return schema
