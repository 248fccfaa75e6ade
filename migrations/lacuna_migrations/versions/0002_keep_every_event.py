"""Keep every event. Each feedback row becomes one."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
UNDATED = -(2**62)

# The rows' order of arrival was not kept. A row that takes something back most likely came last.
TAKES_BACK = """
    kind LIKE '%dislike%' OR kind LIKE '%down%' OR kind LIKE '%return%' OR kind LIKE '%refund%'
    OR kind LIKE '%remove%' OR kind LIKE '%cancel%'
"""


def required(default: str | None = None, **types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False, server_default=default) for name, type_ in types.items()]


def optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name, type_ in types.items()]


def event_columns() -> list[sa.Column[Any]]:
    return [
        *required(user_id=Id, item_id=Id, timestamp=sa.BigInteger, kind=Id),
        *required("", order_id=Id, event_id=Id),
        *optional(rating=sa.Double, weight=sa.Double, quantity=sa.Double, value=sa.Double),
        *optional(recommendation_id=Id),
        *required(arrival=sa.BigInteger),
        *optional(import_id=sa.Integer),
    ]


def partial_index(column: str, condition: str, unique: bool = False) -> sa.Index:
    where = sa.text(f"{column} {condition}")
    return sa.Index(f"ix_events_{column}", column, unique=unique, sqlite_where=where, postgresql_where=where)


def upgrade() -> None:
    create_tables()
    op.add_column("items", sa.Column("first_seen", sa.Double))
    for column in required("0", **dict.fromkeys(["arrival", "events", "users", "oldest"], sa.BigInteger)):
        op.add_column("head", column)
    op.execute(
        """
        UPDATE head SET
            events = (SELECT count(*) FROM feedback),
            users = (SELECT count(*) FROM (SELECT DISTINCT user_id FROM feedback) AS users),
            oldest = (SELECT coalesce(min(timestamp), 0) FROM feedback)
        """
    )
    op.execute("UPDATE head SET arrival = 2 * events")
    op.execute(
        f"""
        INSERT INTO events (user_id, item_id, timestamp, kind, rating, weight, arrival)
        SELECT user_id, item_id, coalesce(timestamp, {UNDATED}), kind, rating, weight,
               row_number() OVER (ORDER BY user_id, item_id, kind)
               + CASE WHEN {TAKES_BACK} THEN (SELECT events FROM head) ELSE 0 END
        FROM feedback
        """
    )
    op.drop_table("feedback")

    op.drop_table("changes")
    op.create_table(
        "changes",
        *required(revision=sa.BigInteger, at=sa.Double),
        *optional(user_id=Id, item_id=Id, timestamp=sa.BigInteger),
        sa.Index("ix_changes_revision", "revision"),
    )
    op.execute("INSERT INTO changes (revision, at) SELECT revision, at FROM head")


def create_tables() -> None:
    op.create_table(
        "events",
        *event_columns(),
        sa.PrimaryKeyConstraint("user_id", "item_id", "timestamp", "kind", "order_id", "event_id"),
        partial_index("event_id", "<> ''", unique=True),
        partial_index("recommendation_id", "IS NOT NULL"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "replaced_events",
        *event_columns(),
        sa.Column("successor", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Index("ix_replaced_events_user_id", "user_id"),
    )
    op.create_table(
        "deleted_items",
        *required(item_id=Id, revision=sa.BigInteger, rows_changed=sa.BigInteger),
        sa.PrimaryKeyConstraint("item_id"),
    )
    op.create_table(
        "merged_users",
        *required(visitor_id=Id, user_id=Id),
        sa.PrimaryKeyConstraint("visitor_id"),
        sa.Index("ix_merged_users_user_id", "user_id"),
    )
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(entity=sa.Text, name=sa.Text, state=sa.Text, started_at=sa.Double, arrival=sa.BigInteger),
        *optional(job_id=sa.Integer, fingerprint=sa.Text),
        *required(rows=sa.BigInteger, batches=sa.Integer, changed=sa.BigInteger),
        sa.Index("ix_imports_state", "state"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "erasures",
        *required(import_id=sa.Integer),
        *optional(user_mark=sa.BigInteger, item_id=Id, kind=Id),
        sa.Index("ix_erasures_import_id", "import_id"),
    )
