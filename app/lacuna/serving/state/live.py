"""Keeping a process's state current, without ever making a read wait for the database."""

import gc
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from lacuna.background import repeating
from lacuna.serving.state import snapshots
from lacuna.store import changes
from lacuna.store.database import Database
from lacuna.store.definitions import Definitions
from lacuna_client.errors import LacunaError

POLL_SECONDS = 0.1
RELEASE_SECONDS = 2  # for the requests that hold a replaced state to end
SMALL_ROWS = 50_000  # a snapshot of so few is made in a moment

log = structlog.get_logger()


class Live:
    """`state` is replaced whole when the model changes, so a request that takes it once sees one version."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.definitions = Definitions(db)
        self.state = snapshots.current_state(db)
        self.checked_at = time.time()  # when the state was last known to be current
        self._following, self._rebuilding = threading.Lock(), threading.Lock()
        self._replaced_at = math.inf

    def catch_up(self) -> None:
        with self._following:
            now = time.time()
            with self.db.read() as connection:
                self.state.advance(connection)
            self.checked_at = now

    def refresh(self) -> None:
        """Catch up, and wait for a new snapshot if one is due."""
        with self._rebuilding:
            self.catch_up()
            if self.state.outdated:
                state = snapshots.current_state(self.db)
                with self._following, self.db.read() as connection:
                    state.advance(connection)
                    self.state, self._replaced_at = state, time.monotonic()
                log.info("snapshot loaded", revision=state.position.revision, versions=state.models.versions)

    def require_current(self) -> None:
        """Catch up, and wait for a new snapshot only if this one lacks something."""
        self.catch_up()
        if self.state.behind:
            self.refresh()

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Write to the database, and have the state show it before this returns."""
        yield self.db
        try:
            self.catch_up()
            if self.state.outdated:
                with self.db.read() as connection:
                    small = changes.read_head(connection).rows_changed < SMALL_ROWS
                if small:
                    self.refresh()
        except Exception as error:  # the write is safe by now, and the follower goes on trying
            log.warning(
                "a write is not served yet", error=str(error), exc_info=not isinstance(error, LacunaError)
            )

    def settle(self) -> None:
        """Do now all that the threads of `following` would soon do."""
        self.refresh()
        self._derive()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow the database. Slow chores have their own threads, so feedback never waits for them."""
        with (
            repeating(self.catch_up, POLL_SECONDS),
            repeating(self.definitions.refresh, POLL_SECONDS),
            repeating(self._rebuild, POLL_SECONDS),
            repeating(self._derive, POLL_SECONDS),
        ):
            yield

    def _rebuild(self) -> None:
        if self.state.outdated:
            self.refresh()
        # A replaced state has cycles, and keeps its file, with any erased users, until it is collected.
        if time.monotonic() > self._replaced_at + RELEASE_SECONDS:
            self._replaced_at = math.inf
            gc.collect()

    def _derive(self) -> None:
        placed = True
        while placed:
            with self._following:  # a write that is being applied goes first, since its sender waits
                waiting = len(self.state.items.unindexed)
            self.state.index_words(waiting)
            self.state.solve_users()
            self.state.sort_standings()
            placed = self.state.place_new_texts(self.db)
