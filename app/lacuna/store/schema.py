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
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

SCHEMA = max(
    path.name[:4]
    for path in files("lacuna_migrations").joinpath("versions").iterdir()
    if path.name[0].isdigit()
)

metadata = MetaData()
Id = Text().with_variant(Text(collation="C"), "postgresql")  # byte order, as in SQLite


def _required(name: str, type_: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, nullable=False, **options)


# In items and feedback, NULL is a value that was never given.
items = Table(
    "items",
    metadata,
    Column("item_id", Id, primary_key=True),
    Column("title", Text),
    Column("description", Text),
    Column("tags", Text),  # a JSON array
    Column("hidden", Boolean),
    Column("attributes", Text),  # a JSON object
)

# No index by item: only deleting an item would use one, and every import would pay for it.
feedback = Table(
    "feedback",
    metadata,
    Column("user_id", Id, primary_key=True),
    Column("item_id", Id, primary_key=True),
    Column("kind", Id, primary_key=True),
    Column("rating", Double),
    Column("weight", Double),
    Column("timestamp", BigInteger),  # microseconds, UTC
    sqlite_with_rowid=False,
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
)

changes = Table(
    "changes",
    metadata,
    _required("revision", BigInteger, index=True),
    _required("at", Double),
    Column("user_id", Id),
    Column("item_id", Id),
    Column("kind", Id),
    Column("existed", Boolean),  # from here on, the feedback row as it was before
    Column("rating", Double),
    Column("weight", Double),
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
