from contextlib import nullcontext

import pytest
import torch

from lacuna_workers.training.crae import text_network
from lacuna_workers.training.device import using
from tests.training.simulated import SIMULATED, SimulatedDevice


@pytest.fixture(params=["cpu", "simulated", "cuda"])
def device(request):
    """Training uses each kind of device in turn."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    simulated = request.param == "simulated"
    with SimulatedDevice() if simulated else nullcontext(), using(SIMULATED if simulated else request.param):
        yield


@pytest.fixture(scope="module")
def short_text_network():
    """For tests of ranking, in which the text network has next to no part and takes most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_network, "COLD_EPOCHS", 2)
        yield
