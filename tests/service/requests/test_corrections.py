"""One correction is enough, and a person is shown the rows that are worth their time."""

import numpy as np
import pytest

from servers import STILL, blobs, held_up, refused

TOPICS = {"billing": "refund money card charge", "delivery": "parcel late courier box"}
FILLER = ["my", "the", "is", "why", "today", "again", "still", "was", "not", "help", "need", "new"]


def tickets(count, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(list(TOPICS), count).tolist()
    return [" ".join([*rng.choice(TOPICS[t].split(), 2), *rng.choice(FILLER, 5)]) for t in y], y


def taught(server, rows=300, **spec):
    model = server.model(**STILL | spec)
    model.teach(*tickets(rows), [f"t{n}" for n in range(rows)])
    return model


def correct(model, *rows):
    changes = model.call("POST", "corrections", list(rows))["corrections"]
    return [(change["before"], change["after"]) for change in changes]


def test_one_call_corrects_a_taught_id_a_predicted_id_and_a_bare_input(each_server):
    model, (x, y) = taught(each_server), tickets(300)
    model.answers(["a refund for my card"], ["asked"])
    scored, other = model.call("GET", "quality")["all_time"], {*TOPICS} - {y[0]}
    rows = {"id": "t0", "y": other.pop()}, {"id": "asked", "y": "delivery"}
    changes = correct(model, *rows, {"x": "the courier lost my box", "y": "legal"})
    assert changes == [(y[0], rows[0]["y"]), ("billing", "delivery"), ("delivery", "legal")]
    asked = [x[0], "A refund for my card, please", "the courier lost my box"]
    assert model.predict(asked) == [after for _, after in changes]
    assert [row["id"] for row in model.memory(corrected=True)] == ["t0", "asked", None]
    assert model.call("GET", "quality")["all_time"] == scored
    model.call("DELETE", "exemplars/asked")
    assert model.predict(["a refund for my card"]) == ["billing"]


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_it_holds_after_a_restart_and_in_an_archive(start_server, stop):
    server = start_server()
    model = server.model("regression", memory={"capacity": 100}, **STILL)
    x, y = blobs(600)
    model.teach(x[1:300], y[1:300] + 0.5)
    assert correct(model, {"x": x[0].tolist(), "y": 53.1})[0][1] == 53.1
    model.teach(x[300:], y[300:] + 0.5)
    getattr(server, stop)()
    server.start()
    assert model.predict(x[:1]) == [53.1] and model.status()["memory"]["size"] == 100
    copy = server.model(None)
    copy.request("PUT", "archive", content=model.request("GET", "archive").content)
    assert copy.predict(x[:1]) == [53.1]
    assert copy.status()["fingerprint"] == model.status()["fingerprint"]


def test_another_replica_serves_it(start_server, new_postgres):
    one, other = map(start_server, [new_postgres()] * 2)
    model = taught(one)
    correct(model.on(other), {"x": "refund my card", "y": "delivery"})
    assert [model.on(each).predict(["refund my card"]) for each in (one, other)] == [
        ["delivery"]
    ] * 2


def test_the_newest_input_of_an_id_is_the_one_corrected(server):
    model = taught(server)
    model.answers(["an edited ticket", "an old draft"], ["t0", "t1"])
    model.teach(["the final text"], ["billing"], ["t1"])
    correct(model, {"id": "t0", "y": "legal"}, {"id": "t1", "y": "legal"})
    texts = [row["x"]["text"] for row in model.memory(y="legal")]
    assert texts == ["an edited ticket", "the final text"]


def test_other_case_and_spacing_leave_one_copy_to_erase(server):
    model = taught(server)
    model.teach(["Zqxjzvkwq owes me"], ["billing"], ["secret"])
    correct(model, {"x": "  zqxjzvkwq OWES  me", "y": "delivery"})
    assert [(row["id"], row["y"]) for row in model.memory(q="ZQXJZVKWQ")] == [
        ("secret", "delivery")
    ]
    model.call("DELETE", "exemplars/secret")
    assert b"qxjzvkwq" not in server.files().lower()


def test_a_class_made_by_a_slip_goes_away_and_can_come_again(server):
    model = taught(server)
    correct(model, {"id": "t0", "y": "biling"})
    correct(model, {"id": "t0", "y": "billing"})
    model.call("PATCH", "exemplars/t1", {"y": "delivry"})
    model.call("PATCH", "exemplars/t1", {"y": "delivery"})
    assert sorted(model.status()["classes"]) == sorted(TOPICS)
    model.answers(["late"], ["p"])
    assert model.call("POST", "labels", {"id": "p", "y": "biling"})["accepted"] == 1


def test_a_refusal_names_its_row_and_changes_nothing(server):
    model, good = taught(server, memory={"capacity": 2}), {"x": "fine", "y": "new"}
    before = model.status()
    for rows, status, cause in (
        ([good, {"id": "nobody", "y": "billing"}], 404, "Row 2.*nobody"),
        ([good, {"y": "billing"}], 422, "Row 2.*x or an id"),
        ([{"id": "t0", "y": "a"}, {"x": {"text": 3}, "y": "a"}], 422, "Row 2.*a number"),
        ([good, {"x": "b", "y": 7}], 422, "Row 2.*strings"),
        ([good] * 3, 409, "capacity"),
    ):
        refused(model.request("POST", "corrections", rows), status, cause)
    assert all(model.status()[key] == before[key] for key in ("position", "classes", "fingerprint"))


def test_a_restore_counts_the_corrections_that_it_reverses(server):
    model = taught(server)
    snapshot = model.call("POST", "snapshots")["id"]
    correct(model, {"x": "refund", "y": "delivery"}, {"x": "parcel", "y": "billing"})
    restored = model.call("POST", f"snapshots/{snapshot}/restore")
    assert restored["reversed"]["corrections"] == 2 and model.predict(["refund"]) == ["billing"]
    model.call("POST", f"snapshots/{restored['undo']}/restore")
    assert model.predict(["refund"]) == ["delivery"]


def test_review_puts_doubt_first_and_leaves_out_what_has_a_label(each_server):
    model = taught(each_server)
    x = ["refund money", *["refund parcel"] * 3, "card box late money", "help", "why", "need new"]
    model.answers(x, ["sure", "torn", "copy", "twin", "mixed", "labelled", "taught", "corrected"])
    model.call("POST", "labels", {"id": "labelled", "y": "billing"})
    model.teach(["why"], ["billing"], ["taught"])
    correct(model, {"id": "corrected", "y": "billing"})
    review = model.call("GET", "review")
    texts = [row["x"]["text"] for row in review["rows"]]
    assert set(texts[:2]) == {"refund parcel", "card box late money"} and review["waiting"] == 5
    assert texts[2:] == ["refund money", "refund parcel", "refund parcel"]
    first = model.call("GET", "review", limit=1)["rows"][0]
    assert first["confidence"] == model.answers([first["x"]])[0]["confidence"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_suspects_are_the_planted_labels_until_someone_vouches_for_them(server, task):
    model, (x, y) = server.model(task), blobs(600, classes=2)
    model.teach(x, np.where(np.arange(600) < 10, 1 - y, y), np.arange(600), wait="settled")
    found = model.call("GET", "exemplars", suspect=True, limit=10)["exemplars"]
    assert {int(row["id"]): round(row["suggestion"]) for row in found} == dict(enumerate(y[:10]))
    correct(model, {"id": found[0]["id"], "y": found[0]["y"]})
    assert found[0]["id"] not in [row["id"] for row in model.memory(suspect=True)]


def test_search_reads_ids_and_values_but_not_field_names(server):
    model = server.model(**STILL)
    x = [{"subject": "Große Café", "tags": ["VIP"]}, {"subject": 'a "café" 50%'}, {"subject": "x"}]
    model.teach(x, ["a", "b", "b"], ["T-100", "T-200", None])

    def found(words, **query):
        return [row["id"] for row in model.memory(q=words, limit=1, **query)]

    assert found("CAFÉ") == found("t-") == ["T-100", "T-200"] and found("subject") == []
    assert found("vip grosse") == ["T-100"] and found('"café"') == found("café", y="b") == ["T-200"]


def test_one_that_is_not_yet_stored_is_not_acknowledged(start_server, tmp_path):
    (go := tmp_path / "go").touch()
    model = taught(start_server(prelude=held_up(go)), rows=20)
    go.unlink()
    model.teach(["held up"], ["billing"], wait="stored")
    refused(model.request("POST", "corrections", {"id": "t0", "y": "billing"}, timeout=0), 503)
    queued = model.request("POST", "corrections", {"x": "new", "y": "billing"}, timeout=0)
    assert queued.status_code == 202 and queued.json()["position"]["stored"] == 22
