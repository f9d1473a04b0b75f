"""What format 1 stored still opens whole and answers as well, and stored names never change."""

import json
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from sqlalchemy import select, text, update

from everlearn.learning.features import Fields
from everlearn.service.model import entries, state, view
from everlearn.service.model.packing import pack
from everlearn.service.model.patches import Patch
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.tally import Tally
from everlearn.store import tables
from servers import FIXTURES, ok, refused
from service.migrations.stored import as_left_by, engine_of, tables_in, unpacked

RECORDED = json.loads((FIXTURES / "format-1/recorded.json").read_text())
MODELS = ["numbers", "records", "amounts"]


def change(server, table, name, **values):
    owner = select(tables.models.c.id).where(tables.models.c.name == name).scalar_subquery()
    with engine_of(server).begin() as connection:
        connection.execute(update(table).where(table.c.model_id == owner).values(values))


@pytest.fixture(scope="module")
def opened(database, tmp_path_factory):
    with closing(as_left_by(1, tmp_path_factory.mktemp("stored"), database()).start()) as server:
        yield server


@pytest.fixture
def old(database, tmp_path):
    server = as_left_by(1, tmp_path, database())
    yield server
    if hasattr(server, "process"):
        server.close()


def assert_answers(model, x, expected):
    """Close rather than equal, because the weights were fitted to other inputs."""
    for answer, then in zip(model.answers(x), expected, strict=True):
        if "interval" in then:
            gaps = np.subtract(answer["interval"], then["interval"]).T / np.ptp(then["interval"], 1)
            assert np.abs(gaps).max() < 0.01
        else:
            assert answer["y"] == then["y"]
            assert answer["confidence"] == pytest.approx(then["confidence"], abs=0.03)


@pytest.mark.parametrize("name", MODELS)
def test_the_database(opened, name):
    model, then = opened.model(None, name), RECORDED[name]
    assert_answers(model, then["x"], then["answers"])
    assert model.memory() == then["memory"]
    scored = model.call("GET", "quality")["all_time"]
    late = model.call("POST", "labels", {"id": "p1", "y": then["y"][0]}, wait="learned")
    assert late["position"] == {"stored": 71, "learned": 71}
    now = model.call("GET", "quality")["all_time"]
    assert now["count"] == scored["count"] + 1
    if name == "amounts":  # the label is inside the interval that was served
        covered = (each["interval_coverage"] * each["count"] for each in (now, scored))
        assert next(covered) == pytest.approx(next(covered) + 1)
    assert model.call("POST", f"snapshots/{then['snapshot']}/restore")["undone"] == 41
    assert_answers(model, then["x"], then["answers_then"])
    assert {(row["id"], row["held_out"]) for row in model.memory()} == {
        (f"r{i}", False) for i in range(30)
    }


def test_a_blank_model_with_its_journal_and_keys(opened):
    model, then = opened.model(None, "journal"), RECORDED["journal"]
    assert model.teach(then["x"], then["y"], key="first")["position"]["stored"] == 20
    assert ("first",) not in opened.sql("SELECT key FROM receipts")
    assert [row["x"] for row in model.memory()] == then["x"]


@pytest.mark.parametrize("name", MODELS)
def test_the_archives(each_server, name):
    model, then = each_server.model(None), RECORDED[name]
    ok(model.request("PUT", "archive", content=unpacked(1, f"{name}.npz")))
    assert_answers(model, then["x"], then["answers"])
    assert model.memory() == then["memory"]
    again = next(row for row in then["memory"] if row["id"] is None)
    model.teach([again["x"]], [again["y"]])
    assert again | {"count": 2} in model.memory()
    assert model.teach(then["x"], then["y"])["position"]["learned"] == 74


def loss(answers, y):
    if "interval" in answers[0]:
        return np.abs(np.subtract([answer["y"] for answer in answers], y)).mean(axis=0)
    return np.mean([answer["y"] != truth for answer, truth in zip(answers, y, strict=True)])


@pytest.mark.parametrize("name", ["pixels", "sales", "visits", "sigmoid"])
def test_what_only_evicted_rows_taught_is_kept(server, name):
    model, then = server.model(None), json.loads(unpacked(1, "evicted/recorded.json"))[name]
    ok(model.request("PUT", "archive", content=unpacked(1, f"evicted/{name}.npz")))
    x, y, imported = then["x"], then["y"], model.status()["fingerprint"]
    assert model.status("settled")["fingerprint"] == imported
    assert np.all(loss(model.answers(x), y) <= 1.03 * loss(then["answers"], y))

    quality = model.call("GET", "quality")
    assert quality["history"] == then["quality"]["history"]
    assert quality["all_time"]["count"] == then["quality"]["all_time"]["count"]

    model.teach(x[:50], y[:50])
    assert np.all(loss(model.answers(x), y) <= 1.15 * loss(then["answers"], y) + 0.01)


