"""Alerts come with their cause and go with it, and the uploads show which rows to undo."""

import re

import numpy as np
import pytest

from servers import ROOT, blobs, eventually, refused

QUIET = {"rehearsal": {"idle": False}, "network": {"hidden": [16]}}
NAMES = np.array(["ant", "bee", "cat", "dog"])


def alerts(model, kind=None):
    return [each for each in model.status()["alerts"] if kind in (None, each["kind"])]


def uploads(model):
    return model.call("GET", "uploads")["uploads"][::-1]


def test_a_bad_batch_is_flagged_stands_apart_and_is_undone(each_server):
    model, (x, y) = each_server.model(**QUIET), blobs(3000)
    model.teach(x[:2500], NAMES[y[:2500]])
    for start in 2500, 2600:
        model.teach(x[start : start + 100], NAMES[y[start : start + 100]])
    before = model.call("GET", "quality")["all_time"]
    assert alerts(model) == []

    model.teach(x[2700:2800], NAMES[(y[2700:2800] + 1) % 4])
    (alert,) = (each for each in alerts(model) if each["subject"] == "exemplars")
    assert alert["kind"] == "contradiction" and "2701 to 2800" in alert["detail"]
    listed = each_server.http.get("/v1/models").json()["models"]
    assert alert in next(each for each in listed if each["name"] == model.name)["alerts"]
    gauge = f'everlearn_alerts{{kind="contradiction",model="{model.name}"}} '
    assert f"{gauge}0" not in (text := each_server.http.get("/metrics").text) and gauge in text
    spans = [(each["from"], each["to"], each["suspect"]) for each in uploads(model)]
    assert spans == [(1, 2500, False), (2501, 2700, False), (2701, 2800, True)]

    model.call("POST", "undo", {"from": 2701, "to": 2800})
    assert alerts(model) == [] and model.status()["quality"]["accuracy"] > 0.99
    assert model.call("GET", "quality")["all_time"] == pytest.approx(before)
    assert [each["undone"] for each in uploads(model)] == [False, False, True]
    for event in "raised", "cleared":
        assert f"{model.name} {event} an alert (contradiction)" in each_server.log


def test_good_labels_clear_a_contradiction_whose_time_was_steady(server):
    model, (x, y) = server.model(**QUIET), blobs(2000)
    model.teach(x[:1000], y[:1000])
    model.teach(x[1000:1040], (y[1000:1040] + 1) % 4)
    raised = alerts(model, "contradiction")[0]
    model.teach(x[1040:1100], y[1040:1100])
    assert alerts(model, "contradiction")[0]["since"] == raised["since"]
    for part in np.split(np.arange(1100, 2000), 3):
        model.teach(x[part], y[part])
    assert alerts(model) == []


def test_a_lost_class_is_named_until_a_restore_which_can_be_previewed(server):
    model, (x, y) = server.model(**QUIET), blobs(3000)
    model.teach(x[:2000], NAMES[y[:2000]])
    snapshot, good = model.call("POST", "snapshots")["id"], model.status()["quality"]
    for part in np.split(np.arange(2000, 3000), 10):
        model.teach(x[part], NAMES[np.maximum(y[part], 1)])
    assert [each["subject"] for each in alerts(model, "class")] == ["ant"]
    (ant,) = (each for each in model.call("GET", "quality")["classes"] if each["y"] == "ant")
    assert ant["lost"] and ant["forgetting"]["now"] < 0.3 < ant["forgetting"]["best"]

    model.teach(x[:1], np.array(["eel"]))
    preview = model.call("GET", f"snapshots/{snapshot}")
    assert (preview["classes"], preview["classes_lost"]) == (4, ["eel"])
    assert preview["includes"]["rows"] == 2000
    assert model.call("POST", f"snapshots/{snapshot}/restore")["reversed"] == preview["reversed"]
    assert alerts(model) == [] and model.status()["quality"]["accuracy"] == good["accuracy"]


def sets_of(y, sets):
    return [sets[each] for each in y]


def test_one_of_several_labels_is_named_when_it_vanishes_until_that_is_undone(server):
    model, (x, y) = server.model("multilabel", **QUIET), blobs(2600)
    for part in np.split(np.arange(2000), 4):
        model.teach(x[part].tolist(), sets_of(y[part], [["bug"], ["bug", "ui"], ["auth"], []]))
    assert alerts(model) == []
    for part in np.split(np.arange(2000, 2600), 6):
        model.teach(x[part].tolist(), sets_of(y[part], [["bug"], ["bug"], ["auth"], []]))
    (alert,) = alerts(model, "class")
    assert alert["detail"].startswith('Class "ui" is lost')
    classes = model.call("GET", "quality")["classes"]
    assert [each["y"] for each in classes if each["lost"]] == ["ui"]
    assert [each["y"] for each in classes if each["forgetting"]["now"] < 0.3] == ["ui"]
    model.call("POST", "undo", {"from": 2001, "to": 2600})
    assert alerts(model) == []


