"""Saving, reading and deleting scenarios. One keeps only the options that it was given."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from lacuna.engine import Engine
from lacuna.rules.scenarios import KIND, check
from lacuna.store import definitions
from lacuna_client.errors import NoSuch
from lacuna_client.types.lists import ListOptions
from lacuna_client.types.scenarios import Scenarios


def put_scenario(engine: Engine, name: str, options: ListOptions) -> ListOptions:
    engine.live.require_current()  # its attributes may have only just come, through another process
    state = engine.live.state
    with state.lock:
        check(options, state.items.rules)
    with defining(engine) as connection:
        definitions.save(connection, KIND, name, options.model_dump(mode="json", exclude_unset=True))
    return options


def get_scenario(engine: Engine, name: str) -> ListOptions:
    if (options := list_scenarios(engine).scenarios.get(name)) is None:
        raise NoSuch(KIND, name)
    return options


def list_scenarios(engine: Engine) -> Scenarios:
    with engine.db.read() as connection:
        return Scenarios.model_validate({"scenarios": definitions.read(connection, KIND)})


def delete_scenario(engine: Engine, name: str) -> None:
    with defining(engine) as connection:
        if not definitions.remove(connection, KIND, name):
            raise NoSuch(KIND, name)


@contextmanager
def defining(engine: Engine) -> Iterator[Connection]:
    """A write to scenarios or experiments, which this process's next list follows."""
    with engine.db.write() as connection:
        yield connection
    if engine.loaded:
        engine.live.definitions.refresh()
