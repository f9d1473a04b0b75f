"""The Python client, against a real server."""

import re
import subprocess
import sys
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import everlearn
from everlearn import Client, Conflict, Invalid, NotAllowed, NotFound, NotTaught
from everlearn.client import batches
from servers import blobs

SMALL = {"network": {"hidden": [16]}, "rehearsal": {"idle": False}}


def new_name():
    return f"m-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def client(server):
    with Client(server.url, key="") as opened:
        yield opened


@pytest.fixture
def model(client):
    return client.model(new_name(), task="classification", **SMALL)


@pytest.fixture
def sent(client):
    requests = []
    client._connection._http.event_hooks["request"].append(requests.append)
    return requests


def held(model):
    return [(each.x, each.y) for each in sorted(model.exemplars(), key=lambda e: e.position)]


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("from everlearn import Client", "fastapi sqlalchemy numpy pandas polars narwhals"),
        ("import everlearn.cli", "httpx numpy chardet rich fastapi"),
        ("import everlearn.cli.teaching, everlearn.cli.predicting", "numpy arro3 openpyxl fastapi"),
    ],
)
def test_imports_are_light(program, unwanted):
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not set(unwanted.split()) & set(loaded)


def test_every_public_name_loads():
    assert [getattr(everlearn, name).__name__ for name in everlearn.__all__] == everlearn.__all__


def test_the_labellers_loop(model):
    model.teach(["red apple", "green pear", "blue sky"], ["a", "b", "b"], ["r", None, None])
    model.predict(["teal sea", "pink rose"], ["t", "p"])
    assert {row.id: row.x["text"] for row in model.review()} == {"t": "teal sea", "p": "pink rose"}
    said = model.predict("teal sea")
    assert model.correct("t", "c") == {"corrected": "t", "y": "c", "before": said, "after": "c"}
    assert model.correct(x="grey stone", y="a")["after"] == "a"
    assert model.correct(position=2, y="a")["after"] == "a"
    assert [each.after for each in model.correct_many(ids=["r", "p"], y=["b", "c"])] == ["b", "c"]
    assert [each.x["text"] for each in model.exemplars(corrected=False)] == ["blue sky"]
    assert [(each.id, each.corrected) for each in model.exemplars(words="APPLE")] == [("r", True)]
    with pytest.raises(NotFound) as caught:
        model.correct_many(ids=["r", "never"], y=["a", "a"])
    assert (caught.value.row, caught.value.stored) == (2, 0)
    with pytest.raises(Invalid, match="needs an x or an id"):
        model.correct(y="a")


def test_several_labels_weights_and_a_closed_list(client):
    model = client.model(new_name(), task="multilabel", classes=["bug", "ui"], **SMALL)
    frame = pl.DataFrame({"os": [["mac"], ["arm", "mac"]], "y": [["bug"], []], "w": [3.0, 1.0]})
    model.teach(frame.select("os"), frame["y"], weights=frame["w"])
    model.predict({"os": {"bsd"}}, "b")
    model.label("b", {"ui", "bug"}, weights=2)
    found = [(each.y, each.weight) for each in model.exemplars()]
    assert found == [(["bug"], 3), ([], 1), (["bug", "ui"], 2)]
    with pytest.raises(Invalid, match="weight"):
        model.teach({"os": ["mac"]}, ["bug"], weights=float("nan"))
    model.change(classes=["auth"])
    assert client.model(model.name, classes=["bug", "ui"]).status().allowed == ["bug", "ui", "auth"]


def test_weights_travel_with_arrays(model, sent):
    model.teach(np.eye(50), np.arange(50) % 2, weights=np.arange(1, 51))
    assert sent[-1].headers["content-type"] == "application/x-npz"
    assert model.exemplar(position=7).weight == pytest.approx(7)


