"""Connections to SQLite or PostgreSQL, with the same two kinds of transaction on both."""

import math
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect

from lacuna import atomic
from lacuna.settings import Settings
from lacuna.store.schema import SCHEMA, metadata
from lacuna_client.errors import Conflict, NotFound, Unavailable
from lacuna_migrations import migrate

WAIT_SECONDS = 30  # for a turn to write
PAUSE_SECONDS = 0.003  # between the transactions of a long task, in which a waiting writer takes its turn
IDLE_SECONDS = 20  # and then PostgreSQL takes the turn from a writer that froze or vanished
RECOVERY_SECONDS = 10  # after an outage, for every process to have connected again
OLDEST_SQLITE = (3, 35)  # for RETURNING
_CACHE_KIB = 16 * 2**10  # of each SQLite connection: enough for a batch of an import, or a report's sort
_WRITE_LOCK = int.from_bytes(b"lacuna")

_BEGIN_ASIDE = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": f"""
        SELECT set_config('lock_timeout', '{WAIT_SECONDS}s', true),
               set_config('idle_in_transaction_session_timeout', '{IDLE_SECONDS}s', true)
    """,
}
# Writers take turns, so revisions commit in order and a follower of the log can skip none.
_BEGIN_WRITE = _BEGIN_ASIDE | {
    "postgresql": f"{_BEGIN_ASIDE['postgresql']}, pg_advisory_xact_lock({_WRITE_LOCK})"
}
_BEGIN_READ = {"sqlite": "BEGIN", "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"}

# For failures that are the set-up's, by PostgreSQL's SQLSTATE or SQLite's name.
_ADVICE = {
    "22P05": "Move the store to a database whose encoding is UTF8.",
    "25006": "Point LACUNA_DATABASE_URL at the primary server.",
    "3F000": "Create a schema for Lacuna's role, or grant it USAGE and CREATE on one.",
    "42501": "Lacuna's role needs CREATE on its schema, and should own its tables.",
    "SQLITE_CORRUPT": "Restore lacuna.db from a backup.",
    "SQLITE_NOTADB": "Restore lacuna.db from a backup.",
}


class Outage(Unavailable):
    """The database itself is out of reach, so trying again later may succeed."""

    def __init__(self, cause: object) -> None:
        reason = str(cause).partition("\n")[0].rpartition(" failed: ")[2]  # without libpq's host and port
        super().__init__(f"The database is unavailable: {reason}")


class Database:
    """Opening one creates the schema if there is none. Only SQLite is also upgraded unasked."""

    def __init__(self, settings: Settings, *, upgrade: bool = False, create: bool = True) -> None:
        """A command that only copies the store must not `create` one: a mistyped name would copy nothing."""
        self.settings = settings
        self._failed_at = -math.inf
        if not (create or settings.database_url or settings.database_file.exists()):
            raise NotFound(f"There is no store in {settings.home}. Check LACUNA_HOME.")
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = _postgresql(settings.database_url) if settings.database_url else _sqlite(settings)
        self._turn = nullcontext if settings.database_url else _Turns(settings.home / "write.lock").take
        with FileLock(settings.home / "open.lock"):  # SQLite's switch to WAL does not wait for other openers
            found = self._schema()
        if found == SCHEMA:
            return
        if not (found or create):
            raise NotFound("The database holds no store. Check LACUNA_DATABASE_URL and LACUNA_HOME.")
        if found and found > SCHEMA:
            raise Conflict(f"The database has schema {found}, and needs a newer Lacuna.")
        if found and settings.database_url and not upgrade:
            raise Conflict(f"The database has schema {found}, not {SCHEMA}. Run `lacuna migrate`.")
        with self.write() as connection:
            if not found:
                _check_fit(connection)
            migrate(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees the database at one instant."""
        with self._transaction(_BEGIN_READ) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """The only writing transaction, until it ends. Keep it short."""
        with self._turn(), self._transaction(_BEGIN_WRITE) as connection:
            yield connection

    @contextmanager
    def write_aside(self) -> Iterator[Connection]:
        """A write that the change log knows nothing of. On PostgreSQL it waits for no other writer."""
        with self._turn(), self._transaction(_BEGIN_ASIDE) as connection:
            yield connection

    @property
    def recovering(self) -> bool:
        """Whether this process has only just failed to reach the database."""
        return time.monotonic() - self._failed_at < RECOVERY_SECONDS

    def back_up(self, path: Path) -> None:
        """Copy the SQLite store as of one instant, while it is in use."""
        if self.settings.database_url:
            raise Conflict("This store is in PostgreSQL. Back it up with pg_dump.")
        if path.exists():
            raise Conflict(f"{path} exists, and a backup replaces no file.")
        with (
            atomic.replacing(path, private=True) as draft,
            self.read() as connection,
            closing(sqlite3.connect(draft)) as copy,
        ):
            connection.connection.backup(copy)

    def empty_log(self) -> None:
        """Empty SQLite's write-ahead log, which holds old pages, unless a long read needs it just now."""
        if self.settings.database_url:
            return
        with self._turn(), closing(sqlite3.connect(self.settings.database_file, timeout=0.2)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, begin: dict[str, str]) -> Iterator[Connection]:
        dialect = self.engine.dialect
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(begin[dialect.name])
                yield connection
        except (exc.OperationalError, exc.TimeoutError, dialect.loaded_dbapi.OperationalError) as error:
            raise self._outage(getattr(error, "orig", error)) from error
        except exc.DBAPIError as error:
            if error.connection_invalidated:
                raise self._outage(error.orig) from error
            code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", "")
            if advice := _ADVICE.get(code):
                raise Conflict(f"The database says: {str(error.orig).splitlines()[0]}. {advice}") from error
            raise

    def _outage(self, cause: object) -> Outage:
        self._failed_at = time.monotonic()
        return Outage(cause)

    def _schema(self) -> str | None:
        with self.read() as connection:
            tables = set(inspect(connection).get_table_names())
            if tables >= {"alembic_version", "head", "job_files"}:
                return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        if taken := tables & {"alembic_version", *metadata.tables}:
            raise Conflict(
                f"The database has another program's table {min(taken)!r}. Give Lacuna its own database, "
                "or a schema: add ?options=-csearch_path%3DSCHEMA to LACUNA_DATABASE_URL."
            )
        return None


