import math

import numpy as np
import pytest

from servers import STILL, blobs, refused


def label(model, labels):
    return model.call(
        "POST", "labels", [{"id": i, "y": y} for i, y in labels.items()], wait="learned"
    )


@pytest.fixture
def model(each_server):
    model = each_server.model(late_labels={"rows": 5}, **STILL)
    model.teach([[-1], [1]], [False, True])
    return model


def test_a_label_counts_once_and_missing_ids_are_named(model):
    assert model.answers([[-2], [2]], ids=["a", None])[0]["id"] == "a"
    first, again = (label(model, {"nobody": True, "a": False}) for _ in range(2))
    assert (first["accepted"], first["missing"]) == (1, ["nobody"])
    assert (again["accepted"], again["unchanged"], again["position"]["stored"]) == (0, 1, 3)
    assert [(row["x"], row["y"]) for row in model.memory() if row["id"]] == [([-2], False)]
    refused(model.request("POST", "labels", {"id": "a", "y": "yes"}), 422, "booleans")


def test_quality_is_scored_against_the_first_answer_served(model):
    (served,) = model.answers([[3]], ids=["t"])
    model.call("PATCH", json={"rehearsal": {"idle": True}})
    model.teach([[3]] * 50, [False] * 50, wait="settled")
    assert (served["y"], model.answers([[3]], ids=["t"])[0]["y"]) == (True, False)
    before = model.call("GET", "quality")["all_time"]
    label(model, {"t": True})
    after = model.call("GET", "quality")["all_time"]

    def added(figure):
        return after[figure] * after["count"] - before[figure] * before["count"]

    assert added("accuracy") == pytest.approx(1)
    assert added("log_loss") == pytest.approx(-math.log(served["confidence"]), abs=1e-6)


def test_a_chargeback_corrects_the_memory_and_the_figures(model):
    model.answers([[-2]], ids=[1001])
    label(model, {1001: False})
    assert model.call("GET", "quality")["all_time"]["accuracy"] == 1
    assert label(model, {1001: True})["corrected"] == 1
    quality = model.call("GET", "quality")
    for period in ("recent", "all_time"):
        assert (quality[period]["count"], quality[period]["accuracy"]) == (1, 0)
    assert [each["seen"] for each in quality["classes"]] == [1, 2]
    assert [row["y"] for row in model.memory() if row["id"] == "1001"] == [True]


def test_a_label_for_a_row_already_taught_is_not_scored_nor_is_its_correction(
    start_server, database
):
    server = start_server(database())
    model = server.model(**STILL)
    model.teach([[-1], [1]], [False, True], ["taught", None])
    model.answers([[-1], [2]], ids=["taught", "new"])
    for y in (False, True):
        label(model, {"taught": y, "new": not y})
        quality = model.call("GET", "quality")
        for period in ("recent", "all_time"):
            assert (quality[period]["count"], quality[period]["accuracy"]) == (1, not y)
        assert sum(each["seen"] for each in quality["classes"]) == 4
        model.call("POST", "snapshots")  # a checkpoint
        server.restart()


@pytest.mark.parametrize("parts", [1, 10])
def test_corrected_labels_leave_the_baseline_right(server, parts):
    """There are more of them than the recent figures cover, or than one journal entry holds."""
    model, ids = server.model(**STILL), np.arange(2500).astype(str)
    model.teach([[-1] * 6, [1] * 6], [False, True])
    model.answers(blobs(2500)[0], ids=ids)
    for y in (False, True):
        for part in np.split(ids, parts):
            label(model, dict.fromkeys(part.tolist(), y))
    quality = model.call("GET", "quality")
    assert (quality["recent"]["count"], quality["all_time"]["count"]) == (1000, 2500)
    for figures in (quality["recent"], quality["all_time"]):
        assert (figures["baseline_accuracy"], figures["baseline_log_loss"]) == (1, 0)


@pytest.fixture
def amounts(server):
    """A regression with 1,500 rows that wait for their labels."""
    model = server.model("regression", **STILL)
    model.teach([[-1] * 6, [1] * 6], [9, 11])
    model.answers(blobs(1500)[0], ids=np.arange(1500).astype(str))
    return model


def baseline_errors(model):
    quality = model.call("GET", "quality")
    return [quality[period]["baseline_absolute_error"] for period in ("recent", "all_time")]


def test_a_corrected_slip_of_the_pen_leaves_nothing_in_the_baseline(amounts):
    label(amounts, {0: 1e6})
    label(amounts, {id: 9 + id % 2 * 2 for id in range(1, 200)})
    label(amounts, {0: 9})
    assert baseline_errors(amounts) == pytest.approx([1, 1], abs=0.01)


def test_the_baseline_of_amounts_survives_old_corrections_and_an_erasure(amounts):
    label(amounts, {id: 9 + id % 2 * 2 for id in range(1500)})
    amounts.call("DELETE", "exemplars/1499")
    for part in np.split(np.arange(1400), 7):
        label(amounts, {id: 99 + id % 2 * 2 for id in part.tolist()})
    assert baseline_errors(amounts) == pytest.approx([1, 1], abs=0.01)


def test_pending_rows_are_bounded_by_count_and_age(model):
    model.answers([[i] for i in range(8)], ids=list("abcdefgh"))
    assert label(model, dict.fromkeys("abcde", True))["missing"] == list("abc")
    model.call("PATCH", json={"late_labels": {"days": 1e-9}})
    model.answers([[0]], ids=["i"])
    assert label(model, dict.fromkeys("gh", True))["missing"] == list("gh")


