"""What a user can say about a file, where the file does not say it itself."""

import io
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

DateOrder = Literal["day-first", "month-first", "year-first"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class ReadOptions(BaseModel):
    """Whatever is left unset is worked out from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: str | None = Field(
        None,
        description="Fields by position, as in user_id,item_id,_,rating (_ skips a column), "
        "or by header, as in user_id=Buyer,item_id=Handle.",
    )
    header: bool | None = Field(None, description="Whether the first row holds the columns' names.")
    separator: str | None = Field(None, description="One character, ::, tab or space.")
    encoding: str | None = Field(None, description="The text's encoding, such as cp1250.")
    sheet: str | None = Field(None, description="The name of the workbook's sheet to read.")
    dates: DateOrder | None = Field(None, description="How to read 01/02/03.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark in numbers.")

    @field_validator("separator")
    @classmethod
    def _one_separator(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = _SEPARATOR_NAMES.get(given, given)
        if separator != "::" and (len(separator) != 1 or separator in '"\r\n\0'):
            raise ValueError("give one character, ::, tab or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding") from None
        return encoding


class ImportOptions(ReadOptions):
    skip_bad: bool = Field(False, description="Import the good rows, and set the bad ones aside.")
    dry_run: bool = Field(False, description="Check the whole file, and store nothing.")
