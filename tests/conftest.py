import os

import hypothesis
import pytest

from app.settings import Settings
from app.store.database import Database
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

for name in [name for name in os.environ if name.startswith("LACUNA_")]:
    del os.environ[name]  # never the developer's own store


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    """An empty store of each kind, with no pretrained encoder."""
    url = request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None
    return Settings(home=tmp_path / "home", database_url=url, encoder="none")


@pytest.fixture
def db(settings):
    db = Database(settings)
    yield db
    db.close()