def test_amounts_and_records_can_be_labelled_late(each_server):
    model = each_server.model("regression")
    model.teach([{"size": 1}, {"size": 2}], [10, 20])
    (served,) = model.answers([{"size": 3, "colour": "red"}], ids=["t"])
    label(model, {"t": 25})
    label(model, {"t": 30.5})
    assert model.memory()[-1]["x"] == {"size": 3, "colour": "red"}
    figures = model.call("GET", "quality")["all_time"]
    assert figures["count"] == 1
    assert figures["absolute_error"] == pytest.approx(abs(30.5 - served["y"]))


def test_a_label_undone_by_a_restore_can_be_sent_again(each_server):
    model, (x, y) = each_server.model(), blobs(50)
    model.teach(x, y)
    snapshot = model.call("POST", "snapshots")["id"]
    model.answers(x[:1].tolist(), ids=["t"])
    label(model, {"t": 9})
    model.call("POST", f"snapshots/{snapshot}/restore")
    assert label(model, {"t": 9})["accepted"] == 1


def test_labels_follow_their_classes_through_renames_merges_and_retirements(each_server):
    model, x = each_server.model(**STILL), [[0], [5], [10], [15]]
    model.teach(x, list("abcd"))
    assert [answer["y"] for answer in model.answers(x, ids=list("0123"))] == list("abcd")
    label(model, {"0": "a", "1": "b", "3": "d"})
    model.call("PATCH", "classes/a", {"y": "renamed"})
    model.call("PATCH", "classes/b", {"y": "c"})
    model.call("DELETE", "classes/d")
    model.teach([[99]], ["d"])
    before = model.call("GET", "quality")["all_time"]["count"]

    answer = label(model, {"0": "renamed", "1": "c", "2": "c", "3": "c"})
    assert (answer["unchanged"], answer["accepted"], answer["corrected"]) == (2, 2, 1)
    quality = model.call("GET", "quality")
    assert quality["all_time"]["count"] == before + 1  # the answer served for "3" is no more
    assert {c["y"]: c["seen"] for c in quality["classes"]} == {"renamed": 2, "c": 5, "d": 1}


def test_a_restore_takes_a_correction_back_to_the_label_before_it(model):
    model.answers([[-2]], ids=["t"])
    label(model, {"t": False})
    snapshot = model.call("POST", "snapshots")["id"]
    label(model, {"t": True})
    undo = model.call("POST", f"snapshots/{snapshot}/restore")["undo"]
    assert label(model, {"t": False})["unchanged"] == 1
    model.call("POST", f"snapshots/{undo}/restore")
    assert label(model, {"t": True})["unchanged"] == 1


def test_rows_of_a_form_that_a_restore_has_undone_are_missing_until_it_is_undone(each_server):
    model = each_server.model()
    empty = model.call("POST", "snapshots")["id"]
    model.teach([[0], [1]], ["a", "b"])
    model.answers([[0]], ids=["t"])
    answer = model.call("POST", f"snapshots/{empty}/restore")
    model.teach(["a text"], ["a"])
    assert label(model, {"t": "a"})["missing"] == ["t"]
    undone = model.call("POST", f"snapshots/{answer['undo']}/restore")
    assert answer["reversed"]["pending_rows"] == undone["reinstated"]["pending_rows"] == 1
    assert label(model, {"t": "a"})["accepted"] == 1


@pytest.mark.parametrize("form", [lambda n: [n], lambda n: {"amount": n}], ids=["list", "record"])
def test_a_label_belongs_to_the_newest_input_of_its_id(each_server, form):
    model = each_server.model()
    model.teach([form(0), form(9)], ["a", "b"])
    model.answers([form(1), form(2), form(3)], ids=["edited", "twice", "twice"])
    label(model, {"edited": "a", "twice": "a"})
    model.answers([form(8), form(3)], ids=["edited", "twice"])
    answer = label(model, {"edited": "a", "twice": "a"})
    assert (answer["accepted"], answer["corrected"], answer["unchanged"]) == (1, 0, 1)
    held = {row["id"]: row["x"] for row in model.memory() if row["id"]}
    assert held == {"edited": form(8), "twice": form(3)}


def test_a_label_under_an_old_name_undoes_no_rename_merge_or_retirement(each_server):
    model, x = each_server.model(), [[0], [5], [10], [15]]
    model.teach(x, list("abcd"))
    model.answers(x * 2, ids=list("01234567"))
    retried, late = dict(zip("0123", "abcd", strict=True)), dict(zip("4567", "abcd", strict=True))
    label(model, retried)
    snapshot = model.call("POST", "snapshots")["id"]
    for old, new in ("a", "e"), ("e", "f"), ("b", "c"), ("c", "g"):
        model.call("PATCH", f"classes/{old}", {"y": new})
    model.call("DELETE", "classes/d")

    answer = label(model, retried | late)
    assert (answer["unchanged"], answer["accepted"], answer["retired"]) == (3, 3, ["3", "7"])
    assert [model.call("GET", f"exemplars/{id}")["y"] for id in "456"] == list("fgg")
    assert model.status()["classes"] == ["f", "g"]
    wrong = [{"id": "7", "y": "d"}, {"id": "6", "y": 1}]
    assert refused(model.request("POST", "labels", wrong), 422, "strings")["row"] == 2

    model.call("POST", f"snapshots/{snapshot}/restore")
    assert label(model, {"4": "f"})["accepted"] == 1
    assert model.status()["classes"] == list("abcd")
