import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import numpy as np
import pytest
import redis
from sqlalchemy import text

from lacuna.engine import Engine, admin
from lacuna.jobs import broker, dispatch
from lacuna.models.artifact import Artifact
from lacuna.store import blobs, database, jobs, schema
from lacuna.store.database import Database, Outage
from lacuna_client.errors import Conflict, Invalid
from tests import shop
from tests.operations.rows import count, folds, lapse, ready, reread, submit
from tests.servers import Redis, eventually

CHECKPOINT = Artifact({"epoch": 7}, {"weights": np.arange(3.0)})

only_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def test_one_of_many_deliveries_claims_the_job(db):
    job = submit(db)
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: jobs.claim(db, job.id), range(8)))
    assert [claim.attempts for claim in claims if claim] == [1]


def test_a_worker_that_lost_its_lease_can_write_nothing(db, perform):
    def overtaken(attempt):
        lapse(db, attempt.job)
        eventually(lambda: lapse(db, attempt.job) or jobs.claim(db, attempt.job.id))
        attempt.succeed({"by": "the first"})

    job = perform(db, overtaken)
    assert (job.state, job.attempts, job.result) == ("running", 2, None)


def test_the_heartbeat_keeps_the_lease_and_shows_progress(settings, perform):
    db = Database(settings.model_copy(update={"lease_seconds": 1}))

    def slow(attempt):
        for loss in (3, float("nan"), 2):
            attempt.report("epochs", 0.5, loss=loss)
        time.sleep(1.1)
        eventually(lambda: not ready(db), seconds=10)
        attempt.succeed(reread(db, attempt.job).model_dump(include={"stage", "progress", "curves"}))

    assert perform(db, slow).result == {"stage": "epochs", "progress": 0.5, "curves": {"loss": [3, 2]}}


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_after_an_outage_a_worker_has_time_to_renew_its_lease(db, monkeypatch):
    lapse(db, jobs.claim(db, submit(db).id))
    submit(db, "recommender")
    with pytest.raises(Outage), db.read() as connection:
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
    with Redis() as server, redis.Redis.from_url(server.url) as queue:
        db.settings.redis_url = server.url
        for seconds, sent in ((600, 1), (0, 2)):  # the new job alone, and then the lapsed one too
            monkeypatch.setattr(database, "RECOVERY_SECONDS", seconds)
            queue.flushall()
            dispatch.send_ready(db)
            assert queue.llen(broker.QUEUE) == sent


def test_a_job_that_keeps_losing_its_worker_fails(db):
    job = submit(db)
    for _ in range(jobs.MOST_FAILURES):
        assert jobs.claim(db, job.id)
        lapse(db, job)
    assert jobs.claim(db, job.id) is None
    assert reread(db, job).state == "failed"
    assert "lost 3 times" in reread(db, job).error


def test_the_next_attempt_resumes_from_the_checkpoint(db, perform):
    def cut_off(attempt):
        attempt.save("epoch", CHECKPOINT)
        raise Outage("it is restarting")

    job = perform(db, cut_off)
    job = perform(db, lambda attempt: attempt.succeed(attempt.load("epoch").manifest), job)
    assert (job.attempts, job.result) == (2, {"epoch": 7})
    assert count(db, schema.blobs) == 0


def test_a_stopped_worker_hands_its_job_back_any_number_of_times(db, perform):
    job = submit(db)
    for _ in range(jobs.MOST_FAILURES + 1):
        with pytest.raises(SystemExit):
            perform(db, lambda attempt: sys.exit(), job)
        assert ready(db) == [job.id]
    assert perform(db, lambda attempt: attempt.succeed(), job).state == "succeeded"


def test_cancelling_stops_the_work(db, perform):
    def endless(attempt):
        attempt.save("epoch", CHECKPOINT)
        jobs.cancel(db, attempt.job.id)
        try:
            eventually(lambda: attempt.report("epochs", 0.1), seconds=20)
        except jobs.Superseded:
            noticed.append(True)

    noticed = []
    job = perform(db, endless)
    assert (noticed, job.state, count(db, schema.blobs)) == ([True], "cancelled", 0)
    with pytest.raises(Conflict, match="already ended"):
        jobs.cancel(db, job.id)


