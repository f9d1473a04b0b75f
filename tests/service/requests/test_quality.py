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


def overlapping(rows, classes, seed, noise=1.0):
    centres = np.random.default_rng(99).standard_normal((classes, 16))
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return (centres[y] + noise * rng.standard_normal((rows, 16))).astype(np.float32), y


@pytest.mark.parametrize(("classes", "capacity"), [(4, 200), (150, 200), (1000, 10_000)])
def test_forgetting_has_a_figure_at_any_size_and_chance_is_no_slip(server, classes, capacity):
    model = server.model(memory={"capacity": capacity}, rehearsal={"idle": False})
    model.teach(*overlapping(8000, classes, seed=0, noise=0.5))
    figures = [each["forgetting"] for each in model.call("GET", "quality")["classes"]]
    assert [each["note"] for each in figures] == [None] * classes
    now, best, rows = (np.array([f[key] for f in figures]) for key in ("now", "best", "held_out"))
    accuracy = model.accuracy(*overlapping(2000, classes, seed=1, noise=0.5))
    assert now.mean() == pytest.approx(accuracy, abs=0.15)
    assert np.mean(best - now) < 0.05 and np.mean(best - now > rows**-0.5) < 0.01


def classes_of(model):
    return {each["y"]: each for each in model.call("GET", "quality")["classes"]}


def displaced(server, capacity, rows, gap=0.2):
    """Class 3 comes to lie within `gap` of where class 0 was, and nothing is replayed."""
    model = server.model(memory={"capacity": capacity}, rehearsal={"replay": 0, "idle": False})
    x, y = blobs(2000 + rows, classes=3)
    model.teach(x[:2000], y[:2000])
    model.teach(x[2000:] + np.float32(gap), np.where(y, y, 3)[2000:])
    return model


@pytest.mark.parametrize(("capacity", "rows"), [(200, 1200), (5000, 2000)])
def test_forgetting_shows_for_a_class_that_has_stopped_arriving(server, capacity, rows):
    model = displaced(server, capacity, rows)
    model.teach([[9] * 6], [99])
    figures = {y: each["forgetting"] for y, each in classes_of(model).items()}
    lost = [figures[c]["best"] - figures[c]["now"] for c in range(3)]
    assert lost[0] > 0.15 and max(lost[1:]) < 0.05
    assert figures[99]["now"] is None and "Too few" in figures[99]["note"]


def test_exemplars_retired_as_untrue_are_counted_for_their_own_class_alone(server):
    model = displaced(server, 200, 2000, gap=0)
    old = classes_of(model)[0]
    assert old["retired"] > 0 and "no longer true" in old["forgetting"]["note"]
    model.call("DELETE", "classes/0")
    model.teach([[9] * 6], [99])
    assert classes_of(model)[99]["retired"] == 0


def test_forgetting_counts_the_newest_rows_say_in_the_answers(server):
    model, (x, y) = server.model(rehearsal={"idle": False}), overlapping(6000, 10, seed=0)
    for part in np.split(np.argsort(y // 2, kind="stable"), 24):
        model.teach(x[part], y[part])
    now = [each["forgetting"]["now"] for each in model.call("GET", "quality")["classes"]]
    assert np.mean(now) == pytest.approx(model.accuracy(*overlapping(2000, 10, seed=1)), abs=0.07)


@pytest.mark.parametrize(("rows", "slack"), [(240, 0.15), (1500, 0.07)])
def test_the_threshold_table_holds_on_new_rows_after_an_upload(server, rows, slack):
    """The upload is sorted by class, so the answers given on arrival say nothing."""
    model, (x, y) = server.model(), overlapping(rows, 6, seed=0, noise=1.5)
    model.teach(x[y.argsort()], np.sort(y), wait="settled")
    quality, (x, y) = model.call("GET", "quality"), overlapping(3000, 6, seed=1, noise=1.5)
    said, confidence = np.array([(a["y"], a["confidence"]) for a in model.answers(x, top=0)]).T
    for table in quality["thresholds"].values():
        for line in table[:6]:
            sure = confidence >= line["confidence"]
            assert line["answered"] == pytest.approx(sure.mean(), abs=slack)
            assert line["precision"] == pytest.approx((said == y)[sure].mean(), abs=slack)
    for each in quality["classes"]:
        line = each["thresholds"][4]
        sure = (said == each["y"]) & (confidence >= line["confidence"])
        assert line["precision"] == pytest.approx((said == y)[sure].mean(), abs=2 * slack)


def test_the_recent_threshold_table_of_a_stream_shows_its_drift(server):
    model, (x, y) = server.model(rehearsal={"idle": False}), blobs(5000)
    model.teach(x[:4000], y[:4000])
    assert model.call("GET", "quality")["thresholds_from"]["recent"] == "held_out"
    for part in np.split(np.arange(4000, 5000), 5):
        model.teach(x[part], (y[part] + (part >= 4800) * (1 + part % 3)) % 4)
    quality = model.call("GET", "quality")
    assert quality["thresholds_from"] == {"recent": "arrivals", "all_time": "held_out"}
    assert quality["thresholds"]["recent"][0]["precision"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("ids", [None, np.arange(600).astype(str)], ids=["bare", "with ids"])
def test_rows_sent_again_are_not_scored(server, ids):
    model, (x, y) = server.model(rehearsal={"idle": False}), noisy(600, seed=0)
    model.teach(x, y, ids)
    before = model.call("GET", "quality")
    model.teach(x, y, ids)
    model.teach(x[:1], y[:1], None if ids is None else ids[:1])
    after = model.call("GET", "quality")
    assert all(after[period] == before[period] for period in ("recent", "all_time"))
    assert sum(each["seen"] for each in after["classes"]) == 1201

    model.teach(x[[0, 0, 0]] + 1, y[[0, 0, 0]])  # all three are answered before any is learned
    assert model.call("GET", "quality")["all_time"]["count"] == before["all_time"]["count"] + 3


@pytest.mark.parametrize("into", [None, 0], ids=["retired", "merged"])
def test_a_new_class_inherits_nothing_from_the_one_that_had_its_number(server, into):
    model, (x, y) = server.model(rehearsal={"idle": False}), noisy(2400, seed=0)
    y = np.where(y, 1, 0)
    model.teach(x, y)
    model.answers(x[y == 1][:1] + 0.01, ids=np.array(["late"]))
    assert classes_of(model)[1]["forgetting"]["best"] > 0.8
    model.call(*(("DELETE", "classes/1") if into is None else ("PATCH", "classes/1", {"y": into})))
    model.teach(x[y == 0][:2] + 0.01, np.array([7, 7]))
    model.call("POST", "labels", {"id": "late", "y": 0}, wait="learned")

    quality, new = model.call("GET", "quality"), classes_of(model)[7]
    assert [new[key] for key in ("seen", "held", "retired")] == [2, 2, 0]
    assert (new["precision"], new["recall"]) == (None, 0)
    assert new["forgetting"]["best"] == new["forgetting"]["now"]
    assert quality["confusions"] == [{"y": 7, "predicted": 0, "count": 2}]
    for figures in (quality["recent"], quality["all_time"]):
        expected = pytest.approx(1 - 2 / figures["count"])
        assert (figures["accuracy"], figures["baseline_accuracy"]) == (expected, expected)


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
