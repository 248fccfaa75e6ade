import shutil
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select, update

from lacuna.models.artifact import Artifact
from lacuna.models.events import EventLog
from lacuna.store import blobs, jobs, schema, versions
from lacuna.store.database import Database
from lacuna_client.errors import Conflict, Corrupt
from lacuna_client.types.admin import Summary
from lacuna_workers.runner import run_job
from lacuna_workers.tasks.publishing import publish
from tests import shop
from tests.operations.rows import count, lapse, reread, stored, submit

ABOUT = Summary(users=1, items=1, rows=1)


@pytest.fixture
def release(db, perform):
    """Publish a model of one number, as a training job would."""

    def release(
        value=1.0, rows_changed=0, probe=lambda artifact: artifact.arrays["x"], first=None, **options
    ):
        def task(attempt):
            if first:
                first(attempt)
            artifact = Artifact(arrays={"x": np.full(100, value)})
            publish(
                attempt, "recommender", artifact, ABOUT, rows_changed=rows_changed, probe=probe, **options
            )

        return perform(db, task)

    return release


def states(db):
    return [(version.id, version.active) for version in stored(db)]


def blob_name(db, version):
    with db.read() as connection:
        return connection.scalar(select(schema.versions.c.blob).filter_by(id=version.id))


def damage(db, version):
    with db.write() as connection:
        connection.execute(
            update(schema.blobs).filter_by(name=blob_name(db, version), position=0).values(data=b"bad")
        )
    shutil.rmtree(db.settings.home / "models", ignore_errors=True)


def test_a_version_comes_back_whole_from_its_chunks(db, release, monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 256)
    assert release(0.5).result == {"version": 1, "active": True, "held_back": None}
    assert count(db, schema.blobs) > 3
    assert versions.load(db, stored(db)[0]).arrays["x"].tolist() == [0.5] * 100


def test_retention_keeps_the_newest_the_active_and_its_rollback_target(db, release):
    db.settings.keep_versions = 2
    release()
    for _ in range(3):
        release(held_back="Worse.")
    assert states(db) == [(4, False), (3, False), (1, True)]
    versions.load(db, stored(db)[-1])
    release()
    release(held_back="Worse.")
    assert states(db) == [(6, False), (5, True), (1, False)]
    assert versions.roll_back(db, "recommender").id == 1
    db.settings.keep_versions = 1
    release()
    assert states(db) == [(7, True)]
    assert count(db, schema.blobs) == 1
    versions.load(db, stored(db)[0])
    assert [path.stem for path in (db.settings.home / "models").iterdir()] == [blob_name(db, stored(db)[0])]


def test_rollback_passes_over_what_never_served(db, release):
    release()
    assert release(held_back="Worse.").result == {"version": 2, "active": False, "held_back": "Worse."}
    release()
    assert versions.roll_back(db, "recommender").id == 1
    with pytest.raises(Conflict, match="no earlier"):
        versions.roll_back(db, "recommender")
    assert versions.activate(db, 2).active


@pytest.mark.parametrize("by_number", [False, True])
def test_rollback_passes_over_what_was_rolled_back_until_it_is_activated(db, release, by_number):
    release()
    release()
    assert (versions.activate(db, 1) if by_number else versions.roll_back(db, "recommender")).id == 1
    assert stored(db)[0].held_back == "Rolled back to version 1."
    release()
    assert versions.roll_back(db, "recommender").id == 1
    assert versions.activate(db, 2).held_back is None
    release()
    assert versions.roll_back(db, "recommender").id == 2


def test_an_imputer_may_lose_half_of_the_active_ones_lead(db, release):
    from lacuna_workers.tasks.imputer import clearly_worse

    def about(share, rows, baseline):
        figures = {"metrics": {"rmse": share * baseline}, "baseline": {"rmse": baseline}}
        return Summary(users=1, items=1, rows=rows, **figures)

    def verdict(old, new, rows=10**6):
        return clearly_worse(about(new, rows, 2), version.model_copy(update={"summary": about(old, rows, 1)}))

    release()
    (version,) = stored(db)
    assert verdict(0.85, 0.99) == "Its RMSE is 99% of the bias baseline's, where version 1 has 85%."
    assert not verdict(0.85, 0.92)
    assert not verdict(0.85, 0.99, rows=100)
    assert not verdict(1.1, 1.1)
    assert verdict(1.1, 1.12)


