"""The whole job, and then each fault, on real servers and under steady reads and writes."""

import os
import signal
from contextlib import contextmanager

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from lacuna.demo.books import bookshop
from lacuna.files.writing import write
from lacuna.jobs import broker
from lacuna_client.types.admin import Job
from tests import shop
from tests.operations.cluster import Cluster, events
from tests.operations.rows import files, folds, lapse, reread, stored, unfinished
from tests.operations.traffic import Traffic
from tests.servers import eventually

ROWS = 5_200  # the paper's imputer makes three folds of so many
PATIENCE = 300  # seconds; the first training compiles its kernels


@pytest.fixture(scope="module")
def cluster(postgresql, tmp_path_factory):
    with Cluster(postgresql, tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        for entity, frame in zip(("items", "feedback"), bookshop(), strict=True):
            write(path := cluster.folder / f"{entity}.csv", [frame.head(ROWS)])
            assert ended(cluster, upload(cluster, entity, path.read_bytes())).state == "succeeded"
        for api in (cluster.api, cluster.spare):
            eventually(lambda api=api: shop.ids(api.get("/users/nobody/recommendations")))
        yield cluster


@pytest.fixture(autouse=True)
def traffic(request, cluster):
    """After every test: no read failed, no acknowledged write is lost, and every job has ended."""
    traffic = Traffic()
    with traffic.to(cluster.api), traffic.to(cluster.spare, doomed="killed_api" in request.node.name):
        traffic.flows(1)
        yield traffic
        traffic.flows(2)
    traffic.assert_nothing_lost(cluster.db, cluster.api, cluster.spare)
    assert not traffic.refusals or "postgresql" in request.node.name
    assert unfinished(cluster.db) == 0


def accepted(response):
    assert response.status_code == 202, response.text
    return Job(**response.json())


def upload(cluster, entity, content):
    return accepted(cluster.api.post("/admin/import", params={"entity": entity}, content=content))


def retrain(cluster, **request):
    return accepted(cluster.api.post("/admin/retrain", json=request))


def ended(cluster, job):
    return eventually(lambda: (now := reread(cluster.db, job)).finished_at and now, PATIENCE)


def published(cluster, job):
    job = ended(cluster, job)
    assert job.state == "succeeded", job.error
    return job


def await_version(cluster, version):
    for api in (cluster.api, cluster.spare):
        eventually(
            lambda api=api: api.get("/users/reader-1/recommendations").json()["model_version"] == version
        )


@contextmanager
def publishing_held(cluster):
    """No version can be stored meanwhile. Yields a test of whether a worker has come to that point."""
    with psycopg.connect(cluster.db.settings.database_url) as connection:
        connection.execute("LOCK TABLE versions IN SHARE MODE")
        waiting = "SELECT 1 FROM pg_locks WHERE relation = 'versions'::regclass AND NOT granted"
        yield lambda: connection.execute(waiting).fetchone()


@contextmanager
def in_training(cluster):
    """A job that has read and kept its data, and cannot end before the block does."""
    with publishing_held(cluster):
        job = retrain(cluster)
        eventually(lambda: f"{job.id}/data" in files(cluster.db, job), PATIENCE)
        yield reread(cluster.db, job)


def replace_worker(cluster, name):
    os.killpg(cluster.workers[name].pid, signal.SIGKILL)
    cluster.workers[name].wait()
    cluster.start_worker(name)


def metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_the_whole_job(cluster):
    job = published(cluster, retrain(cluster))
    assert (job.attempts, job.progress) == (1, 1)
    assert job.curves
    await_version(cluster, job.result["version"])

    shop.like(cluster.api, "baker", "book-1", "book-8", "book-15")
    cooking = {item["item_id"] for item in bookshop()[0].iter_rows(named=True) if "cooking" in item["tags"]}
    address = "/users/baker/recommendations?m=5"
    eventually(lambda: cluster.spare.get(address).json()["source"] == "personal")
    assert set(shop.ids(cluster.spare.get(address))) <= cooking - {"book-1", "book-8", "book-15"}
    assert metric(cluster.spare, "lacuna_model_version", model="recommender") == job.result["version"]


def test_the_compose_files_health_checks(cluster):
    for service, home in (("api", "api"), ("worker", "worker-1"), ("scheduler", "scheduler")):
        eventually(lambda check=(service, home): cluster.is_healthy(*check))
    assert not cluster.is_healthy("worker", "migrate")


def test_a_task_delivered_twice_runs_once(cluster):
    def deliver():
        broker.client(cluster.redis.url).send_task(broker.TASK, [job.id])
        eventually(lambda: not cluster.broker.llen(broker.QUEUE))

    with in_training(cluster) as job:
        deliver()
    version = published(cluster, job).result["version"]
    deliver()
    cluster.await_idle_workers()
    assert (reread(cluster.db, job).attempts, stored(cluster.db)[0].id) == (1, version)


def test_a_training_killed_for_memory_resumes_on_its_own_data(cluster, traffic):
    with in_training(cluster) as job:
        os.kill(cluster.holder(job)[1], signal.SIGKILL)
    rows_at_most = cluster.api.get("/admin/status").json()["feedback"]
    traffic.flows()
    lapse(cluster.db, job)
    assert published(cluster, job).attempts == 2
    assert stored(cluster.db)[0].summary.rows <= rows_at_most


def test_a_gpu_worker_takes_only_trainings_and_its_death_while_publishing_leaves_no_half_version(cluster):
    cluster.start_worker("gpu", "--gpu-queue")
    cluster.await_idle_workers()
    imported = published(cluster, upload(cluster, "items", b"item_id,title\nlate-0,Meanwhile\n"))
    assert cluster.holder(imported)[0] != "gpu"
    before = stored(cluster.db)[:1]
    with publishing_held(cluster) as reached:
        job = retrain(cluster)
        eventually(reached, PATIENCE)
        assert cluster.holder(reread(cluster.db, job))[0] == "gpu"
        os.killpg(cluster.workers.pop("gpu").pid, signal.SIGKILL)
    lapse(cluster.db, job)
    eventually(lambda: cluster.broker.llen(broker.GPU_QUEUE) or reread(cluster.db, job).attempts > 1)
    cluster.broker.delete(broker.mark_of(broker.GPU_QUEUE))  # as it would expire
    job = published(cluster, job)
    since = [version.id for version in stored(cluster.db) if not before or version.id > before[0].id]
    assert (job.attempts, since) == (2, [job.result["version"]])


def test_a_stopped_worker_hands_its_job_to_another(cluster):
    with in_training(cluster) as job:
        name, _ = cluster.holder(job)
        cluster.workers[name].terminate()
        assert cluster.workers[name].wait(timeout=60) == 0
    cluster.start_worker(name)
    assert published(cluster, job).attempts == 2


def test_a_lost_fold_is_redone_without_the_others(cluster):
    def lose_a_fold():
        with cluster.db.write():  # no fold can end meanwhile
            by_state = {fold.state: fold for fold in folds(cluster.db, job)}
            if {"succeeded", "running"} <= by_state.keys():
                replace_worker(cluster, cluster.holder(by_state["running"])[0])
                return by_state["running"]
        return None

    cluster.await_idle_workers()
    job = retrain(cluster, model="imputer", preset="paper")
    lost = eventually(lose_a_fold, PATIENCE)
    lapse(cluster.db, lost)
    published(cluster, job)
    parts = folds(cluster.db, job)
    assert [fold.attempts for fold in parts] == [1 + (fold.id == lost.id) for fold in parts]
    assert len({cluster.holder(fold.model_copy(update={"attempts": 1}))[0] for fold in parts}) == 2

    pairs = {"pairs": [{"user_id": "reader-1", "item_id": f"book-{number}"} for number in range(1, 60)]}
    answer = eventually(lambda: cluster.spare.post("/impute", json=pairs).json().get("ratings"))
    assert "model" in {rating["source"] for rating in answer}


def test_redis_stopped_wiped_and_restarted(cluster):
    with in_training(cluster) as training:
        cluster.redis.stop()
    try:
        waiting = upload(cluster, "items", b"item_id,title\nlate-1,Written in the Dark\n")
        assert published(cluster, training).attempts == 1
        assert reread(cluster.db, waiting).state == "queued"
    finally:
        cluster.redis.start()
    published(cluster, waiting)
    cluster.await_idle_workers()
    cluster.broker.flushall()
    published(cluster, upload(cluster, "items", b"item_id,title\nlate-2,After the Flood\n"))


def test_postgresql_crashes_and_recovers(cluster, traffic):
    job = retrain(cluster)
    eventually(lambda: reread(cluster.db, job).attempts)
    cluster.postgresql.crash()
    try:
        for api in (cluster.api, cluster.spare):
            eventually(lambda api=api: not api.get("/readyz").raise_for_status().json()["fresh"])
            assert metric(api, "lacuna_database_up") == 0
            assert api.post("/admin/retrain").status_code == 503
        eventually(lambda: traffic.refusals)
    finally:
        cluster.postgresql.start()
    assert {refusal.headers["Retry-After"] for refusal in traffic.refusals} == {"1"}
    assert not any("127.0.0.1" in refusal.text for refusal in traffic.refusals)
    published(cluster, job)
    eventually(lambda: cluster.spare.get("/readyz").json()["fresh"])


def test_a_killed_api_process_comes_back_with_every_write(cluster, traffic):
    cluster.spare.process.kill()
    traffic.flows()
    cluster.start_spare()


def test_models_are_switched_and_rolled_back(cluster, traffic):
    while len(served := [version.id for version in stored(cluster.db) if not version.held_back]) < 2:
        published(cluster, retrain(cluster))
    newest, previous = served[:2]
    for _ in range(2):
        cluster.api.post(f"/admin/models/{newest}/activate").raise_for_status()
        await_version(cluster, newest)
        traffic.flows(2)
        assert cluster.spare.post("/admin/models/rollback").json()["id"] == previous
        await_version(cluster, previous)


def test_metrics_add_up_over_a_servers_processes(cluster):
    log = cluster.folder / "api" / "serve.log"
    started = eventually(lambda: len(found := events(log, "Application startup complete")) == 2 and found)
    for entry in started:
        os.kill(entry["pid"], signal.SIGSTOP)  # so that the other takes the connection
        try:
            httpx.get(cluster.api.base_url.join("/items/secret"), timeout=60, trust_env=False)
        finally:
            os.kill(entry["pid"], signal.SIGCONT)
    eventually(lambda: metric(cluster.api, "lacuna_request_seconds_count", status="401") == 2)
    assert len({entry["pid"] for entry in events(log, "request") if entry.get("status") == 401}) == 2
    assert metric(cluster.api, "lacuna_request_seconds_count", route="/users/{user_id}/recommendations")
    assert "visitor" not in cluster.api.get("/metrics").text
