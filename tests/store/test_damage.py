"""Damage to one model's rows is noticed, and is that model's fault alone."""

import asyncio
import random
import re
import sqlite3
from contextlib import closing

import pytest

from everlearn.store import exemplars, models
from everlearn.store.sqlite import Sqlite
from servers import SMALL, Server, blobs, eventually, ok, refused

PAGE, ROWS = 4096, 300

VITAL = (
    "models",
    "server",
    "keys",
    "sqlite_schema",
    "sqlite_master",
    "sqlite_sequence",
    "alembic_version",
)
NAMES = "restored", "deleted", "altered", "healthy"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The file of a stopped server. Each model has a snapshot and some pending rows."""
    with closing(Server(tmp_path_factory.mktemp("damage")).start()) as server:
        for name in NAMES:
            model = server.model(name=name, **SMALL)
            texts = [f"{name} row {n:03} " + "word " * 20 for n in range(ROWS)]
            model.teach(texts, ["a", "b"] * (ROWS // 2), [f"r{n}" for n in range(ROWS)])
            model.call("POST", "snapshots")
            asked = [f"{name} asked {n:03} " + "word " * 20 for n in range(ROWS)]
            model.answers(asked, ids=[f"p{n}" for n in range(ROWS)])
        server.stop()
    return server.data / "everlearn.db"


def with_pages_zeroed(data, *marks):
    for mark in marks:
        start = data.rindex(mark) // PAGE * PAGE
        data = data[:start] + bytes(PAGE) + data[start + PAGE :]
    return data


def on_file(folder, data):
    (server := Server(folder)).data.mkdir()
    (server.data / "everlearn.db").write_bytes(data)
    return server


def restore(model):
    return model.call(
        "POST", f"snapshots/{model.call('GET', 'snapshots')['snapshots'][-1]['id']}/restore"
    )


def test_bad_pages_and_changed_digits_stop_only_their_own_models(stored, tmp_path):
    data = with_pages_zeroed(stored.read_bytes(), b"restored row 150", b"deleted row 150")
    data = data.replace(b"altered row 150", b"altered row 151")
    data = data.replace(b"healthy asked 150", b"healthy asked 151")
    with closing(on_file(tmp_path, data)) as server:
        backup = server.command("backup", copy := tmp_path / "copy.db")
        assert backup.returncode == 0 and "Model restored lost" in backup.stderr
        assert "healthy" not in backup.stderr
        with closing(sqlite3.connect(copy)) as copied:
            assert copied.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            sizes = copied.execute("SELECT count(*) FROM exemplars GROUP BY model_id").fetchall()
        assert [ROWS - 30 < size < ROWS for (size,) in sizes] == [True, True, False, False]

        server.start()
        restored, deleted, altered, healthy = (server.model(None, name) for name in NAMES)
        for model in restored, deleted, altered:
            refused(model.request("GET", "exemplars"), 503, "damaged .* of its 300 exemplars")
            refused(model.request("GET", "archive"), 503, "damaged")
            assert "damaged" in model.status()["fault"]
        ok(server.http.get("/health"))
        assert b"deleted row 299" in (server.data / "everlearn.db.damaged").read_bytes()
        healthy.call("DELETE", "exemplars/r7")
        assert len(healthy.memory()) == ROWS - 1 and b"healthy row 007" not in server.files()
        labels = [{"id": id, "y": "a"} for id in ("p149", "p150")]
        assert healthy.call("POST", "labels", labels)["missing"] == ["p150"]

        deleted.call("DELETE")
        assert b"deleted row" not in server.files()
        assert restore(altered)["left_out"] == 1
        assert restore(restored)["left_out"] == ROWS - sizes[0][0] == ROWS - len(restored.memory())
        assert restored.teach(["new"], ["a"]) and restored.status()["fault"] is None


def test_a_model_can_be_deleted_whichever_page_is_bad(stored, tmp_path):
    """Each seeded choice is of a table, an index, an overflow chain or the pointer map."""
    data = stored.read_bytes()
    with closing(sqlite3.connect(stored)) as reader:
        roots = dict(reader.execute("SELECT rootpage, tbl_name FROM sqlite_master"))
        owners = dict(reader.execute("SELECT pageno, name FROM dbstat"))
    vital = {page for page, table in (owners | roots).items() if table in VITAL}
    others = sorted(set(range(3, len(data) // PAGE + 1)) - roots.keys() - vital)
    chosen = [2, *(roots.keys() - vital), *random.Random(0).sample(others, 10)]
    for page in chosen:
        (path := tmp_path / "everlearn.db").write_bytes(
            data[: (page - 1) * PAGE] + bytes(PAGE) + data[page * PAGE :]
        )
        with closing(Sqlite(path)) as database:
            asyncio.run(database.delete_model(2))
            asyncio.run(database.scrub_if_due())
            assert database.fault is None
            assert database.write(models.create, "new", "", "", 0).id == len(NAMES) + 1
            assert (
                len(database.read(lambda c: list(exemplars.live(c, 4)))) > ROWS - 30
                or page in roots
            )
        assert not re.search(b"deleted (row|asked)", path.read_bytes()), page


def test_a_lost_journal_entry_or_exemplar_is_noticed(start_server, database):
    server = start_server(database())
    journal, memory = (server.model(**SMALL) for _ in range(2))
    for model in journal, memory:
        model.teach(["one", "two"], ["a", "b"], ["1", "2"])
        model.call("POST", "snapshots")
    server.kill()
    server.sql("UPDATE models SET entries = entries + 1, stored = stored + 1 WHERE id = 1")
    server.sql("DELETE FROM exemplars WHERE model_id = 2 AND id = '2'")
    server.start()
    refused(journal.request("GET", wait="learned"), 503, "journal is missing")
    refused(memory.request("GET", "exemplars"), 503, "1 of its 2")
    assert (restore(journal)["undone"], restore(memory)["left_out"]) == (1, 1)


def test_damage_under_a_model_in_use_is_mended_from_its_worker(start_server):
    server, (x, y) = start_server(), blobs(100)
    model = server.model(rehearsal={"idle": False})
    model.teach(x, y)
    model.call("POST", "snapshots")
    with closing(sqlite3.connect(server.data / "everlearn.db")) as database, database:
        database.execute("UPDATE exemplars SET position = position + 1000 WHERE slot = 3")
    refused(model.request("GET", "archive"), 503, "damaged")
    eventually(lambda: model.status()["fault"] is None)
    server.restart()
    assert [row["position"] for row in model.memory()] == list(range(1, 101))


def test_a_pin_outlasts_the_recovery_of_a_damaged_model(start_server):
    server, (x, y) = start_server(), blobs(200)
    model = server.model(rehearsal={"idle": False})
    model.teach(x, y % 2)
    model.call("PATCH", json={"serving": {"snapshot": model.call("POST", "snapshots")["id"]}})
    model.teach(x + 9, y + 2)
    later = model.call("POST", "snapshots")["id"]
    server.stop()
    with closing(sqlite3.connect(server.data / "everlearn.db")) as database, database:
        database.execute("UPDATE checkpoints SET state = x'00'")
    server.start()
    model.call("POST", f"snapshots/{later}/restore")
    assert set(model.predict(x + 9)) <= {0, 1} and model.status()["pinned_at"] == 200