def test_an_older_run_never_replaces_a_newer_version(db, release):
    release(rows_changed=20)
    assert release(rows_changed=10).result["held_back"] == "Version 1 learned from newer data."
    assert states(db) == [(2, False), (1, True)]


def test_a_rollback_to_a_named_version_reaches_it_or_is_refused(db, release):
    for _ in range(3):
        release()
    with pytest.raises(Conflict, match="would activate version 2, not 1"):
        versions.roll_back(db, "recommender", to=1)
    assert versions.roll_back(db, "recommender", to=2).active


def test_a_retried_training_does_not_undo_a_rollback(db, release, monkeypatch):
    release(), release()
    lapse(db, job := jobs.claim(db, submit(db, "recommender", preset="default").id))
    versions.roll_back(db, "recommender")

    def train(attempt):
        artifact = Artifact(arrays={"x": np.ones(1)})
        publish(attempt, "recommender", artifact, ABOUT, rows_changed=0, probe=lambda it: it.arrays["x"])

    monkeypatch.setattr("lacuna_workers.tasks.recommender.train", train)
    run_job(db, job.id)
    assert reread(db, job).result["held_back"] == "Version 1 was chosen while this one was training."
    assert states(db) == [(3, False), (2, False), (1, True)]
    assert release().result["active"]


def test_a_cancelled_job_publishes_nothing(db, release):
    assert release(first=lambda attempt: jobs.cancel(db, attempt.job.id)).state == "cancelled"
    assert stored(db) == []


def test_an_unsound_model_is_never_published(db, release):
    release()
    assert "not finite, in x" in release(np.inf).error
    assert "does not reload" in release(probe=lambda artifact: artifact.arrays["x"].flags.writeable).error
    assert states(db) == [(1, True)]


def test_a_damaged_cache_is_filled_again_but_a_damaged_version_is_refused(db, release):
    release(1.0)
    release(2.0)
    first = stored(db)[-1]
    versions.load(db, first)
    (db.settings.home / "models" / f"{blob_name(db, first)}.safetensors").write_bytes(b"bad")
    assert versions.load(db, first).arrays["x"][0] == 1
    damage(db, first)
    with pytest.raises(Corrupt, match="Version 1 is refused"):
        versions.activate(db, 1)
    assert states(db) == [(2, True), (1, False)]


def test_the_previous_version_serves_while_the_active_one_is_corrupt(trained):
    db = Database(trained)
    assert shop.train(db).result["active"]
    newest, previous = stored(db)
    damage(db, newest)
    with shop.client_of(trained) as client:
        answer = client.get("/users/reader-1/recommendations").json()
        assert (answer["source"], answer["model_version"]) == ("personal", previous.id)
        assert client.get("/readyz").json()["recommender"] == previous.id
        assert "checksum" in client.post(f"/admin/models/{newest.id}/activate").json()["detail"]
        assert client.post("/admin/models/rollback").json()["id"] == previous.id
        compared = client.get(f"/admin/models/{previous.id}/compare/{newest.id}").json()["metrics"]
    assert compared[0]["values"] == [v.summary.metrics[compared[0]["metric"]] for v in (previous, newest)]


def test_a_clearly_worse_candidate_is_stored_but_not_served(trained, monkeypatch):
    from lacuna_workers.evaluation import validation

    def shuffled(model, split, *rest):
        log = split.train.log
        swapped = EventLog.of(log.users.max() - log.users, log.items, strengths=log.strengths)
        return model_lists(model, replace(split, train=replace(split.train, log=swapped)), *rest)

    model_lists = validation.model_lists
    monkeypatch.setattr(validation, "model_lists", shuffled)  # each user gets someone else's list
    db = Database(trained)
    result = shop.train(db).result
    assert "against the active version" in result["held_back"]
    assert [version.active for version in stored(db)] == [False, True]
    assert result["held_back"] in shop.lacuna(trained, "models", "list").stdout
