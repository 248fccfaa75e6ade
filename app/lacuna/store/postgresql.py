"""Connections to PostgreSQL that give up on a server that has frozen, but not on one that is busy.

No deadline suits both a look-up and a migration. So a connection that hears nothing for a while asks
whether the server still answers a new one, and waits on for as long as it does.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, create_engine

from lacuna_client.errors import Invalid

SILENT_SECONDS = 2
CONNECT_SECONDS = 3
VERDICT_SECONDS = 1  # for which one probe answers for every connection

Result = TypeVar("Result")

_NO_ANSWER = "it does not answer"
_DEFAULTS = {
    "connect_timeout": CONNECT_SECONDS,
    # Keepalives notice a server that vanishes after it has received a query.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}


def engine(url: str) -> Engine:
    return create_engine(
        "postgresql+psycopg://",
        creator=_Server(url).connect,
        isolation_level="READ COMMITTED",  # whatever the server's default: a writer must see the one before
        pool_pre_ping=True,
        hide_parameters=True,
    )


class _Silent(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    give_up: Callable[[], bool]

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        return super().wait(self._watching(gen), *args, **kwargs)

    def _watching(self, steps: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes this when the socket is ready, and ten times a second while it is not."""
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENT_SECONDS:
                    if self.give_up():
                        self.close()
                        raise _Silent(_NO_ANSWER)
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as done:
            result: Result = done.value
            return result


class _Server:
    """While it is frozen, one thread at a time tries it, and the others fail at once."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url.replace("+psycopg://", "://", 1))  # libpq's own reading of it
        except psycopg.ProgrammingError:  # whose message may quote the password
            raise Invalid("LACUNA_DATABASE_URL: libpq cannot read it. Check its hosts and options.") from None
        primary = {"target_session_attrs": "read-write"} if "," in str(given.get("host")) else {}
        self._options: dict[str, Any] = {**_DEFAULTS, **primary, **given, "client_encoding": "utf8"}
        self._probing = threading.Lock()
        self._frozen, self._probed_at = False, -math.inf

    def connect(self) -> _Connection:
        if self._frozen and self._is_frozen():
            raise _Silent(_NO_ANSWER)
        try:
            return self._connect(give_up=self._is_frozen)
        except psycopg.errors.ConnectionTimeout:
            self._frozen, self._probed_at = True, time.monotonic()
            raise

    def _connect(self, give_up: Callable[[], bool]) -> _Connection:
        # Nothing is prepared: behind PgBouncer, each transaction may meet another server process.
        connection = _Connection.connect(prepare_threshold=None, **self._options)
        connection.give_up = give_up
        return connection

    def _is_frozen(self) -> bool:
        if time.monotonic() - self._probed_at < VERDICT_SECONDS or not self._probing.acquire(blocking=False):
            return self._frozen
        try:
            with self._connect(give_up=lambda: True) as probe:
                probe.execute("SELECT 1")
            self._frozen = False
        except psycopg.OperationalError as error:  # a refusal, as of too many clients, is a sign of life
            self._frozen = isinstance(error, _Silent | psycopg.errors.ConnectionTimeout)
        finally:
            self._probed_at = time.monotonic()
            self._probing.release()
        return self._frozen
