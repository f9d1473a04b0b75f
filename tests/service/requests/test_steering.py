"""Taking back a batch, and serving other weights than the newest."""

import numpy as np
import pytest

from servers import blobs, ok, refused

STILL = {"rehearsal": {"idle": False}, "network": {"hidden": [16]}}


def test_undo_takes_back_a_batch_and_can_itself_be_undone(each_server):
    model, (x, y) = each_server.model(**STILL), blobs(400)
    model.teach(x[:200], y[:200])
    model.teach(x[200:300], y[200:300] + 10, key="bad")
    model.teach(x[300:], y[300:])
    model.call("PATCH", "classes/0", {"y": 7})
    undone = model.call("POST", "undo", {"from": 201, "to": 300})
    assert (undone["undone"], undone["removed"], undone["rebuilt"]) == (100, 100, True)
    status = model.status()
    assert (status["memory"]["size"], sorted(status["classes"])) == (300, [1, 2, 3, 7])
    assert model.accuracy(x, np.where(y, y, 7)) > 0.98
    again = model.call("POST", "undo", {"from": 250, "to": 300})
    assert (again["undone"], again["rebuilt"]) == (0, False)

    assert model.call("POST", f"snapshots/{undone['undo']}/restore")["brought_back"] == 100
    assert model.status()["memory"]["size"] == 400


def test_undone_rows_can_be_sent_again_and_a_model_undone_to_nothing_starts_again(server):
    model, (x, y) = server.model("regression", **STILL), blobs(50)
    model.teach(x, y, key="once")
    for first, last in (0, 5), (9, 8), (1, 51):
        refused(model.request("POST", "undo", {"from": first, "to": last}), 422)
    model.call("POST", "undo", {"from": 1, "to": 50})
    refused(model.send("predictions", x), 409, "learned nothing")
    assert model.teach(x, y, key="once")["position"]["learned"] == 100
    assert len(model.memory()) == 50


def test_a_pinned_model_keeps_its_answers_through_learning_and_a_crash(start_server, database):
    server, (x, y) = start_server(database()), blobs(600)
    model = server.model(**STILL)
    model.teach(x[:300], y[:300])
    before, snapshot = model.answers(x), model.call("POST", "snapshots")["id"]
    assert model.call("PATCH", json={"serving": {"snapshot": snapshot}})["pinned_at"] == 300
    model.teach(x[300:], (y[300:] + 1) % 4)
    server.restart()
    assert model.answers(x) == before and ok(model.send("predictions", x))["position"] == 300
    serving = model.call("GET", "quality")["serving"]
    assert serving["count"] == 300 and serving["served"]["right"] == 0
    refused(model.request("DELETE", f"snapshots/{snapshot}"), 409, "being served")

    model.call("PATCH", "classes/0", {"y": 9})
    model.call("POST", "corrections", {"x": x[0].tolist(), "y": 5})
    assert model.predict(x) == [5, *np.where(y, y, 9)[1:]]
    assert model.call("PATCH", json={"serving": "live"})["pinned_at"] is None
    assert ok(model.send("predictions", x))["position"] == 601


def test_what_cannot_be_pinned_is_refused(server):
    model = server.model()
    blank = model.call("POST", "snapshots")["id"]
    refused(model.request("PATCH", json={"serving": {"snapshot": blank}}), 409, "learned nothing")
    refused(model.request("PATCH", json={"serving": {"snapshot": 99}}), 404, "no snapshot")
    spec = {"task": "regression", "serving": {"snapshot": 1}}
    refused(server.model(None).request("PUT", json=spec), 422, "no snapshot")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_if_better_sits_out_a_bad_batch_and_follows_a_lasting_change(server, task):
    model, (x, y) = server.model(task, **STILL), blobs(4000, classes=2)
    model.teach(x[:300], y[:300])
    model.call("PATCH", json={"serving": "if-better"})
    before = model.predict(x[:50])
    model.teach(x[300:1300], 1 - y[300:1300])
    model.teach(x[1300:1450], y[1300:1450])
    assert model.predict(x[:50]) == before
    for rows in np.array_split(np.arange(1450, 4000), 17):
        model.teach(x[rows], 1 - y[rows])
    assert np.abs(model.predict(x[:50]) - (1 - y[:50])).mean() < 0.4
    assert model.status()["pinned_at"] > 1450
