"""Every route has a method."""

import re
from pathlib import Path

from lacuna.library import USE_CASES, use_case
from lacuna_client import operations
from tests import shop


def test_the_clients_and_the_library_have_every_route(store):
    paths = shop.client_of(store).get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {re.sub('{.*?}', '{}', path)}" for path in paths for method in paths[path]}
    source = "".join(path.read_text() for path in Path(*operations.__path__).glob("*.py"))
    called = set(re.findall(r'"([A-Z]+ /\S*)"', source))
    assert {route for route in routes if not route.startswith("HEAD")} == called
    assert called ^ USE_CASES.keys() == {"GET /metrics"} and all(map(use_case, USE_CASES))


def test_the_manual_names_every_method():
    page = (Path(__file__).parents[2] / "docs/reference/python.md").read_text()
    assert not [name for name in dir(operations.Operations) if name[0] != "_" and f"`{name}`" not in page]
