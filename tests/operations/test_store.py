import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from lacuna.settings import Settings
from lacuna.store import changes, database, datasets, schema
from lacuna.store.database import Database, Outage
from lacuna.store.ratings import load_ratings
from lacuna_client.errors import Conflict
from tests import shop
from tests.operations.rows import count, submit
from tests.servers import program

only_postgresql = pytest.mark.parametrize("settings", ["postgresql"], indirect=True)


def test_the_migrations_make_the_schema_that_the_code_expects(db):
    with db.read() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.SCHEMA


def test_processes_that_start_together_migrate_once(settings):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: shop.lacuna(settings, "migrate"), range(2)))
    with Database(settings).read() as connection:
        assert changes.read_head(connection).position.revision == 0


def test_a_newer_schema_is_refused(db):
    with db.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="needs a newer Lacuna"):
        Database(db.settings)


def test_revisions_commit_in_order_whatever_the_servers_isolation(settings, postgresql):
    if settings.database_url:
        settings.database_url = postgresql.new_database()
        with Database(settings).write() as connection:
            name = connection.scalar(text("SELECT current_database()"))
            setting = "default_transaction_isolation = 'repeatable read'"
            connection.execute(text(f"ALTER DATABASE {name} SET {setting}"))

    def revise(process):
        with changes.revise(process) as revision:
            revision.rows_changed += 1
            order.append(revision.position.revision)

    order, processes = [], [Database(settings) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(revise, processes * 20))
    assert order == list(range(1, 61))


@only_postgresql
def test_a_frozen_writer_does_not_block_the_rest_for_ever(db, monkeypatch):
    begin = database._BEGIN_WRITE["postgresql"].replace(f"'{database.IDLE_SECONDS}s'", "'200ms'")
    monkeypatch.setitem(database._BEGIN_WRITE, "postgresql", begin)
    with pytest.raises(Outage), db.write():
        other = threading.Thread(target=submit, args=[db])
        other.start()
        other.join(timeout=10)
    assert submit(db).id == 2


@only_postgresql
def test_a_writer_does_not_wait_for_its_turn_for_ever(db, monkeypatch):
    begin = database._BEGIN_WRITE["postgresql"].replace(f"'{database.WAIT_SECONDS}s'", "'50ms'")
    monkeypatch.setitem(database._BEGIN_WRITE, "postgresql", begin)
    with db.write(), pytest.raises(Outage, match="lock timeout"):
        submit(db)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_nor_does_a_writer_to_sqlite_behind_a_thread_or_a_process(db, monkeypatch):
    other = Database(db.settings)
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    with ThreadPoolExecutor(4) as pool, db.write():
        for write in [pool.submit(submit, process) for process in (db, db, other, other)]:
            assert isinstance(write.exception(timeout=20), Outage)
    assert [submit(process).id for process in (db, other)] == [1, 2]


def everything(db):
    with db.read() as connection:
        return {table: connection.execute(select(table)).all() for table in schema.metadata.sorted_tables}


def assert_restored(original, restored):
    before, after = shop.client_of(original), shop.client_of(restored)
    unique = dict.fromkeys(["next_cursor", "recommendation_id"])
    for address in ("/users/newcomer/recommendations", "/admin/models", "/admin/jobs", "/users/reader-1"):
        assert after.get(address).raise_for_status().json() | unique == before.get(address).json() | unique
    assert after.get("/users/newcomer/recommendations").json()["source"] == "personal"
    shop.like(after, "newcomer", "book-2")
    assert submit(Database(restored)).id == submit(Database(original)).id


def test_the_embedded_store_is_backed_up_in_use_and_restored(trained, bookshop, tmp_path):
    shop.like(bookshop, "newcomer", "book-1")  # as yet only in the write-ahead log
    shop.lacuna(trained, "backup", backup := tmp_path / "backup.db")
    assert "replaces no file" in shop.lacuna(trained, "backup", backup, check=False).stderr
    (home := tmp_path / "restored").mkdir()
    shutil.copy(backup, home / "lacuna.db")
    assert_restored(trained, Settings(home=home, encoder="none", **shop.KEYS))


def test_postgresql_is_dumped_and_restored(trained, postgresql, tmp_path):
    db = Database(trained.model_copy(update={"database_url": postgresql.new_database(), "home": tmp_path}))
    with db.write() as connection:
        for table, rows in everything(Database(trained)).items():
            connection.execute(table.delete())
            if rows:
                connection.execute(table.insert(), [row._asdict() for row in rows])
        connection.execute(text("SELECT setval('jobs_id_seq', 100)"))
    shop.like(shop.client_of(db.settings), "newcomer", "book-1")

    dump, url = tmp_path / "lacuna.dump", postgresql.new_database()
    subprocess.run(
        [program("pg_dump"), "--format=custom", "--file", dump, db.settings.database_url], check=True
    )
    subprocess.run([program("pg_restore"), "--single-transaction", "--dbname", url, dump], check=True)
    restored = db.settings.model_copy(update={"database_url": url, "home": tmp_path / "new"})
    assert_restored(db.settings, restored)

    over = [program("pg_restore"), "--single-transaction", "--clean", "--if-exists", "--dbname", url]
    subprocess.run(over, input=dump.read_bytes(), check=True)  # as under Compose
    assert count(Database(restored), schema.events) == count(db, schema.events)
    with pytest.raises(Conflict, match="pg_dump"):
        db.back_up(tmp_path / "backup.db")


def test_feedback_is_read_alike_in_batches_of_any_size(db, monkeypatch):
    shop.stock(db)
    whole = load_ratings(db)
    monkeypatch.setattr(datasets, "BATCH_ROWS", datasets.FETCH_ROWS)
    cut = load_ratings(db)
    assert whole.values.nnz == count(db, schema.events)
    assert list(cut.users) == list(whole.users)
    assert (cut.values != whole.values).nnz == 0