def test_trainings_join_the_one_that_waits_and_run_one_at_a_time(db):
    first = submit(db, "recommender", preset="default")
    assert submit(db, "recommender", preset="default").id == first.id
    jobs.claim(db, first.id)
    second = submit(db, "recommender", preset="default")  # the first has read its data already
    paper, imputer = submit(db, "recommender", preset="paper"), submit(db, "imputer", preset="default")
    assert ready(db) == [imputer.id]
    jobs.cancel(db, first.id)
    assert jobs.claim(db, second.id)
    assert not jobs.claim(db, paper.id)


def test_imports_run_in_the_order_of_their_upload(db):
    first, second, third = (submit(db, "import") for _ in range(3))
    table = submit(db, "table")
    assert ready(db) == [first.id, table.id]
    jobs.claim(db, first.id)
    assert not jobs.claim(db, second.id)
    lapse(db, first)
    assert ready(db) == [first.id, table.id]
    jobs.cancel(db, first.id)
    assert not jobs.claim(db, third.id)
    assert jobs.claim(db, second.id)


@pytest.mark.parametrize("end", ["failed", "cancelled"])
def test_a_fold_that_ends_badly_ends_its_ensemble(db, end):
    ensemble = jobs.claim(db, submit(db, "imputer").id)
    parts = [submit(db, "fold", ensemble, index=index) for index in range(3)]
    with db.write() as connection:
        jobs.release(connection, ensemble.id)
        jobs.finish(connection, parts[0].id, "succeeded")
        assert jobs.ready(connection) == [parts[1].id, parts[2].id]
        jobs.finish(connection, parts[1].id, end, error="why")
    assert [fold.state for fold in folds(db, ensemble)] == ["succeeded", end, "cancelled"]
    assert (reread(db, ensemble).state, reread(db, ensemble).error) == (end, "why")


def failure_of(db, perform, error):
    def failing(attempt):
        raise error

    job = perform(db, failing)
    assert (job.state, job.attempts) == ("failed", 1)
    return job.error


def test_an_error_fails_the_job_at_once_and_says_why(db, perform):
    assert failure_of(db, perform, Invalid("Line 3 is wrong.")) == "Line 3 is wrong."
    assert failure_of(db, perform, MemoryError()) == "The worker ran out of memory."
    assert failure_of(db, perform, KeyError("x")) == "KeyError: 'x'"


@only_sqlite
def test_rejects_are_sent_a_chunk_at_a_time(db, tmp_path, monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 2**16)
    (path := tmp_path / "rejects.csv").write_bytes(b"a,bad,row\n" * 2**20)
    blob = blobs.put(db, path)
    with db.write() as connection:
        jobs.attach(connection, jobs.submit(connection, "import", {}).id, jobs.OUTPUT, blob)
    sent = sha256()
    tracemalloc.start()
    for chunk in admin.stream_rejects(Engine(db), 1):
        sent.update(chunk)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sent.digest() == sha256(path.read_bytes()).digest() and peak < path.stat().st_size / 4


@only_sqlite
def test_a_full_gpu_fails_the_job_clearly(db, perform):
    import torch

    for error in (
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ):
        assert failure_of(db, perform, error).startswith("The GPU ran out of memory")


@only_sqlite
def test_a_really_full_gpu_fails_the_job_clearly(db, perform):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    assert "GPU ran out of memory" in perform(db, lambda _: torch.empty(2**40, device="cuda")).error


def test_an_encoder_that_cannot_load_is_not_taken_for_an_outage(settings, tmp_path):
    db = Database(settings.model_copy(update={"encoder": str(tmp_path)}))
    shop.stock(db)
    job = shop.train(db)
    assert (job.state, job.attempts) == ("failed", 1)
    assert "LACUNA_ENCODER" in job.error


def test_the_broker_is_ours_and_its_certificate_is_checked(monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "redis://127.0.0.1:1/9")
    connection = broker.client("rediss://127.0.0.1:2/0").connection_for_write()  # it does not connect
    assert (connection.port, connection.ssl["ssl_cert_reqs"]) == (2, "required")
