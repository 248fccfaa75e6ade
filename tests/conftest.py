import gc
import os

import hypothesis
import pytest
from filelock import FileLock

from lacuna.settings import Settings
from lacuna.store.database import Database
from tests import shop
from tests.servers import PostgreSQL

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # tests share the cores, and torch's threads would spin on them
for name in [name for name in os.environ if name.startswith("LACUNA_")]:
    del os.environ[name]  # never the developer's own store


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that torch and the other libraries have loaded


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """An empty store of each kind, with no pretrained encoder."""
    url = request.getfixturevalue("postgresql").new_schema() if request.param == "postgresql" else None
    return Settings(home=tmp_path / "home", database_url=url, encoder="none", **shop.KEYS)


@pytest.fixture
def db(settings):
    db = Database(settings)
    yield db
    db.close()


@pytest.fixture
def client(settings):
    """An API process on an empty store of each kind."""
    with shop.client_of(settings) as client:
        yield client


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, worker_id):
    """Trained once, however many pytest workers there are."""
    run = tmp_path_factory.getbasetemp()
    home = (run if worker_id == "master" else run.parent) / "bookshop"
    with FileLock(home.with_suffix(".lock")):
        if not home.exists():
            db = Database(Settings(home=tmp_path_factory.mktemp("training"), encoder="none"))
            shop.stock(db)
            for model in ("recommender", "imputer"):
                assert shop.train(db, model).error is None
            db.close()
            db.settings.home.rename(home)
    return home


@pytest.fixture
def trained(trained_home, tmp_path):
    """Settings of a SQLite store that holds the demo bookshop and both of its models."""
    return shop.copy_of(trained_home, tmp_path)


@pytest.fixture
def bookshop(trained):
    """An API process on that store."""
    with shop.client_of(trained) as client:
        yield client
