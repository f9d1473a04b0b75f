import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from everlearn import limits
from servers import SMALL, STILL, blobs, eventually, held_up, refused


def test_erased_text_is_in_no_file_however_its_rows_have_been_moved_about(start_server):
    server, rng = start_server(), np.random.default_rng(0)
    model = server.model(memory={"capacity": 300}, **STILL)
    snapshots = []
    for version in range(6):
        numbers = rng.choice(600, 200, replace=False).tolist()
        texts = [f"secret<{n}> v{version} " + "word " * rng.integers(80) for n in numbers]
        model.teach(texts, [f"c{n % 3}" for n in numbers], [f"t{n}" for n in numbers])
        model.answers(texts[:20], ids=[f"t{n}" for n in numbers[:20]])
        if version % 2:
            snapshots.append(model.call("POST", "snapshots")["id"])
    model.teach(texts[:5], ["c0"] * 5, [f"t{n}" for n in numbers[:5]], wait="stored")

    erased = numbers[:8]
    assert all(f"secret<{n}>".encode() in server.files() for n in erased)
    for n in erased:
        assert "rebuild" in model.call("DELETE", f"exemplars/t{n}")["note"]
        assert f"secret<{n}>".encode() not in server.files()

    server.restart()
    for snapshot in snapshots:
        model.call("POST", f"snapshots/{snapshot}/restore")
        assert not {row["id"] for row in model.memory()} & {f"t{n}" for n in erased}
    model.call("DELETE")
    assert b"secret<" not in server.files()


def test_erased_numbers_are_in_no_file_even_if_they_were_the_first_exemplar(start_server):
    server, x = start_server(), np.float32([[1234.5678, -8765.4321, 0.314159]])
    model = server.model()
    model.teach(x, np.array(["a"]))
    model.teach(x + 1, np.array(["b"]), wait="settled")
    assert x.tobytes() in server.files()
    model.call("DELETE", "exemplars/1", by="position")
    assert x.tobytes() not in server.files()


def test_an_erasure_that_a_long_reader_blocks_is_not_acknowledged(start_server):
    server = start_server(prelude="from everlearn.store import sqlite; sqlite.READER_SECONDS = 0")
    model = server.model(**STILL)
    model.teach(["zqxj secret", "other"], ["a", "b"], ["gone", "kept"], wait="settled")
    reader = sqlite3.connect(server.data / "everlearn.db", isolation_level=None)
    reader.executescript("BEGIN; SELECT * FROM exemplars")
    refused(model.request("DELETE", "exemplars/gone"), 503, "is applied.*backup")
    reader.close()
    assert model.request("DELETE", "exemplars/gone").status_code in (200, 404)
    assert b"zqxj" not in server.files()


def test_weights_are_marked_until_they_are_rebuilt(each_server):
    model = each_server.model(**SMALL)
    model.teach(*blobs(50))
    before = model.call("POST", "snapshots")["id"]
    model.call("DELETE", "exemplars/3", by="position")
    model.call("POST", "snapshots")
    assert model.status()["erased_since_rebuild"]
    assert model.call("POST", "rebuild") == {"rebuilt_from": 49}
    assert not model.status()["erased_since_rebuild"]
    model.call("POST", "snapshots")
    marks = [each["predates_erasure"] for each in model.call("GET", "snapshots")["snapshots"]]
    assert marks == [False, True, True]
    model.call("POST", f"snapshots/{before}/restore")
    assert model.status()["erased_since_rebuild"] and len(model.memory()) == 49


def test_an_erased_pending_row_cannot_be_labelled(each_server):
    model = each_server.model()
    model.teach(["a", "b"], ["a", "b"])
    model.answers(["a secret"], ids=["asked"])
    model.call("DELETE", "exemplars/asked")
    assert model.call("POST", "labels", {"id": "asked", "y": "a"})["missing"] == ["asked"]


def test_an_erased_amount_is_not_left_among_the_quality_figures(start_server):
    server, (x, _), amount = start_server(), blobs(60), np.float64([123456.789012345])
    model = server.model("regression", **STILL)
    model.teach(x, 1e5 * x[:, 0])
    model.teach(x[:1] + 1, amount, np.array(["salary"]))
    snapshot = model.call("POST", "snapshots")["id"]
    model.call("POST", f"snapshots/{snapshot}/restore")  # which keeps an exact state for its undo
    assert amount.tobytes() in server.files()
    model.call("DELETE", "exemplars/salary")
    assert amount.tobytes() not in server.files()


def test_many_ids_are_erased_at_once_even_if_one_was_a_key(each_server):
    model, ids = each_server.model(**SMALL), [f"<person {n}>" for n in range(1200)]
    model.teach([[n] for n in range(1100)], ["a"] * 1100, ids[:1100], key=ids[0])
    model.answers([[0]] * 50, ids=ids[1100:1150])
    model.teach([[0], [1]], ["a", "b"], [7, "kept"])
    answer = model.call("POST", "erasures", {"ids": [*ids, 7, 7, 1]})
    assert (answer["erased"], answer["missing"]) == ([*ids[:1150], "7"], [*ids[1150:], "1"])
    assert [row["id"] for row in model.memory()] == ["kept"]
    assert b"<person" not in each_server.files()
    model.teach([[n] for n in range(1100)], ["a"] * 1100, ids[:1100], key=ids[0])
    assert len(model.memory()) == 1  # the retry added nothing


def test_an_erasure_with_a_bad_id_erases_nothing(server):
    model = server.model()
    model.teach([[0]], ["a"], ["kept"])
    for status, body in (
        (422, {"ids": ["kept", ""]}),
        (422, {"ids": ["kept", None]}),
        (422, {"ids": "kept"}),
        (422, {"ids": []}),
        (422, ["kept"]),
        (413, {"ids": ["kept"] * (limits.ERASURE_IDS + 1)}),
    ):
        refused(model.request("POST", "erasures", body), status)
    refused(model.request("POST", "erasures", content=b"{"), 400)
    assert len(model.memory()) == 1


NOTES_CHECKPOINTS = """
from everlearn.service.trainer import saving
erase = saving.erase
def noted(connection, model_id, erasures):
    print("Erasures in a checkpoint:", len(erasures), flush=True)
    erase(connection, model_id, erasures)
saving.erase = noted
"""


def test_erasures_that_overlap_share_a_checkpoint_and_each_gets_its_answer(start_server, tmp_path):
    server = start_server(prelude=held_up(go := tmp_path / "go") + NOTES_CHECKPOINTS)
    model = server.model(**STILL)
    model.teach([[0], [1], [2]], ["a"] * 3, ["r0", "r1", "r2"], wait="stored")
    with ThreadPoolExecutor(5) as pool:
        replies = pool.map(lambda n: model.request("DELETE", f"exemplars/r{n}"), range(5))
        eventually(lambda: server.sql("SELECT entries FROM models") == [(6,)])
        go.touch()
        assert [reply.status_code for reply in replies] == [200, 200, 200, 404, 404]
    assert "Erasures in a checkpoint: 5" in server.log