def test_one_of_several_labels_is_named_when_it_slips_until_it_is_retired(server):
    forgetful = QUIET | {"rehearsal": {"replay": 0, "idle": False}}
    model, x = server.model("multilabel", **forgetful), blobs(6000, classes=1)[0]
    model.teach(x[:2000].tolist(), [["old"]] * 2000)
    x[2000:, 0] += 1.5
    model.teach(x[2000:].tolist(), [["new"]] * 4000)
    (alert,) = alerts(model, "class")
    assert alert["detail"].startswith('Class "old" has slipped')
    model.call("DELETE", "classes/old")
    assert alerts(model, "class") == []


def test_a_model_whose_rows_have_had_no_label_yet_can_be_loaded_again(server):
    model = server.model("multilabel", **QUIET)
    for start in 0, 2:
        model.teach([[start], [start + 1]], [[], []])
    model.call("POST", f"snapshots/{model.call('POST', 'snapshots')['id']}/restore")
    assert model.status()["fault"] is None and model.predict([[1]]) == [[]]


def test_the_prometheus_rules_name_real_metrics_and_cover_every_kind(server):
    model, rules = server.model(), (ROOT / "deploy/prometheus-rules.yml").read_text()
    metrics = server.http.get("/metrics").text
    assert all(f"\n{name}{{" in metrics for name in re.findall(r"everlearn_\w+", rules))
    kinds = re.findall(f'everlearn_alerts{{kind="(.*)",model="{model.name}"', metrics)
    ruled = "|".join(re.findall(r'kind=~?"(.*?)"', rules)).split("|")
    assert sorted(kinds) == sorted([*ruled, "fault"]) and "everlearn_model_fault" in rules


def test_labels_that_differ_in_case_are_flagged_until_merged(server):
    model = server.model(**QUIET)
    model.teach([[1], [2], [3]], ["spam", "ham", "Spam"])
    assert '["spam","Spam"]' in alerts(model, "class")[0]["detail"]
    model.call("PATCH", "classes/Spam", {"y": "spam"})
    assert alerts(model) == []


def test_labels_that_the_inputs_do_not_bear_on_are_flagged(server):
    model, (x, _) = server.model(**QUIET), blobs(2500)
    model.teach(x, np.random.default_rng(1).random(2500) < 0.3)
    assert "baseline" in alerts(model, "quality")[0]["detail"]


def orders(start, rows):
    rng = np.random.default_rng(start)
    return [
        {"n": n, "id": f"o{n}", "day": str(np.datetime64("2024-01-01") + n // 50)}
        | {"amount": float(rng.lognormal(4, 0.5)), "country": str(rng.choice(["NZ", "AU"]))}
        for n in range(start, start + rows)
    ]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda row: {"amount": 100 * row["amount"]}, [("inputs", "amount")]),
        (lambda row: {"country": row["country"].lower()}, [("inputs", "country")]),
        (lambda row: {"amount": None, "sum": 1}, [("fields", "amount"), ("fields", "sum")]),
    ],
)
def test_changed_inputs_are_named_without_labels(server, change, named):
    model, rows = server.model(**QUIET), orders(0, 600)
    model.teach(rows, [row["amount"] > 50 for row in rows])
    fingerprint = model.status()["fingerprint"]
    model.answers(orders(5000, 200))
    assert alerts(model) == []
    model.answers([row | change(row) for row in orders(5200, 200)])
    assert [(each["kind"], each["detail"].split('"')[1]) for each in alerts(model)] == named
    for start in range(5400, 5800, 20):
        model.answers(orders(start, 20))
    assert alerts(model) == [] and model.status()["fingerprint"] == fingerprint
    model.teach([row | change(row) for row in orders(600, 200)], [True, False] * 100)
    assert "being taught" in alerts(model, named[0][0])[0]["detail"]


def test_single_rows_read_as_one_upload(server):
    model, (x, y) = server.model(**QUIET), blobs(560)
    model.teach(x[:500], y[:500])
    for row in range(500, 560):
        model.teach(x[[row]], y[[row]])
    assert [each["rows"] for each in uploads(model)] == [500, 60]
    assert model.status()["quality"]["count"] == model.call("GET", "quality")["recent"]["count"]


def test_a_label_is_assumed_once_and_a_real_one_corrects_it(each_server):
    model, (x, y) = each_server.model(**QUIET), blobs(340, classes=2)
    model.teach(x[:300], y[:300] == 1)
    ids = np.array([f"p{n}" for n in range(40)])
    model.answers(x[300:], ids=ids)
    model.call("POST", "labels", {"id": "p0", "y": True})
    model.teach(x[301:302], np.array([True]), ids[1:2])
    for assume, cause in (("no", 1), "booleans"), ((False, 999), "below days"):
        rule = {"assume": dict(zip(("y", "after_days"), assume, strict=True))}
        refused(model.request("PATCH", json={"late_labels": rule}), 422, cause)
    model.call("PATCH", json={"late_labels": {"assume": {"y": False, "after_days": 1}}})
    backdate = "UPDATE pending SET created_at = created_at - 90000 WHERE number <= 30 AND model_id"
    each_server.sql(f"{backdate} IN (SELECT id FROM models WHERE name = :name)", name=model.name)
    eventually(lambda: model.status()["position"]["learned"] == 330)
    assert (uploads(model)[-1]["kind"], uploads(model)[-1]["rows"]) == ("assumed", 28)
    assert [model.call("GET", f"exemplars/p{n}")["y"] for n in range(3)] == [True, True, False]
    count = model.status()["quality"]["count"]
    assert model.call("POST", "labels", {"id": "p2", "y": True}, wait="learned")["corrected"] == 1
    assert model.status()["quality"]["count"] == count and alerts(model) == []
    ended = model.call("PATCH", json={"late_labels": {"assume": None}})
    assert ended["spec"]["late_labels"]["assume"] is None


