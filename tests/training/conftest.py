import pytest

from lacuna_workers.training.crae import text_network


@pytest.fixture(scope="module")
def short_text_network():
    """For tests of ranking, in which the text network has next to no part and takes most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_network, "COLD_EPOCHS", 2)
        yield
