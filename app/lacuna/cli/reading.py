"""The options of every command that reads a user's file."""

from typing import Annotated, Literal

import typer

from lacuna_client.types.files import DateOrder, ImportOptions
from lacuna_client.types.tables import TableOptions

_FIELDS = ImportOptions.model_fields | TableOptions.model_fields


def option(name: str, *flags: str) -> typer.models.OptionInfo:
    """With the help of the field that it sets."""
    panel = "Reading the file" if name in ImportOptions.model_fields else None
    info: typer.models.OptionInfo = typer.Option(
        *flags, help=_FIELDS[name].description, rich_help_panel=panel
    )
    return info


Columns = Annotated[str | None, option("columns")]
Header = Annotated[bool | None, option("header", "--header/--no-header")]
Separator = Annotated[str | None, option("separator")]
Encoding = Annotated[str | None, option("encoding")]
Sheet = Annotated[str | None, option("sheet")]
Dates = Annotated[DateOrder | None, option("dates")]
Decimal = Annotated[Literal["point", "comma"] | None, option("decimal")]
Kind = Annotated[str | None, option("kind")]
Attributes = Annotated[str | None, option("attributes")]