def rows_of(x, y, **more):
    return [{"x": a, "y": b} | more for a, b in zip(x.tolist(), y, strict=True)]


def test_an_evaluation_weighs_rows_and_counts_unknown_labels_as_wrong(server):
    model, (x, y) = server.model(classes=[0, 1, 2, 3], **QUIET), blobs(500)
    refused(model.request("POST", "evaluations", rows_of(x[:1], [0])), 409, "learned nothing")
    model.teach(x[:400], y[:400])
    before, right = model.status(), model.accuracy(x[400:], y[400:])
    rows = rows_of(x[400:], y[400:].tolist()) + rows_of(x[:1], [9], weight=100)
    told = model.call("POST", "evaluations", rows)
    assert told["accuracy"] == pytest.approx(right / 2) and told["unknown_labels"] == [9]
    assert told["classes"][-1] == {"y": 9, "count": 100, "precision": None, "recall": 0}
    assert all(model.status()[key] == before[key] for key in ("position", "fingerprint", "classes"))


def test_each_output_counts_alike_in_the_headline(server):
    model, rng = server.model("regression", **QUIET), np.random.default_rng(0)
    x = rng.standard_normal((1500, 2))
    y = np.column_stack([1000 * x[:, 0], rng.standard_normal(1500)])
    model.teach(x, y)
    large, small = (each["recent"] for each in model.call("GET", "quality")["outputs"])
    assert large["relative_error"] < 0.3 and small["relative_error"] > 0.9
    assert model.status()["quality"]["relative_error"] > 0.45
    assert model.call("GET", "quality")["history"][-1]["relative_error"] > 0.45
    told = model.call("POST", "evaluations", rows_of(x, y.tolist()))
    errors = np.abs(np.array(model.predict(x)) - y).mean(axis=0)
    assert [each["absolute_error"] for each in told["outputs"]] == pytest.approx(errors)


def test_figures_of_all_time_say_so_and_are_no_recent_metric(server):
    model, x = server.model("regression", **QUIET), blobs(400)[0]
    gauge = f'everlearn_quality{{figure="absolute_error",model="{model.name}"}}'
    model.teach(x, x[:, 0])
    assert model.status()["quality"]["period"] == "recent"
    assert gauge in server.http.get("/metrics").text
    model.call("DELETE", "exemplars/1", by="position")
    assert model.status()["quality"]["period"] == "all_time"
    assert gauge not in server.http.get("/metrics").text


def test_sets_of_labels_are_scored_from_teaching_and_late_labels(server):
    model, (x, y) = server.model("multilabel", **QUIET), blobs(700)
    sets = sets_of(y, [["a"], ["a", "b"], ["c"], []])
    model.teach(x[:600].tolist(), sets[:600])
    quality = model.call("GET", "quality")
    assert quality["recent"]["f1"] > 0.8 > quality["recent"]["baseline_f1"]
    (a,) = (each for each in quality["classes"] if each["y"] == "a")
    assert a["seen"] == a["held"] == (y[:600] < 2).sum()
    ids = [f"r{n}" for n in range(100)]
    model.answers(x[600:].tolist(), ids=ids)
    for labels in [["c"]] * 100, sets[600:]:
        late = [{"id": id, "y": each} for id, each in zip(ids, labels, strict=True)]
        model.call("POST", "labels", late, wait="learned")
    model.call("PATCH", "classes/b", {"y": "a"})
    after = model.call("GET", "quality")["all_time"]
    assert after["count"] == quality["all_time"]["count"] + 100 and after["f1"] > 0.8
    assert model.call("POST", "evaluations", rows_of(x[:9], [["z"]] * 9))["recall"] == 0


def test_weights_count_in_the_figures_within_the_cap(server):
    model, (x, y) = server.model(**QUIET), blobs(602, classes=2)
    model.teach(x[:600], y[:600])
    for row, weight, least, most in (600, 5, 5, 5), (601, 1e9, 20, 25):
        before = model.status()["quality"]["count"]
        model.call("POST", "exemplars", rows_of(x[[row]], [0], weight=weight), wait="learned")
        assert least <= model.status()["quality"]["count"] - before <= most
    assert model.call("GET", "quality")["rare_class"]["roc_area"] > 0.9
