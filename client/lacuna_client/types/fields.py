"""Validated field types, shared by every request."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, GetPydanticSchema, StringConstraints
from pydantic_core import core_schema

from lacuna_client import limits

NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store one


def _id_schema(*_: Any) -> core_schema.CoreSchema:
    """Built from core parts, so that a string id is checked without a call into Python."""
    text = core_schema.str_schema(strict=True, min_length=1, max_length=limits.ID_LENGTH, pattern=NO_NUL)
    integer = core_schema.no_info_after_validator_function(
        lambda n: str(n), core_schema.int_schema(strict=True)
    )
    return core_schema.union_schema(
        [text, core_schema.chain_schema([integer, text])],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=f"Input should be an integer, or 1 to {limits.ID_LENGTH} characters without NUL",
    )


Id = Annotated[str, GetPydanticSchema(_id_schema)]
# An id in a URL, where it can only be text.
Name = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH, pattern=NO_NUL)]
Kind = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, to_lower=True, min_length=1, max_length=limits.KIND_LENGTH, pattern=NO_NUL
    ),
]
Title = Annotated[str, StringConstraints(max_length=limits.TITLE_LENGTH, pattern=NO_NUL)]
Description = Annotated[str, StringConstraints(max_length=limits.DESCRIPTION_LENGTH, pattern=NO_NUL)]
Phrase = Annotated[Title, StringConstraints(min_length=1)]
Rating = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
Weight = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=limits.MAGNITUDE)]
Length = Annotated[int, Field(ge=1, le=limits.LIST_LENGTH)]


def _stop_at_first_fault(schema: Any) -> None:
    """In every collection. Describing a million bad elements would take gigabytes."""
    if isinstance(schema, dict) and schema.get("type") in ("list", "tuple", "set", "frozenset", "dict"):
        schema["fail_fast"] = True
    if isinstance(schema, dict):
        schema = [part for key, part in schema.items() if key not in ("default", "metadata", "serialization")]
    if isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_fault(part)


class Request(BaseModel):
    """A misspelt field is an error, not a filter that is silently ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, cache_strings="keys")

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        schema = handler(source)
        _stop_at_first_fault(handler.resolve_ref_schema(schema))
        return schema
