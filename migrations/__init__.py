"""Alembic migrations. They ship in the wheel, and `lacuna migrate` runs them."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def migrate(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:.")
    command.upgrade(config, "head")