def test_damage_stops_only_what_was_damaged(old):
    change(old, tables.checkpoints, "numbers", state=b"junk" * 9)
    change(old, tables.snapshots, "amounts", state=b"junk" * 9)
    change(old, tables.pending, "amounts", answer=b"\xc1")
    with engine_of(old).begin() as connection:  # rows that came after the snapshot
        rows = tables.exemplars.c
        newer = rows.x.in_(
            x for x in connection.scalars(select(rows.x).where(rows.id.is_(None))) if b'"at"' in x
        )
        connection.execute(update(tables.exemplars).where(newer).values(x=b"junk"))
    old.start()

    for name in ("numbers", "records"):
        model, then = old.model(None, name), RECORDED[name]
        assert f"Model {name} is damaged" in old.log
        if name == "numbers":  # the other must be restored though no request has met its fault
            refused(model.send("predictions", then["x"]), 503, "damaged.*snapshots")
        assert model.call("POST", f"snapshots/{then['snapshot']}/restore")["undo"] is None
        assert_answers(model, then["x"], then["answers_then"])
    model, then = old.model(None, "amounts"), RECORDED["amounts"]
    refused(model.request("POST", f"snapshots/{then['snapshot']}/restore"), 409, "damaged")
    assert_answers(model, then["x"], then["answers"])


DIES_AT_THE_LAST_MODEL = """
import os
from everlearn.service.migrations import format_1
upgraded = format_1.upgraded
format_1.upgraded = lambda stored, rows: upgraded(stored, rows) if stored.learner else os._exit(9)
"""


def test_a_crash_changes_nothing_and_the_next_start_gives_the_same_weights(old):
    def contents():
        with engine_of(old).connect() as connection:
            return [set(connection.execute(select(t))) for t in tables_in(connection)]

    old.sql("UPDATE models SET settled = false")
    before, old.prelude = contents(), DIES_AT_THE_LAST_MODEL
    old.launch()
    assert old.process.wait(60) == 9
    assert contents() == before
    old.prelude = ""
    old.start()
    assert not old.sql("SELECT name FROM models WHERE NOT settled")  # none owes rehearsal
    for name in MODELS:
        twin = old.model(None)
        ok(twin.request("PUT", "archive", content=unpacked(1, f"{name}.npz")))
        assert twin.status()["fingerprint"] == old.model(None, name).status()["fingerprint"]


def test_nothing_is_converted_under_an_old_replica(new_postgres, tmp_path):
    with closing(as_left_by(1, tmp_path, new_postgres())) as server:
        with engine_of(server).connect() as replica:
            replica.execute(text("SET application_name = 'everlearn claims old'"))
            with pytest.raises(RuntimeError, match="Stop every replica"):
                server.start()
        assert server.start().model(None, "numbers").memory() == RECORDED["numbers"]["memory"]
        # The old release refuses a version that it does not know.
        assert server.sql("SELECT * FROM alembic_version") == [("see everlearn_version",)]


def keys(struct):
    return " ".join(field.encode_name for field in msgspec.structs.fields(struct))


def test_journal_tags_and_keys_never_change():
    def kinds(parent):
        for child in parent.__subclasses__():
            yield from [child, *kinds(child)]

    taught = "targets vectors raw ids served withdrawn weights sender"
    stored = [kind for kind in kinds(entries.Entry) if kind is not entries.Command]
    assert {kind.kind(): keys(kind) for kind in stored} == {
        "Teach": taught,
        "Trickle": taught,
        "Assumed": taught,
        "EndTrickle": "",
        "Rehearse": "",
        "Correct": "address target",
        "Erase": "address",
        "Rename": "",
        "Merge": "source into",
        "Retire": "number",
        "Reconfigure": "spec",
        "Corrections": "targets inputs ids sender",
        "PinSnapshot": "spec snapshot",
        "Undo": "first last",
        "Rebuild": "",
        "TakeSnapshot": "note",
        "Restore": "snapshot",
        "Recover": "snapshot",
    }
    assert keys(entries.Scores) == "scored keys chances weights"
    old = pack({"type": "Erase", "address": "a", "was_pending": True})
    assert entries.read_entry(old).addresses == ["a"]
    draft = entries.Recover(7).draft()
    assert draft.kind == "Recover"
    assert msgspec.msgpack.decode(draft.payload[:-4]) == {"type": "Recover", "snapshot": 7}


def test_the_keys_of_checkpoints_never_change():
    assert keys(state.Stored) == "header learner quality in_parts corrected"
    assert keys(Patch) == "key shape rows values is_first"
    assert keys(state.Header) == "format spec schema progress watch"
    assert keys(view.Failure) == "entry first last error"
    assert keys(state.Progress) == (
        "entry learned undone erased_since_rebuild set_aside rehearsal_failed audited "
        "last_labelled disordered_until served_since tallies"
    )
    assert keys(view.Summary) == (
        "learned size retired discarded_steps erased_since_rebuild set_aside quality undone "
        "tallies pinned_at alerts classes"
    )
    assert keys(Tally) == "total undone"
    schema = Schema(None, Fields().extended([{"a": 1}]), ("b",), (2,), ((1, 2),), 3, 4, True, True)
    schema = replace(schema, former=(("c", 1),))
    assert schema.text == (
        '{"width":null,"fields":[{"name":"a","kind":"number","width":1}],"labels":["b"],'
        '"serials":[2],"merged":[[1,2]],"last_serial":3,"outputs":4,"y_is_list":true,'
        '"numeric_ids":true,"former":[["c",1]]}'
    )
    assert read_schema(schema.text) == schema
    assert len(json.loads(schema.text)) == len(Schema.__dataclass_fields__)
