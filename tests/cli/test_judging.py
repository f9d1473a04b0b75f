"""Evaluations, backtests, and the commands that watch and steer a model."""

import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from everlearn import Client, Invalid
from everlearn.cli.backtest.pictures import Chart
from everlearn.cli.reading import text_table
from everlearn.client import evaluation
from servers import Failed, blobs

QUICK = {"network": {"hidden": [8]}, "rehearsal": {"idle": False}}
X = np.random.default_rng(0).normal(size=(600, 2)).round(3)
ANSWERS = {
    "classification": ["rare" if a > 1.3 else "usual" for a, _ in X],
    "multilabel": [["a"] * bool(a > 0) + ["b"] * bool(b > 0) for a, b in X],
    "regression": (X * [3, 100]).tolist(),
}


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


def saved(**columns):
    with Path("rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return "rows.csv"


def roughly(value):
    """Predictions are rounded on their way to the client."""
    if isinstance(value, dict):
        return {key: roughly(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(roughly, value))
    return pytest.approx(value, rel=1e-4, abs=1e-6) if isinstance(value, float) else value


@pytest.mark.parametrize("task", ANSWERS)
def test_rows_beyond_one_request_get_the_figures_of_one(server, client, monkeypatch, task):
    model, y = client.model(server.model(task, **QUICK).name), list(ANSWERS[task])
    model.teach(X[:250], y[:250])
    y[-1] = {"classification": "new", "multilabel": ["new"], "regression": [None, 2]}[task]
    weights = np.linspace(0.5, 9, len(X))
    whole = model.evaluate(X, y, weights=weights)
    monkeypatch.setattr("everlearn.limits.ROWS", 100)
    monkeypatch.setattr(evaluation, "ROWS_AT_ONCE", 250)
    in_parts = model.evaluate(X, y, weights=weights)
    assert in_parts == roughly(whole)
    assert whole["rows"] == 600 and model.status().position.stored == 250
    with pytest.raises(Invalid, match="Row 600: weight"):
        model.evaluate(X, y, weights=[1] * 599 + [0])
    with pytest.raises(Invalid, match="Row 600: y"):
        model.evaluate(X, [*y[:-1], None])
    with pytest.raises(Invalid, match="no rows"):
        model.evaluate([], [])


def test_evaluating_a_file(server, client, run):
    model = client.model(server.model(classes=["rare", "usual"], **QUICK).name)
    records, y = [{"a": a, "b": b} for a, b in X.tolist()], ANSWERS["classification"]
    model.teach(records[:250], y[:250])
    file = saved(a=X[:, 0], b=X[:, 1], y=[*y[:-2], "new", ""])
    said, expected = run("evaluate", model.name, file, "--target", "y"), [*y[:-2], "new"]
    area = model.evaluate(records[:-1], expected)["rare_class"]["roc_area"]
    assert re.search(f"ROC area +{area:.3f} +0.500", said.out) and "know 'new'" in said.out
    assert "Left out 1 row" in said.err and model.status().position.stored == 250


def test_a_long_file_is_evaluated_in_parts_and_raises_no_alert(server, client, run, monkeypatch):
    model, y = client.model(server.model(**QUICK).name), ANSWERS["classification"]
    model.teach([{"a": a, "b": b} for a, b in X.tolist()], y)
    file = saved(a=X[:, 0], b=X[:, 1] + 1000, y=[*y[:-1], "new"])
    words = "evaluate", model.name, file, "--target", "y", "--json"
    whole = json.loads(run(*words).out)
    monkeypatch.setattr(text_table, "CHUNK_ROWS", 200)
    assert json.loads(run(*words).out) == roughly(whole) and whole["unknown_labels"] == ["new"]
    assert model.status().alerts == []
    model.predict([{"a": a, "b": b + 1000} for a, b in X.tolist()])
    assert [alert.kind for alert in model.status().alerts] == ["inputs"]


def test_an_alert_leads_to_the_upload_and_its_undoing(server, client, run):
    model, (x, y) = client.model(name := server.model(**QUICK).name), blobs(900)
    for start in range(0, 800, 200):
        model.teach(x[start : start + 200], y[start : start + 200])
    assert "answers from snapshot" in run("pin", name, "now").out
    model.teach(x[800:], [next(other for other in y if other != label) for label in y[800:]])
    alert, snapshot = model.status().alerts[0], model.snapshots()[0]
    assert alert.kind == "contradiction" and snapshot.includes["rows"] == 800
    assert f"{name}: {alert.detail}" in run("status").out
    assert alert.detail in (said := run("status", name).out) and "had learned 800 rows" in said
    assert f"`everlearn uploads {name}`" in said
    assert "would undo 100 rows" in run("restore", name, snapshot.id, "--dry-run").out
    listed = run("uploads", name)
    assert re.search(r"\n801 +900 +100 .*suspect", listed.out)
    assert "Took back 100 rows" in run(*re.search("`everlearn (.*)`", listed.err)[1].split()).out
    assert json.loads(run("uploads", name, "--json").out)[0]["undone"]
    assert "prove better" in run("pin", name, "if-better").out
    assert "newest" in run("pin", name, "live").out and model.status().pinned_at is None
    with pytest.raises(Failed, match="'best' is not a snapshot"):
        run("pin", name, "best")
    for rule in {"y": model.status().classes[0], "after_days": 30}, None:
        assert model.change(late_labels={"assume": rule}).spec["late_labels"]["assume"] == rule


def backtest(run, file, *options):
    return json.loads(run("backtest", file, "--target", "y", "--json", *options).out)


@pytest.mark.parametrize(
    ("columns", "options", "headline"),
    [
        ({"y": X[:, 0] > 0}, [], "accuracy"),
        ({"y": map(json.dumps, ANSWERS["multilabel"])}, [], "F1"),
        ({"y": 3 * X[:, 0]}, [], "mean error"),
        ({"y": X[:, 0], "z": 100 * X[:, 1]}, ["--target", "z"], "R squared"),
    ],
)
def test_a_backtest_beats_the_baselines_on_each_task(run, columns, options, headline):
    file = saved(a=X[:, 0], b=X[:, 1], **columns)
    said = run("backtest", file, "--target", "y", "--batch", 100, *options).out
    assert f"By {headline}, Everlearn did better" in said and re.search(r"\|.*####", said)


def test_a_backtest_learns_no_label_before_its_time(run, monkeypatch):
    """Each label is noise, but comes twice running with an input that gives it away."""
    y = np.random.default_rng(1).choice(["p", "q"], 30).repeat(2)
    file = saved(pair=[f"pair{n // 2}" for n in range(60)], y=y)
    monkeypatch.setattr(text_table, "CHUNK_ROWS", 7)  # so that the delay reaches across chunks
    for delay in 0, 2:
        found = backtest(run, file, "--batch", 1, "--delay", delay)
        latest = np.mean(y[delay + 1 :] == y[: -delay - 1])
        assert found["scored"] == 59 - delay
        assert found["figures"]["latest label"]["accuracy"] == pytest.approx(latest)
    assert found["figures"]["Everlearn"]["accuracy"] < 0.7
    with pytest.raises(Failed, match="60 rows and a delay of 60"):
        backtest(run, file, "--delay", 60)


def test_a_rare_class_is_judged_by_its_ranking_and_its_name_stays_text(run):
    rare = "<script>&\x1b"
    file = saved(a=X[:, 0], y=np.where(X[:, 0] > 1.3, rare, "usual"))
    said = run("backtest", file, "--target", "y", "--batch", 100, "--svg", "out.svg").out
    assert "By ROC area, Everlearn did better" in said and "\x1b" not in said
    assert re.search(r"ahead in [1-3] of the chart's [23] stretches", " ".join(said.split()))
    picture = ElementTree.parse("out.svg").getroot()
    assert repr(rare) in picture.find("{*}title").text and len(picture.findall("{*}polyline")) == 3
    with pytest.raises(Failed, match=r"must end in \.svg"):
        backtest(run, file, "--svg", file)


@pytest.mark.parametrize(
    ("values", "span"),
    [
        ([0.367, 0.878], (0.2, 1)),
        ([0.55, 1], (0.2, 1)),
        ([0.1, 0.55], (0, 0.8)),
        ([-3, 0.9], (-3, 1)),
        ([1, 1], (0.6, 1)),
        ([None, None], (0, 1)),
    ],
)
def test_a_charts_scale_is_round(values, span):
    assert Chart("", "accuracy", [1, 2], {"": values}).span() == pytest.approx(span)
