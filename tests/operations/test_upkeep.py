from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from lacuna.jobs import scheduler
from lacuna.store import blobs, changes, jobs, schema, upserts, versions
from tests import shop
from tests.operations.rows import age, count, ready, reread, submit


def write(db, *users):
    rows = [(user, "book", "like", None, None, None) for user in users]
    upserts.upsert_feedback(db, pl.DataFrame(rows, upserts.FEEDBACK_SCHEMA, orient="row"))


def add_version(db):
    with db.write() as connection:
        columns = {
            "preset": "paper",
            "blob": "none",
            "size": 0,
            "summary": {"users": 0, "items": 0, "rows": 0},
        }
        seen = changes.read_head(connection).rows_changed
        versions.publish(connection, "recommender", held_back=None, keep=5, rows_changed=seen, **columns)


def scheduled(db):
    scheduler.schedule(db)
    with db.read() as connection:
        return [jobs.get(connection, job_id) for job_id in jobs.ready(connection)]


@pytest.fixture
def served(db):
    add_version(db)
    return db


def test_many_schedulers_start_one_retraining_after_enough_rows(served):
    served.settings.retrain_after_rows = 3
    write(served, "a", "b")
    assert not scheduled(served)
    write(served, "c")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(scheduler.schedule, [served] * 8))
    (job,) = scheduled(served)
    assert (job.kind, job.params) == ("recommender", {"preset": "paper"})
    jobs.claim(served, job.id)
    scheduler.schedule(served)
    assert count(served, schema.jobs) == 1


def test_a_timed_retraining_is_skipped_while_nothing_has_changed(served):
    served.settings.retrain_every_hours = 6
    age(served, schema.versions.c.created_at, hours=7)
    assert not scheduled(served)
    write(served, "a")
    assert scheduled(served)


def test_a_cancelled_retraining_is_left_alone_for_an_hour(served):
    served.settings.retrain_after_rows = 1
    write(served, "a")
    jobs.cancel(served, scheduled(served)[0].id)
    assert not scheduled(served)
    age(served, schema.jobs.c.finished_at, hours=1.1)
    assert scheduled(served)


def test_the_schedule_does_not_undo_a_rollback(served):
    served.settings.retrain_after_rows = 1
    write(served, "a")
    add_version(served)
    with served.write() as connection:
        connection.execute(schema.head.update().values(recommender=1))
    assert not scheduled(served)


def test_pruning_drops_old_jobs_and_orphaned_files_only(db, tmp_path):
    (file := tmp_path / "file").write_text("content")
    old, waiting = submit(db), submit(db)
    blobs.put(db, file)
    for job in (old, waiting):
        blob = blobs.put(db, file)
        with db.write() as connection:
            jobs.attach(connection, job.id, jobs.OUTPUT, blob)
    jobs.cancel(db, old.id)
    scheduler.prune(db)
    assert (reread(db, old).state, count(db, schema.blobs)) == ("cancelled", 3)

    age(db, schema.jobs.c.finished_at, hours=8 * 24)
    age(db, schema.blobs.c.at, hours=2)
    scheduler.prune(db)
    assert (count(db, schema.jobs), count(db, schema.blobs), ready(db)) == (1, 1, [waiting.id])
    assert blobs.read(db, jobs.output(db, waiting.id)) == b"content"


def test_a_large_file_is_dropped_a_little_at_a_time(db, tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 2)
    (file := tmp_path / "file").write_text("0123456789")
    dropped, kept = blobs.put(db, file), blobs.put(db, file)
    with db.write() as connection:
        blobs.drop(connection, [dropped])
    assert count(db, schema.blobs) == 10 - blobs.DROPPED_AT_ONCE
    scheduler.prune(db)
    assert (count(db, schema.blobs), blobs.read(db, kept)) == (5, b"0123456789")


def test_pruning_the_log_loses_no_feedback_and_revives_no_user(db):
    client = shop.client_of(db.settings)
    shop.like(client, "kept", "a")
    shop.like(client, "erased", "a", "b")
    client.delete("/users/erased").raise_for_status()
    shop.like(client, "other", "c")
    age(db, schema.changes.c.at, hours=2)
    scheduler.prune(db)
    assert count(db, schema.changes) == 1

    restarted = shop.client_of(db.settings)
    assert sorted(shop.ids(restarted.get("/users/kept/recommendations"))) == ["b", "c"]
    assert sorted(shop.ids(restarted.get("/users/erased/recommendations"))) == ["a", "b", "c"]
