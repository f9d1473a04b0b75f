import pytest

from servers import blobs, refused


def test_the_same_put_changes_nothing_and_another_spec_never_wipes(each_server):
    model, spec = each_server.model(None), {"task": "classification", "seed": 3}
    assert model.request("PUT", json=spec).status_code == 201
    model.teach(*blobs(20))
    assert model.request("PUT", json=spec).status_code == 200
    refused(model.request("PUT", json=spec | {"seed": 4}), 409, "another seed")
    assert model.status()["position"] == {"stored": 20, "learned": 20}


def test_a_deleted_model_is_gone_and_its_name_starts_afresh(each_server):
    model = each_server.model()
    model.teach(*blobs(50), key="k")
    assert model.name in each_server.names()
    model.call("DELETE")
    assert model.name not in each_server.names()
    refused(model.request("GET"), 404, model.name)
    assert model.teach(["other", "shape"], ["a", "b"], key="k")["position"]["stored"] == 2


def test_capacity_changes_on_a_live_model(each_server):
    model = each_server.model(memory={"capacity": 300})
    model.teach(*blobs(1000))
    assert model.call("PATCH", json={"memory": {"capacity": 40}})["memory"]["capacity"] == 40
    assert len(model.memory()) == 40
    model.call("PATCH", json={"memory": {"capacity": 100}, "rehearsal": {"replay": 2}})
    model.teach(*blobs(500, seed=1))
    status = model.status()
    assert status["memory"] == {"size": 100, "capacity": 100}
    assert status["spec"]["rehearsal"] == {"idle": True, "replay": 2}
    refused(model.request("PATCH", json={"seed": 1}), 422, "seed")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({}, "task"),
        ({"task": "clustering"}, "task"),
        ({"task": "regression", "memroy": {}}, "memroy"),
        ({"task": "regression", "memory": {"capacity": -1}}, "memory.capacity"),
        ({"task": "regression", "memory": {"capacity": "9"}}, "memory.capacity"),
        ({"task": "regression", "network": {"init_scale": 0}}, "start equal stay equal"),
        ({"task": "regression", "network": {"hidden": [10**6]}}, "network.hidden"),
        ({"task": "regression", "network": {"hidden": [4] * 9}}, "network.hidden"),
        ({"task": "regression", "text": {"encoder": "/etc"}}, "text.encoder"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(server, spec, cause):
    model = server.model(None)
    refused(model.request("PUT", json=spec), 422, cause)
    refused(model.request("GET"), 404)


@pytest.mark.parametrize("name", ["-a", "a b", "é", "a" * 65, "%00"])
def test_names_are_plain(each_server, name):
    model = each_server.model(None, name)
    refused(model.request("PUT", json={"task": "regression"}), 422, "name")
    refused(model.request("GET"), 404)


def test_unknown_routes_methods_and_query_keys_get_problem_documents(server):
    model = server.model()
    refused(server.http.get("/v1/nothing"), 404)
    refused(model.request("PUT", "predictions"), 405)
    refused(server.http.delete(f"{model.path}/"), 404)  # what a browser makes of /classes/..
    refused(model.request("GET", wiat="learned"), 422, "wiat")
    refused(model.request("GET", timeout="nan"), 422, "timeout")
