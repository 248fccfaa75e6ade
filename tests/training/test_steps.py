"""A training whose steps are jobs of their own."""

import numpy as np
import pytest

from lacuna.settings import Settings
from lacuna.store import jobs, versions
from lacuna.store.database import Database
from lacuna.store.interactions import load_interactions
from lacuna_workers.tasks import recommender
from lacuna_workers.training.recommender.train import RecommenderConfig, train
from tests import shop
from tests.training.synthetic import shopping, store


@pytest.mark.usefixtures("short_text_network")
def test_steps_that_run_as_jobs_give_the_model_that_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(recommender, "SHARED_EVENTS", 0)
    db = Database(Settings(home=tmp_path, encoder="none"))
    store(db, shopping(users=60, visits=5))
    monkeypatch.setattr(db.settings, "redis_url", "redis://localhost")  # never reached: this process drains
    job = shop.train(db)
    assert job.error is None
    with db.read() as connection:
        steps, version = jobs.folds(connection, job.id), versions.active(connection, "recommender")
    assert {"follows", "held-out follows", "tuning", "ranker", "factors"} < {s.params["step"] for s in steps}
    assert {step.state for step in steps} == {"succeeded"}
    shared, alone = versions.load(db, version), train(load_interactions(db), RecommenderConfig(encoder=None))
    assert shared.arrays.keys() == alone.arrays.keys()
    for name, array in alone.arrays.items():
        np.testing.assert_allclose(shared.arrays[name], array, atol=1e-4, err_msg=name)
