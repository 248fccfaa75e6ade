"""A store that release 0.1.0 wrote, and what that release said of it. `make.py` made both."""

import json
import lzma
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, func, make_url, select

HERE = Path(__file__).parent
RECORDED = json.loads(lzma.decompress((HERE / "answers.json.xz").read_bytes()))


def restore(settings):
    """Put it where `settings` point, still at its own schema."""
    settings.home.mkdir(parents=True, exist_ok=True)
    path = settings.home / ("released.db" if settings.database_url else "lacuna.db")
    path.write_bytes(lzma.decompress((HERE / "lacuna.db.xz").read_bytes()))
    if settings.database_url:
        _copy(f"sqlite:///{path}", make_url(settings.database_url).set(drivername="postgresql+psycopg"))
    return settings


def _copy(source_url, target_url):
    engines, tables = [create_engine(source_url), create_engine(target_url)], MetaData()
    with engines[0].connect() as source, engines[1].begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", "lacuna_migrations:.")
        command.upgrade(config, "0001")
        tables.reflect(source, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            target.execute(table.delete())
            if rows := source.execute(select(table)).mappings().all():
                target.execute(table.insert(), rows)
            if "id" in table.c:
                last = select(func.max(table.c.id)).scalar_subquery()
                target.execute(select(func.setval(f"{table.name}_id_seq", last)))
    for engine in engines:
        engine.dispose()