def test_the_client_covers_every_route(server, client, sent, tmp_path):
    client.health()
    model = client.model(new_name(), task="classification", **SMALL)
    assert model.teach(["red", "green", "blue"], ["a", "b", "c"], ["r", "g", "u"]).accepted == 3
    assert model.predictions("teal", ids="t", explain=1)[0].similar[0].id in {"r", "g", "u"}
    assert model.label(["t", "never"], ["c", "c"]).missing == ["never"]
    assert model.review() == []
    snapshot = model.snapshot("before")
    assert model.serve(snapshot).pinned_at == 4 and model.serve("live").pinned_at is None
    model.teach("grey", "a")
    assert model.undo(5, 5).removed == 1
    assert [each.id for each in model.snapshots() if each.note == "before"] == [snapshot]
    model.correct("r", "b")
    assert model.exemplar("r").y == "b"
    model.erase("g")
    assert model.erase_many(["g", "t"]).missing == ["g"]
    model.rename_class("b", "d")
    model.retire_class("c")
    assert held(model) == [({"text": "red"}, "d")]
    assert model.rebuild() == {"rebuilt_from": 1}
    assert model.preview_restore(snapshot).classes_regained and model.uploads()[-1].first == 1
    model.restore(snapshot)
    assert model.evaluate(["red"], ["a"])["task"] == "classification"
    model.delete_snapshot(snapshot)
    assert [each.id for each in model.exemplars(y="a")] == ["r"]
    assert model.change(memory={"capacity": 50}).memory.capacity == 50
    assert model.set_aside() == [] and model.quality()["task"] == "classification"
    model.export(tmp_path / "model.npz")
    copy = client.import_model(new_name(), tmp_path / "model.npz")
    assert copy.status().fingerprint == model.status().fingerprint
    assert model.name in client.metrics()
    model.delete()
    assert model.name not in [status.name for status in client.models()]

    called = {f"{request.method} {request.url.path}" for request in sent}
    routes = [
        f"{method.upper()} {path}"
        for path, methods in server.http.get("/openapi.json").json()["paths"].items()
        for method in methods
    ]
    assert len(routes) > 20
    patterns = {route: re.compile(re.sub(r"{\w+}", "[^/]+", route)) for route in routes}
    unused = [route for route in routes if not any(map(patterns[route].fullmatch, called))]
    unused = [route for route in unused if "/v1/keys" not in route]  # they need a keyed server
    assert unused == ["PATCH /v1/models/{name}/exemplars/{id}"]  # /corrections does all it does


def test_a_model_is_created_only_when_a_task_is_named(client, model):
    with pytest.raises(NotFound, match="no model named 'tikets'"):
        client.model("tikets")
    model.delete()
    with pytest.raises(NotFound):
        model.teach("hello", "a")
    assert not {"tikets", model.name} & {status.name for status in client.models()}


def test_an_existing_model_opens_if_it_agrees_with_what_is_named(client, model):
    assert (
        client.model(model.name, task="classification").status().spec["rehearsal"]["idle"] is False
    )
    client.model(model.name, task="classification", network={"hidden": (16,)})
    with pytest.raises(Conflict, match="task is classification, not regression"):
        client.model(model.name, task="regression")
    with pytest.raises(Conflict, match=r"memory\.capacity is 10000, not 5"):
        client.model(model.name, task="classification", memory={"capacity": 5})


def test_a_prediction_sees_the_teaching_before_it(model, sent):
    x, y = blobs(600)
    with pytest.raises(NotTaught):
        model.predict(x)
    assert model.teach(x, y).position.learned == 600
    said = model.predict(x)
    assert np.mean(np.array(said) == y) > 0.9 and type(said[0]) is int
    assert {request.headers["content-type"] for request in sent[-2:]} == {"application/x-npz"}
    assert model.predict(x.tolist()) == said == [each.y for each in model.predictions(x)]
    assert model.predict(x[3]) == model.predict(x[3].tolist()) == said[3]
    assert model.predict([]) == [] and model.teach([], []).accepted == 0


def test_several_outputs_may_have_gaps(client):
    model, (x, _) = client.model(new_name(), task="regression", **SMALL), blobs(400)
    y = x[:, :2].astype(float).round(2)
    y[0, 1] = np.nan
    model.teach(x, y)
    model.teach(x[:2] + 1, pd.DataFrame(y[:2]))
    assert [each[1] for each in held(model)[::400]] == [[y[0, 0], None]] * 2
    assert np.shape(model.predict(x)) == (400, 2)


COLUMNS = {
    "n": [1.5, None],
    "count": [None, 3],
    "ok": [True, None],
    "word": [None, "NA"],
    "at": [datetime(2024, 1, 31, 9, 30), None],
    "day": [None, date(2024, 2, 1)],
    "took": [timedelta(minutes=2), None],
    "price": [Decimal("2.50"), None],
    "vector": [[1.0, 2.0], None],
}
RECORDS = [
    {
        "n": 1.5,
        "ok": True,
        "at": "2024-01-31T09:30:00",
        "took": 120,
        "price": 2.5,
        "vector": [1, 2],
    },
    {"count": 3, "word": "NA", "day": "2024-02-01"},
]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS, index=[7, 3]),
        pd.DataFrame(COLUMNS).convert_dtypes().iloc[:, ::-1],
        pd.DataFrame(COLUMNS).astype({"word": "category", "at": "M8[ns]"}).to_dict("records"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).to_dicts(),
    ],
    ids=["pandas", "nullable and reversed", "pandas records", "polars", "plain records"],
)
def test_frames_become_the_same_records(model, frame):
    model.teach(frame, pd.Series(["a", "b"], index=[1, 0]), ids=pl.Series([10, 11]))
    assert held(model) == list(zip(RECORDS, "ab", strict=True))
    assert len(model.predict(frame)) == 2