def _check_fit(connection: Connection) -> None:
    """A new store must be able to hold any text. SQL_ASCII keeps the bytes that it is given."""
    if connection.dialect.name == "postgresql":
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Conflict(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")


class _Turns:
    """A queue for SQLite's writers, whose own way of waiting is to sleep for up to 100 ms at a time.

    It also keeps a commit from racing another's checkpoint, which can corrupt SQLite before 3.51.3.
    """

    def __init__(self, path: Path) -> None:
        self._threads = threading.Lock()  # so that only one thread of a process polls
        self._processes = FileLock(path, poll_interval=0.001)

    @contextmanager
    def take(self) -> Iterator[None]:
        deadline, busy = time.monotonic() + WAIT_SECONDS, f"others have been writing for {WAIT_SECONDS} s"
        if not self._threads.acquire(timeout=WAIT_SECONDS):
            raise Outage(busy)
        with ExitStack() as held:
            held.callback(self._threads.release)
            try:
                held.enter_context(self._processes.acquire(timeout=max(deadline - time.monotonic(), 0)))
            except Timeout as error:
                raise Outage(busy) from error
            yield


def _postgresql(url: str) -> Engine:
    from lacuna.store import postgresql  # the embedded store does without its driver

    return postgresql.engine(url)


def _sqlite(settings: Settings) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise Conflict(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Lacuna needs 3.35 or later. "
            "Use a newer Python, or set LACUNA_DATABASE_URL."
        )
    engine = create_engine(
        URL.create("sqlite", database=str(settings.database_file)),
        max_overflow=-1,
        hide_parameters=True,
        connect_args={"timeout": WAIT_SECONDS, "isolation_level": None},  # we say BEGIN ourselves
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            f"PRAGMA journal_size_limit = {64 * 2**20}; PRAGMA cache_size = -{_CACHE_KIB};"
            "PRAGMA secure_delete = ON;"  # or an erased user stays in the file's free space
        )

    return engine
