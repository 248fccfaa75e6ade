"""A method for every route, written once for both clients and the library."""

from lacuna_client.operations.jobs import Jobs
from lacuna_client.operations.lists import Lists
from lacuna_client.operations.models import Models
from lacuna_client.operations.records import Records
from lacuna_client.operations.scenarios import Scenarios


class Operations(Lists, Records, Models, Jobs, Scenarios):
    pass