def test_numpy_values_in_records_are_plain(model):
    at = np.datetime64("2024-01-31T09:30", "ns")
    x = {"n": np.float64(2), "ok": np.bool_(True), "at": at, "gap": np.float32("nan")}
    model.teach(x, np.str_("a"))
    assert held(model) == [({"n": 2, "ok": True, "at": "2024-01-31T09:30:00"}, "a")]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (["a", "b"], ["a"], "x has 2, y has 1"),
        (np.arange(3.0), np.arange(3), "one exemplar or many"),
        (pd.Series([1, 2]), ["a", "b"], "one row or one column"),
        (np.zeros((2, 3, 3)), ["a", "b"], "Flatten"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"], "two columns named 'a'"),
        (pl.LazyFrame({"a": [1]}), ["a"], "collect"),
        ({"a", "b"}, ["a", "b"], "in order"),
        ("text", None, "y is missing"),
        (["a", "b"], None, "y is missing"),
        (["a", "b"], ["a", float("nan")], "Row 2: y is missing"),
        ([{"a": 1}, {"a": float("inf"), "b": 1}], ["a", "b"], "Row 2: a number is infinite"),
        ([{"a": {"b": [np.float32("inf")]}}], ["a"], "Row 1: a number is infinite"),
        ([{"a": 1}, {"a": object()}], ["a", "b"], "Row 2: a value of type object"),
        (["a", "\ud800"], ["a", "b"], "Row 2: .*surrogates"),
        (np.ones((500, 6)), [1] * 499 + ["a"], "Row 500: y is"),
        (np.ma.masked_equal(np.eye(50), 1), ["a"] * 50, "Row 1: x"),
    ],
)
def test_doubtful_input_is_refused(model, x, y, message):
    with pytest.raises(Invalid, match=message):
        model.teach(x, y)
    assert model.status().position.stored == 0


def test_an_error_counts_rows_from_the_start_of_the_whole_input(model):
    x, y = blobs(batches.ROWS + 500)
    x[batches.ROWS + 6, 2] = np.nan
    with pytest.raises(
        Invalid, match=r"Row 10007: x\[2\].*first 10,000 rows were stored"
    ) as caught:
        model.teach(x, y)
    assert caught.value.stored == model.status("learned").position.stored == batches.ROWS
    with pytest.raises(Invalid, match="Row 10007"):
        model.predict(x)


def test_batches_are_bounded_in_bytes(model, sent, monkeypatch):
    monkeypatch.setattr(batches, "BYTES", 2000)
    texts = [f"{n} " + "word " * (n % 7 * 30) for n in range(40)]
    assert model.teach(texts, ["a", "b"] * 20).accepted == 40
    sizes = [len(request.content) for request in sent if request.method == "POST"]
    assert len(sizes) > 5 and max(sizes) <= 2000
    assert [x["text"] for x, _ in held(model)] == texts


def test_ids_and_labels_may_hold_anything(model):
    words = ["a/b", "50% ?#", "é ☃", "../..", "%2F", "a b+c"]
    model.teach([*words, "dots"], [*words, ".."], ids=[*words, "dots"])
    model.retire_class("..")
    for word in words:
        assert [each.id for each in model.exemplars(y=word)] == [word]
        model.rename_class(word, f"{word}!")
        model.erase(word)
    assert held(model) == []


def test_an_id_is_never_taken_for_a_position(model):
    model.teach(["one", "two"], [True, False])
    with pytest.raises(NotFound):
        model.erase(1)
    model.erase(position=1)
    assert [each.x for each in model.exemplars(y=False)] == [{"text": "two"}]


def test_the_environment_gives_address_and_key_but_no_proxy(start_server, monkeypatch):
    server = start_server(env={"EVERLEARN_API_KEY": "a-key-that-is-long-enough-to-use"})
    monkeypatch.setenv("EVERLEARN_URL", server.url)
    monkeypatch.setenv("EVERLEARN_API_KEY", server.env["EVERLEARN_API_KEY"])
    monkeypatch.setenv("ALL_PROXY", "unusable://127.0.0.1")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    assert Client().models() == []
    with pytest.raises(NotAllowed):
        Client(key="wrong").models()
