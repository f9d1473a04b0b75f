"""Several labels, weights, tags, quantiles, reasons, abstaining and a closed list of classes."""

import io

import numpy as np
import pytest

from servers import STILL, blobs, npz, ok, refused

WORDS = {"bug": "crash", "auth": "login", "docs": "typo"}


def issues(count, seed=0):
    rng = np.random.default_rng(seed)
    y = [[label for label in WORDS if rng.random() < 0.4] for _ in range(count)]
    return [" ".join([*map(WORDS.get, labels), f"no. {rng.integers(99)}"]) for labels in y], y


def sets(model, x):
    return list(map(set, model.predict(x)))


def test_lists_of_labels_make_a_multilabel_model(server):
    model = server.model(None)
    model.teach(*issues(10))
    assert model.status()["spec"]["task"] == "multilabel"


def test_several_labels_are_a_task_like_the_others(each_server):
    model, (x, y) = each_server.model("multilabel", network={"hidden": [16]}, **STILL), issues(500)
    model.teach(x, y)
    assert sets(model, x) == list(map(set, y))
    bugs = {text for text, labels in zip(x, y, strict=True) if "bug" in labels}
    assert {row["x"]["text"] for row in model.memory(y="bug")} == bugs
    (answer,) = model.answers(["crash login no. 5"], ["p"])
    chances = {each["y"]: each["p"] for each in answer["probabilities"]}
    assert min(chances["bug"], chances["auth"]) > 0.8 > 0.2 > chances["docs"]

    assert model.call("POST", "labels", {"id": "p", "y": ["auth", "bug"]})["accepted"] == 1
    model.call("PATCH", "classes/auth", {"y": "docs"})
    model.call("DELETE", "classes/bug")
    assert model.call("POST", "labels", {"id": "p", "y": ["bug", "auth"]})["unchanged"] == 1
    assert model.call("GET", "exemplars/p")["y"] == ["docs"]
    rows = [{"x": "typo", "y": []}, {"x": "slow", "y": ["speed", "docs"]}]
    model.call("POST", "corrections", rows)
    assert sets(model, ["typo", "slow"]) == [set(), {"speed", "docs"}]

    copy = each_server.model(None)
    ok(copy.request("PUT", "archive", content=model.request("GET", "archive").content))
    assert copy.memory() == model.memory()


def test_rows_with_no_labels_can_come_first(server):
    model = server.model("multilabel", **STILL)
    model.teach([[0], [1]], [[], []])
    assert model.answers([[0]], ["p"])[0]["y"] == []
    refused(model.send("exemplars", [[0], [1]], [[], "a"]), 422, "Row 2.*list of labels")
    refused(model.send("exemplars", [[0], [1]], [["a"], ["b", 3]]), 422, "Row 2.*strings")
    refused(server.model(None).send("exemplars", [[0]], [[]]), 422, "task=multilabel")
    refused(server.model("regression").send("exemplars", [[0]], [["1"]]), 422, "only numbers")


def test_tags_are_a_set(server):
    model = server.model(**STILL)
    x = [{"tags": ["VIP", "eu"]}, {"tags": ["eu"]}, {"tags": []}, {"tags": ["us", "vip"]}] * 20
    model.teach(x, ["fast", "slow", "none", "fast"] * 20)
    assert model.answers([{"tags": ["eu", "vip ", "eu"]}]) == model.answers(x[:1])
    assert model.predict(x[:4]) == ["fast", "slow", "none", "fast"]
    refused(model.send("predictions", [{"tags": ["a", 1]}]), 422, "only strings")
    refused(model.send("predictions", [{"tags": "a"}]), 422, "a list of strings")


def test_a_weight_counts_and_is_kept(server):
    model = server.model()
    rows = [
        {"x": [n % 2], "y": n % 4 < 2, "id": n, "weight": 9 if n % 4 == 0 else 1}
        for n in range(400)
    ]
    model.call("POST", "exemplars", rows, wait="settled")
    even, odd = (answer["confidence"] for answer in model.answers([[0], [1]]))
    assert even == pytest.approx(0.9, abs=0.04) and odd == pytest.approx(0.5, abs=0.06)
    assert [row.get("weight") for row in model.memory()[:2]] == [9, None]
    for weight in 0, -1, 1e300, "2", True:
        bad = [rows[0], rows[1] | {"weight": weight}]
        refused(model.request("POST", "exemplars", bad), 422, "Row 2: weight")
    body, kind = npz(x=[[0]], y=[True], weight=[np.nan]), {"Content-Type": "application/x-npz"}
    refused(model.request("POST", "exemplars", content=body, headers=kind), 422, "weight")


