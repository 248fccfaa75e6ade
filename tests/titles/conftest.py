import pytest

from lacuna.models.recommender.model import Recommender
from lacuna.models.titles import Titler
from tests.crae.topics import UNTITLED, interactions, train_without_encoder


@pytest.fixture(scope="package")
def data():
    return interactions(untitled=UNTITLED)


@pytest.fixture(scope="package")
def model(data):
    return Recommender(train_without_encoder(data))


@pytest.fixture(scope="package")
def titler(model):
    return Titler(model)
