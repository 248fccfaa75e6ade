"""Every use case, once. Routes, commands and `lacuna.open` are adapters to the modules here.

A use case is a function of an `Engine` and a request. A command imports only the module that it needs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from lacuna.store.database import Database

if TYPE_CHECKING:
    from lacuna.measuring.meter import Meter
    from lacuna.serving.state.live import Live


class Engine:
    """One process's hold on a store: its database and, once something is asked of a model, its state."""

    def __init__(self, db: Database) -> None:
        self.db = db

    @cached_property
    def live(self) -> "Live":
        from lacuna.serving.state.live import Live  # it loads compiled kernels, which a write does not need

        return Live(self.db)

    @cached_property
    def meter(self) -> "Meter":
        from lacuna.measuring.meter import Meter

        return Meter(self.db)

    @property
    def loaded(self) -> bool:
        """Whether this process holds a serving state."""
        return "live" in vars(self)

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Write to the database. This process's next answer shows it."""
        if not self.loaded:
            yield self.db
            return
        with self.live.writing() as db:
            yield db

    def close(self) -> None:
        self.db.close()
