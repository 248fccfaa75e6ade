"""Add definitions, which hold scenarios and experiments."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "definitions",
        sa.Column("kind", Id, primary_key=True),
        sa.Column("name", Id, primary_key=True),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
    )
