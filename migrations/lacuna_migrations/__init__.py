"""Alembic migrations. They ship in the wheel, and `lacuna migrate` runs them."""

from sqlalchemy import Connection


def migrate(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    from alembic import command  # slow to import, and seldom needed
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "lacuna_migrations:.")
    command.upgrade(config, "head")
