"""The entry point: every command, and one clear message for every expected failure."""

import sys
from importlib import import_module

from pydantic import ValidationError
from pydantic_settings import SettingsError

from lacuna import cores
from lacuna.cli.base import cli
from lacuna_client.errors import LacunaError

for commands in ("processes", "data", "training", "answers", "ratings", "titles", "tables", "evaluate"):
    import_module(f"lacuna.cli.{commands}")


def main() -> None:
    try:
        cores.prepare()
        cli(prog_name="lacuna")
    except (LacunaError, OSError) as error:
        sys.exit(f"Error: {error}")
    except RuntimeWarning:  # the one warning that `prepare` raises
        sys.exit("Error: This processor lacks AVX2, which Polars needs. Run: pip install 'polars[rtcompat]'")
    except SettingsError as error:
        sys.exit(f"Error: LACUNA_RATING_SCALE and LACUNA_KIND_WEIGHTS take JSON: {error}.")
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else error.title
        sys.exit(f"Error: {f'LACUNA_{name.upper()}' if error.title == 'Settings' else name}: {first['msg']}")