def test_quantiles_hold_their_shares_and_agree_with_the_interval(server):
    rng, model = np.random.default_rng(0), server.model("regression")
    x = rng.random((5000, 1))
    y = 5 + (1 + 3 * x[:, 0]) * rng.exponential(size=5000)
    model.teach(x[:3000], y[:3000], wait="settled")
    answers = model.answers(x[3000:], quantiles="0.8,0.05,0.5,0.95")
    assert [each["q"] for each in answers[0]["quantiles"]] == [0.05, 0.5, 0.8, 0.95]
    said = np.array([[each["y"] for each in answer["quantiles"]] for answer in answers])
    assert (np.diff(said) >= 0).all() and said[0, [0, 3]].tolist() == answers[0]["interval"]
    assert (y[3000:, None] <= said).mean(axis=0) == pytest.approx([0.05, 0.5, 0.8, 0.95], abs=0.05)
    accept = {"Accept": "application/x-npz"}
    reply = model.request(
        "POST", "predictions", [{"x": [0.5]}], headers=accept, quantiles="0.1,0.9"
    )
    assert np.load(io.BytesIO(reply.content))["quantiles"].shape == (1, 2)
    for query in {"quantiles": "1"}, {"quantiles": "nan"}, {"quantiles": "a"}, {"precision": 0.9}:
        refused(model.send("predictions", x[:1], **query), 422, next(iter(query)))


def test_a_reason_is_what_leaving_it_out_changes(server):
    rng, model = np.random.default_rng(0), server.model(**STILL)
    causes, x = rng.integers(4, size=1200), []
    for cause in causes:
        note = [*rng.choice(["order", "today", "thanks", "shop"], 3), *["Lawyer"] * int(cause == 1)]
        x.append(
            {"amount": rng.normal() + 6 * (cause == 0), "age": rng.normal(), "note": " ".join(note)}
        )
    model.teach(x, (causes < 2).tolist())
    large, threat = (x[np.flatnonzero(causes == cause)[0]] for cause in (0, 1))
    for row, named, without in (
        (large, {"field": "amount"}, {"amount": None}),
        (
            threat,
            {"field": "note", "word": "Lawyer"},
            {"note": threat["note"].replace("Lawyer", "")},
        ),
    ):
        (answer,), (other,) = model.answers([row], reasons=2), model.answers([row | without])
        left = next(each["p"] for each in other["probabilities"] if each["y"] is True)
        effect = pytest.approx(answer["confidence"] - left, abs=1e-5)
        assert answer["reasons"][0] == named | {"effect": effect}


def test_reasons_for_an_amount_have_a_sign(server):
    model, x = server.model("regression", **STILL), np.random.default_rng(0).normal(size=(2000, 3))
    model.teach(x, 10 * x[:, 1] + x[:, 2])
    first, second = model.answers([[0, -2, 2]], reasons=2)[0]["reasons"]
    assert first == {"field": "x[1]", "effect": pytest.approx(-20, abs=3)}
    assert second["field"] == "x[2]" and second["effect"] > 0


@pytest.mark.parametrize("capacity", [10_000, 0])
def test_abstaining_gives_the_wanted_precision_and_needs_evidence(server, capacity):
    rng, model = np.random.default_rng(0), server.model(memory={"capacity": capacity}, **STILL)
    x = rng.normal(size=(9000, 2))
    y = x[:, 0] + 0.7 * rng.normal(size=9000) > 0
    model.teach(x[:8], y[:8])
    assert all(answer["abstain"] for answer in model.answers(x[:200], precision=0.95))
    model.teach(x[8:3000], y[8:3000])
    answers = zip(model.answers(x[3000:], precision=0.92), y[3000:], strict=True)
    right = [answer["y"] == truth for answer, truth in answers if not answer["abstain"]]
    assert 0.9 < np.mean(right) < 0.96 and len(right) > 2000


def test_a_closed_list_refuses_other_labels_everywhere_until_it_is_extended(server):
    model, (x, y) = server.model(classes=[0, 1, 2, 3], **STILL), blobs(50)
    model.teach(x, y, np.arange(50))
    model.answers(x[:1], np.array(["p"]))
    for method, route, body in (
        ("POST", "exemplars", {"x": x[0].tolist(), "y": 4}),
        ("POST", "labels", {"id": "p", "y": 4}),
        ("POST", "corrections", {"id": 0, "y": 4}),
        ("PATCH", "exemplars/0", {"y": 4}),
        ("PATCH", "classes/0", {"y": 4}),
    ):
        refused(model.request(method, route, body), 422, "not one of this model's classes")
    refused(model.request("PATCH", json={"classes": ["a"]}), 422, "one type")
    assert model.call("PATCH", json={"classes": [4]})["spec"]["classes"] == [0, 1, 2, 3, 4]
    assert model.teach(x[:1], np.array([4]))["accepted"] == 1


def test_abstaining_goes_by_the_weights_that_are_served(server):
    rng, model = np.random.default_rng(0), server.model(network={"hidden": [16]}, **STILL)
    x = rng.normal(size=(4600, 12))
    model.teach(x[:12], x[:12].sum(axis=1) > 0)
    snapshot = model.call("POST", "snapshots")["id"]
    for rows in np.array_split(x[12:4200], 20):
        model.teach(rows, rows.sum(axis=1) > 0)
    assert not any(answer["abstain"] for answer in model.answers(x[4200:], precision=0.9))
    model.call("PATCH", json={"serving": {"snapshot": snapshot}})
    assert all(answer["abstain"] for answer in model.answers(x[4200:], precision=0.9))


def test_a_model_taught_only_empty_sets_opens_again(server):
    model = server.model("multilabel")
    for texts in ["a", "b"] * 20, ["c", "d"]:
        model.teach(texts, [[]] * len(texts))
    copy, archive = server.model(None), model.request("GET", "archive").content
    assert copy.request("PUT", "archive", content=archive).status_code == 201
    assert copy.predict(["a"]) == [[]]
