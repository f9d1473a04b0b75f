import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from servers import blobs


def noisy(rows, seed):
    x, y = blobs(rows, classes=3, seed=seed)
    return x, np.where(np.random.default_rng(seed).random(rows) < 0.3, 0, y)


def test_the_figures_are_those_of_the_answers_served(each_server):
    model, (x, y) = each_server.model(rehearsal={"idle": False}), noisy(400, seed=1)
    model.teach(*noisy(3, seed=0))
    model.teach(*noisy(500, seed=2))
    before = model.call("GET", "quality")["all_time"]["count"]
    ids = [f"r{i}" for i in range(400)]
    said = np.array([answer["y"] for answer in model.answers(x, ids=np.array(ids))])
    labels = [{"id": id, "y": int(each)} for id, each in zip(ids, y, strict=True)]
    earlier = model.call("GET", "quality")
    model.call("POST", "labels", labels, wait="learned")
    quality = model.call("GET", "quality")

    right = (
        quality["all_time"]["accuracy"] * (before + 400) - earlier["all_time"]["accuracy"] * before
    )
    assert right == pytest.approx((said == y).sum())
    assert quality["all_time"]["accuracy"] > quality["all_time"]["baseline_accuracy"] > 0.4
    mistakes = (1 - quality["all_time"]["accuracy"]) * (before + 400)
    assert sum(each["count"] for each in quality["confusions"]) == pytest.approx(mistakes)
    assert sum(each["seen"] for each in quality["classes"]) == 903
    assert sum(each["held"] for each in quality["classes"]) == quality["memory"]["size"]


def test_forgetting_shows_for_a_class_that_has_stopped_arriving(server):
    x, y = blobs(12_000, classes=6, width=3)
    order = np.argsort(y // 2, kind="stable")
    states = {}
    for replay in (0, 1):
        model = server.model(memory={"capacity": 5000}, rehearsal={"replay": replay, "idle": False})
        for part in np.array_split(order, 12):
            model.teach(x[part], y[part])
        model.teach([[9, 9, 9]], [99])
        states[replay] = {c["y"]: c["forgetting"] for c in model.call("GET", "quality")["classes"]}
    lost = {r: max(states[r][c]["best"] - states[r][c]["now"] for c in range(4)) for r in states}
    assert lost[0] > 0.5 and lost[1] < 0.2
    assert states[1][99]["now"] is None and "Too few" in states[1][99]["note"]


def test_regression_figures_and_history_survive_a_restart(start_server, database):
    server, rng = start_server(database()), np.random.default_rng(0)
    model = server.model("regression", rehearsal={"idle": False})
    assert model.call("GET", "quality")["recent"]["count"] == 0
    for x in rng.standard_normal((20, 200, 2)):
        model.teach(x, 1e9 + 5 * x[:, 0] + rng.standard_normal(200))
    quality = model.call("GET", "quality")
    assert quality["recent"]["r2"] > 0.9
    assert quality["recent"]["absolute_error"] < quality["recent"]["baseline_absolute_error"] / 3
    assert quality["recent"]["interval_coverage"] == pytest.approx(0.9, abs=0.06)
    server.restart()
    assert model.call("GET", "quality") == quality and len(quality["history"]) >= 19


def test_metrics_do_not_grow_with_labels_or_paths(each_server):
    def samples():
        families = text_string_to_metric_families(each_server.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    model = each_server.model()

    def use(names):
        for name in names:
            model.teach([[len(name)]] * 200, [name] * 200)
            each_server.http.request("MOVE", f"/{name}")
            model.request("GET", f"nothing/{name}")
        return samples()

    use(["a", "b"])
    few, many = use(["c"]), use(["d" * i for i in range(1, 6)])
    assert len(many) == len(few)
    mine = {
        (s.name, s.labels.get("figure")): s.value
        for s in many
        if s.labels.get("model") == model.name
    }
    assert mine["everlearn_learned_rows_total", None] == 1600
    assert mine["everlearn_backlog_rows", None] == 0
    assert mine["everlearn_learning_rows_per_second", None] > 0
    assert ("everlearn_quality", "accuracy") in mine
    assert any(s.labels.get("route") == "/v1/models/{name}/exemplars" for s in many)


def test_a_first_upload_is_scored_from_its_second_chunk(server):
    model = server.model(rehearsal={"idle": False})
    model.teach(*blobs(1000))
    figures = model.call("GET", "quality")["all_time"]
    assert 700 < figures["count"] < 1000 and figures["accuracy"] > 0.9
