import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from servers import STILL, blobs, held_up, ok, refused


def test_every_body_format_teaches_the_same_weights(each_server):
    x, y = blobs(60)
    as_npz, as_json, as_lines = (each_server.model(**STILL) for _ in range(3))
    as_npz.teach(x, y)
    as_json.teach(x.tolist(), y.tolist())
    rows = zip(x.tolist(), y.tolist(), strict=True)
    lines = "\r\n".join(json.dumps({"x": a, "y": b}) for a, b in rows) + "\n\n"
    headers = {"Content-Type": "application/x-ndjson"}
    ok(as_lines.request("POST", "exemplars", content=lines, headers=headers))
    fingerprints = {m.status("learned")["fingerprint"] for m in (as_npz, as_json, as_lines)}
    assert len(fingerprints) == 1 and None not in fingerprints


@pytest.mark.parametrize("dtype", ["u1", "?", ">i4", "f2", "f8"])
def test_arrays_of_any_plain_type_are_the_numbers_they_hold(server, dtype):
    model = server.model()
    model.teach(np.asfortranarray([[0, 1], [1, 1], [1, 0]], dtype), np.array([b"a", b"b", b"c"]))
    held = {row["y"]: row["x"] for row in model.memory()}
    assert held == {"a": [0, 1], "b": [1, 1], "c": [1, 0]}


@pytest.mark.parametrize(
    ("y", "task"),
    [("a", "classification"), (False, "classification"), (0.5, "regression"), ([1], "regression")],
)
def test_a_first_post_creates_the_model(each_server, y, task):
    model = each_server.model(None)
    refused(model.send("exemplars", [[1]], [y], create=False), 404)
    assert [model.teach([[1]], [y])["created"] for _ in range(2)] == [True, False]
    assert model.status()["spec"]["task"] == task


def test_whole_numbers_need_a_task(server):
    model = server.model(None)
    refused(model.send("exemplars", [[1], [2]], [1, 2.0]), 422, r"\?task=")
    refused(model.send("exemplars", [[1], [2]], ["a", 2]), 422, "Row 2")
    refused(model.request("GET"), 404)
    model.teach([[1], [2]], [1, 2], task="regression")
    refused(model.send("exemplars", [[1]], [1], task="classification"), 409, "regression")


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["0", "\0é\n"], [-(2**63), 2**63 - 1]])
def test_labels_come_back_with_their_type(each_server, labels):
    model = each_server.model(**STILL)
    model.teach([[-1], [1]], labels)
    assert repr(model.predict([[-1], [1]])) == repr(labels)


def test_one_point_zero_is_one_and_true_is_not(server):
    model = server.model()
    model.teach([[0], [1]], [1, 1.0])
    assert repr(model.status()["classes"]) == "[1]"
    refused(model.send("exemplars", [[0]], [True]), 422, "whole numbers")
    refused(model.send("exemplars", [[0]], [1.5]), 422, "regression")


def test_ids_replace_repeats_count_and_other_labels_are_observations(each_server):
    model = each_server.model()
    model.teach([[0], [1], [1], [1]], ["old", "a", "a", "b"], ids=[7, None, None, None])
    model.teach([[5]], ["new"], ids=["7"])
    held = sorted((row["y"], row["x"], row["id"], row["count"]) for row in model.memory())
    assert held == [("a", [1], None, 2), ("b", [1], None, 1), ("new", [5], "7", 1)]
    assert model.status()["position"] == {"stored": 5, "learned": 5}


def test_a_retry_gets_the_first_answer_and_adds_nothing(each_server):
    model, (x, y) = each_server.model(None), blobs(30)
    first = model.teach(x, y, key="one", task="classification")
    model.teach(x, y)
    assert model.teach(x, y, key="one") == first
    refused(model.send("exemplars", x[1:], y[1:], key="one"), 422, "another body")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: model.teach(x, y, key="two"), range(8)))
    assert answers == [answers[0]] * 8
    assert model.status()["position"]["stored"] == 90


def test_a_bad_request_does_not_fail_those_that_share_its_commit(each_server):
    model = each_server.model(**STILL)
    model.teach([[0, 0]], ["first"])

    def send(i):
        x = [[i, 1], [i, 2]]
        return model.send("exemplars", x, [f"class {i}", "good" if i % 4 else 1]).status_code

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(send, range(64))) == [200 if i % 4 else 422 for i in range(64)]
    assert model.status("learned")["position"] == {"stored": 97, "learned": 97}
    assert len(model.status()["classes"]) == 50
    assert sorted(row["position"] for row in model.memory()) == list(range(1, 98))


def test_a_null_leaves_that_output_untaught(server):
    model, x = server.model("regression"), np.linspace(-1, 1, 200)[:, None].tolist()
    y = [[1e6 + 10 * a, None] if i % 2 else [None, -a] for i, (a,) in enumerate(x)]
    model.teach(x, y, wait="settled")
    (answer,) = model.answers([[0.5]])
    assert answer["y"] == [pytest.approx(1e6 + 5, abs=1), pytest.approx(-0.5, abs=0.1)]
    assert all(
        low <= y <= high for y, (low, high) in zip(answer["y"], answer["interval"], strict=True)
    )
    assert model.memory(limit=7)[0]["y"] == y[0]
    refused(model.send("exemplars", [[0]], [[None, None]]), 422, "at least one")
    refused(model.send("exemplars", [[0]], [3]), 422, "list of 2")


def test_a_wait_runs_out_with_202_and_a_full_journal_gives_429(start_server, database, tmp_path):
    go, (x, y) = tmp_path / "go", blobs(100)
    model = start_server(database(), prelude=held_up(go)).model(**STILL)
    late = model.send("exemplars", x, y, key="k", wait="learned", timeout=0.1)
    assert (late.status_code, late.json()["position"]) == (202, {"stored": 100, "learned": 0})
    assert model.request("GET", wait="settled", timeout=0).status_code == 202
    assert model.request("POST", "snapshots", timeout=0).status_code == 202
    refused(model.request("PATCH", "exemplars/1", {"y": 1}, timeout=0), 503, "Try again")
    full = model.send("exemplars", x, y)
    refused(full, 429, "nothing in this request was stored")
    assert full.headers["retry-after"] == "1"
    assert ok(model.send("exemplars", x, y, key="k"))["position"]["stored"] == 100
    go.touch()
    model.status("settled")
    assert model.teach(x, y)["position"] == {"stored": 200, "learned": 200}
    assert len(model.call("GET", "snapshots")["snapshots"]) == 1
