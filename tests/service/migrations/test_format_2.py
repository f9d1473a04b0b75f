"""All that tests/make_fixtures.py stored in format 2 opens whole, and goes on learning."""

import json
from contextlib import closing

import pytest

from servers import ok, refused
from service.migrations.stored import as_left_by, unpacked

RECORDED = json.loads(unpacked(2, "recorded.json"))
MODELS = RECORDED["models"]


@pytest.fixture(scope="module")
def opened(database, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("stored"), {"EVERLEARN_API_KEY": "owner"}
    with closing(as_left_by(2, folder, database(), env=env).start()) as server:
        server.http.headers["Authorization"] = "Bearer owner"
        yield server


def assert_kept(now, then, where=""):
    """A later version may add keys, and another processor rounds differently."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_kept(*pair, f"{where}[{number}]")
    else:
        assert now == (pytest.approx(then, 1e-3, 1e-3) if type(then) is float else then), where


def assert_answers(model, x, then):
    """Classes that are about as likely may swap places."""

    def by_class(answer):
        return answer | {"probabilities": {e["y"]: e["p"] for e in answer.get("probabilities", [])}}

    assert_kept(list(map(by_class, model.answers(x))), list(map(by_class, then)))


def assert_whole(model, then):
    assert_answers(model, then["x"], then["answers"])
    assert_kept(model.memory(), then["memory"])
    for route, keys in {
        "": "spec position memory pinned_at fields classes outputs retired erased_since_rebuild",
        "quality": "all_time recent history",
    }.items():
        recorded = then[route or "status"]
        assert_kept(model.call("GET", route), {key: recorded[key] for key in keys.split()})


def assert_goes_on_learning(model, then):
    model.call("PATCH", json={"serving": "live", "memory": {"capacity": 1000}})
    before, ids = model.status(), [f"new{number}" for number in range(len(then["x"]))]
    model.teach(then["x"], then["y"], ids)
    after = model.status()
    assert after["position"]["learned"] == before["position"]["learned"] + len(ids)
    assert after["fingerprint"] != before["fingerprint"]
    assert (after["set_aside"], after["discarded_steps"]) == ([], 0)
    assert set(ids) <= {row["id"] for row in model.memory()}


@pytest.mark.parametrize("name", MODELS)
def test_the_database(opened, name):
    model, then = opened.model(None, name), MODELS[name]
    assert_whole(model, then)
    for route in ("uploads", "snapshots"):
        assert_kept(model.call("GET", route), then[route])

    stored = then["status"]["position"]["stored"]
    model.teach(**then["keyed"])
    assert model.call("POST", "labels", then["late"], wait="learned")["accepted"] == 1
    assert model.status()["position"]["stored"] == stored + 1
    assert_goes_on_learning(model, then)

    snapshot = then["snapshot"]
    model.call("POST", f"snapshots/{snapshot['id']}/restore")
    assert {row["id"] for row in model.memory()} == {f"r{i}" for i in range(1, 30)}  # r0 is erased
    if "answers" in snapshot:
        assert_answers(model, snapshot["x"], snapshot["answers"])


@pytest.mark.parametrize("name", RECORDED["journal"])
def test_what_was_only_in_the_journal(opened, name):
    """It is learned by today's learner, so its weights are not the recorded ones."""
    model, then = opened.model(None, name), RECORDED["journal"][name]
    model.teach(then["x"], then["y"], key="first")
    assert model.status("learned")["position"] == {"stored": 41, "learned": 41}
    keys = ("position", "id", "x", "y", "corrected")
    assert_kept(model.memory(), [{k: row[k] for k in keys if k in row} for row in then["memory"]])
    assert model.accuracy(then["x"], then["y"]) > 0.8


def test_a_scoped_key(opened):
    headers = {"Authorization": f"Bearer {RECORDED['key']['key']}"}
    allowed, other = opened.model(None, "numbers"), opened.model(None, "records")
    ok(allowed.request("GET", headers=headers))
    refused(allowed.request("DELETE", headers=headers), 403)
    refused(other.request("GET", headers=headers), 403)


@pytest.mark.parametrize("name", MODELS)
def test_the_archives(server, name):
    model = server.model(None)
    ok(model.request("PUT", "archive", content=unpacked(2, f"{name}.npz")))
    assert_whole(model, MODELS[name])
    assert_goes_on_learning(model, MODELS[name])


def test_an_archive_without_its_memory(server):
    model = server.model(None)
    ok(model.request("PUT", "archive", content=unpacked(2, "bare.npz")))
    assert_answers(model, MODELS["labels"]["x"], RECORDED["bare"])
    assert model.memory() == []
    assert_goes_on_learning(model, MODELS["labels"])
