"""Create the store."""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]


def optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name, type_ in types.items()]


def upgrade() -> None:
    op.create_table(
        "items",
        *required(item_id=Id),
        *optional(title=sa.Text, description=sa.Text, tags=sa.Text, hidden=sa.Boolean, attributes=sa.Text),
        sa.PrimaryKeyConstraint("item_id"),
    )
    op.create_table(
        "feedback",
        *required(user_id=Id, item_id=Id, kind=Id),
        *optional(rating=sa.Double, weight=sa.Double, timestamp=sa.BigInteger),
        sa.PrimaryKeyConstraint("user_id", "item_id", "kind"),
        sqlite_with_rowid=False,
    )
    head = op.create_table(
        "head",
        *required(revision=sa.BigInteger, at=sa.Double, rows_changed=sa.BigInteger),
        *optional(recommender=sa.Integer, imputer=sa.Integer),
    )
    changes = op.create_table(
        "changes",
        *required(revision=sa.BigInteger, at=sa.Double),
        *optional(user_id=Id, item_id=Id, kind=Id, existed=sa.Boolean, rating=sa.Double, weight=sa.Double),
        sa.Index("ix_changes_revision", "revision"),
    )
    op.create_table(
        "blobs",
        *required(name=Id, position=sa.Integer, at=sa.Double, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("name", "position"),
    )
    op.create_table(
        "versions",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(model=sa.Text, preset=sa.Text, created_at=sa.Double, rows_changed=sa.BigInteger),
        *required(blob=Id, size=sa.BigInteger, summary=sa.JSON),
        *optional(held_back=sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("parent_id", sa.Integer, sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
        *required(kind=sa.Text, params=sa.JSON, state=sa.Text, attempts=sa.Integer, failures=sa.Integer),
        *required(stage=sa.Text, progress=sa.Double, curves=sa.JSON, created_at=sa.Double),
        *optional(result=sa.JSON, error=sa.Text),
        *optional(lease_until=sa.Double, started_at=sa.Double, finished_at=sa.Double),
        sa.Index("ix_jobs_state", "state"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "job_files",
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("name", Id, primary_key=True),
        *required(blob=Id),
    )
    origin = {"revision": 0, "at": time.time()}
    op.bulk_insert(head, [origin | {"rows_changed": 0}])
    op.bulk_insert(changes, [origin])
