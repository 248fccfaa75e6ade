"""Add the counts of lists, of experiments' users, and of explored items."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "list_counts",
        sa.Column("start", Id, primary_key=True),
        sa.Column("scenario", Id),
        sa.Column("experiment", Id),
        sa.Column("seed", sa.BigInteger),
        sa.Column("variant", Id),
        sa.Column("lists", sa.BigInteger, nullable=False),
    )
    erased = sa.text("arm IS NULL")
    op.create_table(
        "exposures",
        sa.Column("seed", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("user_id", Id, primary_key=True),
        sa.Column("arm", Id),
        sa.Column("at", sa.Double, nullable=False),
        sa.Index("ix_exposures_at", "at", sqlite_where=erased, postgresql_where=erased),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "trials",
        sa.Column("item_id", Id, primary_key=True),
        sa.Column("shown", sa.BigInteger, nullable=False),
        sa.Column("likes_before", sa.Double, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
