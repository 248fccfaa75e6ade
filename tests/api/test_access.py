"""Keys, and the published schema."""

import re

import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from tests import shop

OPEN = {"/healthz", "/readyz"}
WEAKEST_KEY = {
    ("GET", "/users/x/recommendations"): "read",
    ("POST", "/recommendations"): "read",
    ("POST", "/impute"): "read",
    ("GET", "/metrics"): "read",
    ("GET", "/feedback"): "api",
    ("POST", "/feedback"): "api",
    ("DELETE", "/users/x"): "api",
    ("PATCH", "/items/x"): "api",
    ("POST", "/impute/table"): "api",
    ("GET", "/admin/jobs"): "admin",
    ("POST", "/admin/models/9/activate"): "admin",
}


def test_every_route_but_health_needs_a_key(bookshop):
    for path, operations in bookshop.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for wrong in ("", "Bearer ", "Bearer test-admi", "Basic test-admin"):
                answer = bookshop.request(
                    method, re.sub(r"{\w+}", "1", path), headers={"Authorization": wrong}
                )
                assert answer.status_code == (200 if path in OPEN else 401), path


def test_each_key_does_only_its_own_work(bookshop):
    roles = ["read", "api", "admin"]
    for (method, path), weakest in WEAKEST_KEY.items():
        for role in roles:
            answer = bookshop.request(method, path, headers={"Authorization": f"Bearer test-{role}"})
            assert (answer.status_code == 403) == (roles.index(role) < roles.index(weakest)), (path, role)


def test_no_server_error_and_no_departure_from_the_schema(trained):
    conformance = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]

    @settings(max_examples=8, phases=[Phase.generate])
    @given(st.data())
    def conforms(cases, data):
        data.draw(cases).call_and_validate(headers=shop.ADMIN, checks=conformance)

    with shop.server(trained) as client:
        schema = schemathesis.openapi.from_url(f"{client.base_url}/openapi.json")
        # Each of these would start a worker process for every example.
        schema = schema.exclude(method="POST", path=["/admin/retrain", "/admin/import", "/impute/table"])
        for operation in schema.get_all_operations():
            conforms(st.one_of(*map(operation.ok().as_strategy, schemathesis.GenerationMode)))
