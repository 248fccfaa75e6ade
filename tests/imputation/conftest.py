import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """On matrices this small, a second thread only spins."""
    with threadpool_limits(1):
        yield
