"""The options of every command that reads a user's file."""

from typing import Annotated, Literal

import typer

from lacuna_client.types.files import DateOrder, ImportOptions


def _option(name: str, *flags: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        *flags, help=ImportOptions.model_fields[name].description, rich_help_panel="Reading the file"
    )
    return option


Columns = Annotated[str | None, _option("columns")]
Header = Annotated[bool | None, _option("header", "--header/--no-header")]
Separator = Annotated[str | None, _option("separator")]
Encoding = Annotated[str | None, _option("encoding")]
Sheet = Annotated[str | None, _option("sheet")]
Dates = Annotated[DateOrder | None, _option("dates")]
Decimal = Annotated[Literal["point", "comma"] | None, _option("decimal")]
Kind = Annotated[str | None, _option("kind")]
Attributes = Annotated[str | None, _option("attributes")]
