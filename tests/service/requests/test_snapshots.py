import pytest

from everlearn import limits
from everlearn.service.trainer import saving
from everlearn.store.snapshots import SnapshotRow
from servers import blobs, refused

STILL = {"rehearsal": {"idle": False}, "memory": {"capacity": 150}}


def whole(model):
    status = model.status("learned")
    return status["fingerprint"], status["classes"], model.memory()


def test_a_restore_brings_back_weights_and_memory_and_can_be_undone(each_server):
    model, (x, y) = each_server.model(**STILL), blobs(400)
    model.teach(x[:200], y[:200])
    good, snapshot = whole(model), model.call("POST", "snapshots", {"note": "good"})["id"]
    model.teach(x[200:], y[200:] + 1, key="bad")
    bad = whole(model)

    restored = model.call("POST", f"snapshots/{snapshot}/restore")
    assert (restored["undone"], restored["brought_back"]) == (200, 0)
    assert whole(model) == good != bad
    assert model.status()["position"] == {"stored": 400, "learned": 400}
    assert model.teach(x[:30], y[:30], key="bad")["position"]["stored"] == 430

    undone = model.call("POST", f"snapshots/{restored['undo']}/restore")
    assert (undone["undone"], undone["brought_back"]) == (30, 200)
    assert whole(model) == bad
    kinds = [(each["kind"], each["note"]) for each in model.call("GET", "snapshots")["snapshots"]]
    assert kinds == [("before-restore", "")] * 2 + [("requested", "good")]


def test_a_restore_undoes_a_field_of_the_wrong_type(each_server):
    model = each_server.model()
    snapshot = model.call("POST", "snapshots")["id"]
    model.teach([{"amount": "12,50"}], ["a"])
    model.call("PATCH", json={"memory": {"capacity": 1}})
    model.call("POST", f"snapshots/{snapshot}/restore")
    refused(model.send("predictions", [{"amount": 1}]), 409)
    model.teach([{"amount": 12.5}, {"amount": 1}], [1, 2])
    assert model.status()["memory"] == {"size": 1, "capacity": 1}


def test_requested_snapshots_are_bounded_and_can_be_deleted(server):
    model = server.model()
    ids = [model.call("POST", "snapshots")["id"] for _ in range(limits.SNAPSHOTS)]
    refused(model.request("POST", "snapshots"), 409, "Delete one")
    model.call("DELETE", f"snapshots/{ids[0]}")
    model.call("POST", "snapshots")
    for missing in (ids[0], "latest", 10**30):
        refused(model.request("POST", f"snapshots/{missing}/restore"), 404, "no snapshot")


def test_a_bad_batch_can_be_undone_by_someone_who_never_took_a_snapshot(start_server):
    prelude = "from everlearn.service.trainer import saving as s; s.FIRST_SNAPSHOT_SECONDS = 0"
    model, (x, y) = start_server(prelude=prelude).model(**STILL), blobs(400)
    model.teach(x[:200], y[:200])
    good = whole(model)
    for _ in range(2):
        model.teach(x[200:], y[200:] + 1)
    (automatic,) = model.call("GET", "snapshots")["snapshots"]
    assert model.call("POST", f"snapshots/{automatic['id']}/restore")["undone"] == 400
    assert whole(model) == good


@pytest.mark.parametrize("minutes_apart", [10, 97, 3000])
def test_automatic_snapshots_thin_out_with_age(minutes_apart):
    kept = []
    for entry in range(2000):
        kept.append(SnapshotRow(entry, saving.AUTOMATIC, "", 60 * minutes_apart * entry, 0, False))
        expired = set(saving.expired(kept))
        kept = [row for row in kept if row.entry not in expired]
    hours = [(kept[-1].created_at - row.created_at) / 3600 for row in kept]
    assert len(kept) <= 22 and hours[0] >= 5 * 24
    assert [row.entry for row in kept[-3:]] == [1997, 1998, 1999]


def test_undoing_a_restore_brings_its_keys_back(each_server):
    model, (x, y) = each_server.model(**STILL), blobs(20)
    snapshot = model.call("POST", "snapshots")["id"]
    model.teach(x, y, key="k")
    undo = model.call("POST", f"snapshots/{snapshot}/restore")["undo"]
    model.call("POST", f"snapshots/{undo}/restore")
    assert model.teach(x, y, key="k")["position"]["stored"] == 20


def test_a_restore_says_all_that_it_reversed_and_reinstated(each_server):
    model, (x, y) = each_server.model(**STILL, network={"hidden": [8]}), blobs(40)
    model.teach(x, y)
    model.call("PATCH", "classes/0", {"y": 10})
    snapshot = model.call("POST", "snapshots")["id"]
    for position in 1, 2:
        model.call("PATCH", f"exemplars/{position}", {"y": 3}, by="position")
    model.call("PATCH", "classes/1", {"y": 11})
    model.call("PATCH", "classes/2", {"y": 3})
    model.call("DELETE", "classes/10")
    model.call("POST", "rebuild")
    mended = whole(model)

    def restore(id):
        answer = model.call("POST", f"snapshots/{id}/restore")
        tallies = (answer[way].items() for way in ("reversed", "reinstated"))
        return answer["undo"], *({kind: n for kind, n in tally if n} for tally in tallies)

    made = {"corrections": 2, "renames": 1, "merges": 1, "retirements": 1, "rebuilds": 1}
    undo, *said = restore(snapshot)
    assert said == [made, {}]
    model.call("PATCH", "classes/1", {"y": 12})
    model.teach(x[:3], y[:3])
    assert restore(undo)[1:] == ({"rows": 3, "renames": 1}, made)
    assert whole(model) == mended


def test_an_undo_gives_the_same_answers_and_figures_while_a_stream_drifts(server):
    model, (x, y) = server.model("regression", **STILL), blobs(900)
    model.teach(x[:600], 1.0 * y[:600])
    snapshot = model.call("POST", "snapshots")["id"]
    for start in range(600, 900, 20):
        model.teach(x[start : start + 20], 9.0 - y[start : start + 20])

    def seen():
        return model.answers(x[:20]), model.call("GET", "quality")["recent"]

    before = seen()
    undo = model.call("POST", f"snapshots/{snapshot}/restore")["undo"]
    model.call("POST", f"snapshots/{undo}/restore")
    assert seen() == before
