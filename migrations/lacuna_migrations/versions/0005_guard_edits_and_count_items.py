"""Add the edits that an import of items must spare, and the head's count of items."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "item_edits", sa.Column("item_id", Id, primary_key=True), sa.Column("fields", sa.Text, nullable=False)
    )
    op.add_column("head", sa.Column("item_count", sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE head SET item_count = (SELECT count(*) FROM items)")
