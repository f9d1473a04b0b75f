"""No request, however strange, gets a 5xx or an answer that the OpenAPI document does not list."""

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from servers import blobs, npz

CHEAP = {"rehearsal": {"idle": False}, "network": {"hidden": [4]}, "memory": {"capacity": 20}}
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@schemathesis.serializer("application/x-npz", "application/x-ndjson")
def as_bytes(_, value):
    return getattr(value, "data", None) or repr(value).encode()


def taught_models(server):
    numbers, records, amounts = (
        server.model(**CHEAP),
        server.model(**CHEAP),
        server.model("regression", **CHEAP),
    )
    numbers.teach([[0], [1]], [0, 1], ["0", "a"])
    records.teach(["one", {"size": 2}], ["0", "b"])
    amounts.teach([[0], [1]], [0.5, 1])
    return numbers, records, amounts


@pytest.fixture(scope="session")
def operations(server):
    """Made once for both databases, since it is slow to work out how to draw their requests."""
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    return [result.ok() for result in schema.get_all_operations()]


def test_requests_made_from_the_openapi_document(each_server, operations):
    assert len(operations) > 20
    names = [model.name for model in taught_models(each_server)]
    for operation in operations:
        modes = schemathesis.GenerationMode
        has_input = bool(operation.path_parameters)

        @settings(max_examples=10 if has_input else 1, suppress_health_check=list(HealthCheck))
        @given(
            st.one_of(map(operation.as_strategy, modes if has_input else [modes.POSITIVE])),
            st.sampled_from(names),
        )
        def check(case, name):
            if "name" in (case.path_parameters or {}):
                case.path_parameters["name"] = name
            case.call_and_validate(
                each_server.url, checks=CHECKS, proxies={"http": None}, timeout=120
            )

        check()
        if operation.method.upper() != "GET":  # it may have changed or deleted them
            names[:] = [model.name for model in taught_models(each_server)]


@pytest.mark.parametrize("route", ["exemplars", "predictions", "archive"])
def test_corrupted_npz_bodies(server, route):
    model, (x, y), rng = server.model(**CHEAP), blobs(5, width=2), np.random.default_rng(0)
    model.teach(x, y)
    method, target = ("PUT", server.model(None)) if route == "archive" else ("POST", model)
    whole = {"exemplars": npz(x=x, y=y), "predictions": npz(x=x)}.get(route)
    whole, statuses = whole or model.request("GET", "archive").content, set()
    for _ in range(300):
        body = np.frombuffer(whole, np.uint8).copy()
        body[rng.integers(len(body), size=2)] = rng.choice([0, 255, *rng.integers(256, size=2)])
        headers = {"Content-Type": "application/x-npz"}
        statuses.add(
            target.request(method, route, content=body.tobytes(), headers=headers).status_code
        )
    assert 400 in statuses and max(statuses) < 500
