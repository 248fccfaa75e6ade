"""The schema. A change here needs a migration."""

from importlib.resources import files
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    text,
)

SCHEMA = max(
    path.name[:4]
    for path in files("lacuna_migrations").joinpath("versions").iterdir()
    if path.name[0].isdigit()
)

UNDATED = -(2**62)  # before every date
UNDER_WAY = ("waiting", "unfinished")  # of an import's states

metadata = MetaData()
Id = Text().with_variant(Text(collation="C"), "postgresql")  # byte order, as in SQLite


def _required(name: str, type_: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, nullable=False, **options)


def _partial_index(table: str, column: str, condition: str, unique: bool = False) -> Index:
    where = text(condition)
    return Index(f"ix_{table}_{column}", column, unique=unique, sqlite_where=where, postgresql_where=where)


def _event_columns() -> list[Column[Any]]:
    """A key cannot be NULL, so a guest's user_id and an absent order_id or event_id are empty."""
    return [
        _required("user_id", Id),
        _required("item_id", Id),
        _required("timestamp", BigInteger),  # microseconds, UTC, or UNDATED
        _required("kind", Id),
        _required("order_id", Id, server_default=""),
        _required("event_id", Id, server_default=""),
        *(Column(name, Double) for name in ("rating", "weight", "quantity", "value")),
        Column("recommendation_id", Id),
        _required("arrival", BigInteger),  # unique, and rises with the order of commits
        Column("import_id", Integer),
    ]


# In items and events, NULL is a value that was never given.
items = Table(
    "items",
    metadata,
    Column("item_id", Id, primary_key=True),
    Column("title", Text),
    Column("description", Text),
    Column("tags", Text),  # a JSON array
    Column("hidden", Boolean),
    Column("attributes", Text),  # a JSON object
    Column("first_seen", Double),
)

# Such an id takes no events until `items` has it again, and what models learned of it before is void.
deleted_items = Table(
    "deleted_items",
    metadata,
    Column("item_id", Id, primary_key=True),
    _required("revision", BigInteger),
    _required("rows_changed", BigInteger),  # the head's, before the deletion
)

# No index by item, time or import: every write would pay for it, and only rare chores would use it.
events = Table(
    "events",
    metadata,
    *_event_columns(),
    PrimaryKeyConstraint("user_id", "item_id", "timestamp", "kind", "order_id", "event_id"),
    _partial_index("events", "event_id", "event_id <> ''", unique=True),
    _partial_index("events", "recommendation_id", "recommendation_id IS NOT NULL"),
    sqlite_with_rowid=False,
)

# What imports have overwritten, for an undo to put back.
replaced_events = Table(
    "replaced_events",
    metadata,
    *_event_columns(),
    Column("successor", BigInteger, primary_key=True, autoincrement=False),  # the arrival that took its place
    Index("ix_replaced_events_user_id", "user_id"),
)

merged_users = Table(
    "merged_users",
    metadata,
    Column("visitor_id", Id, primary_key=True),
    _required("user_id", Id, index=True),
)

imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("entity", Text),
    _required("name", Text),
    _required("state", Text, index=True),
    _required("started_at", Double),
    _required("arrival", BigInteger),  # the head's, when the import was asked for
    Column("job_id", Integer),
    Column("fingerprint", Text),  # of the rows, by which the same file is known again
    _required("rows", BigInteger, default=0),
    _required("batches", Integer, default=0),  # stored so far
    _required("changed", BigInteger, default=0),
    sqlite_autoincrement=True,
)

# What was erased while an import was under way, which that import must not bring back. NULL is any.
erasures = Table(
    "erasures",
    metadata,
    _required("import_id", Integer, index=True),
    Column("user_mark", BigInteger),  # a hash of the id
    Column("item_id", Id),
    Column("kind", Id),
)

# What was written to items while an import of items was under way, which that import must not overwrite.
item_edits = Table(
    "item_edits",
    metadata,
    Column("item_id", Id, primary_key=True),
    _required("fields", Text),  # a JSON object: for each, the last import that it outranks
)

# One row, which tells a process at a glance whether anything has happened.
head = Table(
    "head",
    metadata,
    _required("revision", BigInteger),
    _required("at", Double),
    _required("rows_changed", BigInteger),
    Column("recommender", Integer),  # the active versions
    Column("imputer", Integer),
    _required("arrival", BigInteger, server_default="0"),  # the latest event's
    _required("events", BigInteger, server_default="0"),
    _required("users", BigInteger, server_default="0"),
    _required("oldest", BigInteger, server_default="0"),  # only events that are now expiring are older
    _required("item_count", BigInteger, server_default="0"),
)

changes = Table(
    "changes",
    metadata,
    _required("revision", BigInteger, index=True),
    _required("at", Double),
    Column("user_id", Id),
    Column("item_id", Id),
    Column("timestamp", BigInteger),
)

definitions = Table(
    "definitions",
    metadata,
    Column("kind", Id, primary_key=True),
    Column("name", Id, primary_key=True),
    _required("stamp", BigInteger),  # random, so that their sum changes with any write
    _required("body", JSON),
)

list_counts = Table(
    "list_counts",
    metadata,
    Column("start", Id, primary_key=True),  # of the lists' ids: their day and their arm
    Column("scenario", Id),
    Column("experiment", Id),
    Column("seed", BigInteger),
    Column("variant", Id),
    _required("lists", BigInteger),
)

# Who has been shown a variant. An erased user's row stays for a while with no arm, to keep out the late
# counts of other processes.
exposures = Table(
    "exposures",
    metadata,
    Column("seed", BigInteger, primary_key=True, autoincrement=False),
    Column("user_id", Id, primary_key=True),
    Column("arm", Id),
    _required("at", Double),
    _partial_index("exposures", "at", "arm IS NULL"),
    sqlite_with_rowid=False,
)

trials = Table(
    "trials",
    metadata,
    Column("item_id", Id, primary_key=True),
    _required("shown", BigInteger),  # in places that `explore` gave it
    _required("likes_before", Double),
    _required("at", Double),  # of the first showing
)

blobs = Table(
    "blobs",
    metadata,
    Column("name", Id, primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("at", Double),
    _required("data", LargeBinary),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("model", Text),
    _required("preset", Text),
    _required("created_at", Double),
    _required("rows_changed", BigInteger),  # the head's, when the training data was read
    _required("blob", Id),
    _required("size", BigInteger),
    _required("summary", JSON),
    Column("held_back", Text),  # why it was not activated, or was rolled back
    sqlite_autoincrement=True,
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("parent_id", Integer, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    _required("kind", Text),
    _required("params", JSON),
    _required("state", Text, index=True),
    _required("attempts", Integer, default=0),
    _required("failures", Integer, default=0),
    Column("lease_until", Double),
    _required("stage", Text, default=""),
    _required("progress", Double, default=0.0),
    _required("curves", JSON, default=dict),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    sqlite_autoincrement=True,
)

job_files = Table(
    "job_files",
    metadata,
    Column("job_id", Integer, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Id, primary_key=True),
    _required("blob", Id),
)
