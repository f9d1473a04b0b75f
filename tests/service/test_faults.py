"""Each fault ends in a clear error or a clean recovery: never a hang or a false acknowledgement."""

import os
import resource
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import httpx
import numpy as np
import pytest

from servers import blobs, eventually, failing_on, held_up, in_workers, ok, refused

STILL = {"rehearsal": {"idle": False}}


def refuses_to_start(server):
    assert server.process.wait(60) == 1
    assert "Traceback" not in server.log
    return server.log


def test_a_second_server_on_the_same_file_says_why_it_will_not_start(server, start_server):
    second = start_server(env={"EVERLEARN_DATA": str(server.data)}, ready=False)
    assert "another Everlearn server" in refuses_to_start(second)


def test_a_port_in_use_is_named(server):
    second = server.command("serve", "--port", server.port, "--data", server.data / "other")
    assert second.returncode == 1 and "another --port" in second.stderr
    assert not (server.data / "other").exists()


AS_ANOTHER_USER = """
import os, everlearn.api.uvicorn_serve, everlearn.cli
if os.geteuid() == 0:  # root may write anywhere
    os.seteuid(65534)
"""


def test_a_folder_or_file_that_cannot_be_used_is_named(start_server, tmp_path):
    (locked := tmp_path / "locked").mkdir(0o555)
    (junk := tmp_path / "junk.db").write_text("not a database" * 100)
    with closing(sqlite3.connect(newer := tmp_path / "newer.db")) as connection, connection:
        connection.execute("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    (empty := tmp_path / "empty.db").touch()
    cases = {
        "cannot be written to": {
            "env": {"EVERLEARN_DATA": str(locked)},
            "prelude": AS_ANOTHER_USER,
        },
        "not a database": {"database": f"sqlite:///{junk}"},
        "is empty": {"database": f"sqlite:///{empty}"},
        "newer Everlearn": {"database": f"sqlite:///{newer}"},
        "must start with": {"database": "mysql://"},
    }
    servers = {cause: start_server(ready=False, **options) for cause, options in cases.items()}
    for cause, server in servers.items():
        assert cause in refuses_to_start(server)
    assert empty.read_bytes() == b""


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_writes_keeps_predicting_and_recovers(start_server):
    server, (x, y) = start_server(), blobs(2000, width=40)
    model, acknowledged = server.model(**STILL), 2000
    model.teach(x, y)

    def allow(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(2_000_000)
    while (reply := model.send("exemplars", x, y)).is_success:
        acknowledged += 2000
    refused(reply, 503, "database cannot be used")
    refused(server.http.get("/health"), 503)
    assert model.request("POST", "snapshots").status_code in (202, 503)  # queued, or not
    assert model.accuracy(x, y) > 0.95

    allow(resource.RLIM_INFINITY)
    assert model.status("settled")["position"] == {"stored": acknowledged, "learned": acknowledged}
    server.restart()
    assert model.teach(x, y)["position"]["learned"] == acknowledged + 2000


def damage_first_checkpoint(server):
    server.sql("UPDATE checkpoints SET state = :junk WHERE model_id = 1", junk=b"junk" * 9)


def test_recovery_keeps_an_erasure_that_was_still_in_the_journal(start_server, database, tmp_path):
    (go := tmp_path / "go").touch()
    server = start_server(database(), prelude=held_up(go))
    model = server.model(**STILL)
    model.teach(["zqxj secret", "other"], ["a", "b"], ["gone", "kept"])
    snapshot = model.call("POST", "snapshots")["id"]
    go.unlink()
    model.teach(["held up"], ["a"], wait="stored")
    assert model.request("DELETE", "exemplars/gone", timeout=0).status_code == 202
    server.kill()
    damage_first_checkpoint(server)
    server.start()
    model.call("POST", f"snapshots/{snapshot}/restore")
    assert [row["id"] for row in model.memory()] == ["kept"] and b"zqxj" not in server.files()


def test_a_damaged_checkpoint_stops_one_model_until_a_snapshot_is_restored(start_server, database):
    server, (x, y) = start_server(database()), blobs(200)
    damaged, healthy = server.model(name="damaged", **STILL), server.model(**STILL)
    for model in (damaged, healthy):
        model.teach(x, y)
    good, snapshot = damaged.status()["fingerprint"], damaged.call("POST", "snapshots")["id"]
    damaged.call("PATCH", "classes/0", {"y": 9})
    damaged.teach(x + 1, y + 1)
    server.kill()
    damage_first_checkpoint(server)
    server.start()

    refused(damaged.send("predictions", x), 503, "damaged.*snapshots")
    refused(damaged.send("exemplars", x, y), 503, "damaged")
    refused(damaged.request("GET", wait="learned"), 503, "damaged")
    assert "damaged" in damaged.status()["fault"]
    ok(server.http.get("/health"))
    assert healthy.teach(x, y)["position"]["learned"] == 400

    answer = damaged.call("POST", f"snapshots/{snapshot}/restore")
    assert (answer["undo"], answer["undone"], answer["reversed"]["renames"]) == (None, 200, 1)
    assert (damaged.status()["fault"], damaged.status()["fingerprint"]) == (None, good)
    assert damaged.teach(x, y)["position"]["learned"] == 600


def test_an_entry_that_fails_is_set_aside_and_leaves_no_trace(start_server, database):
    server, (x, y) = start_server(database(), prelude=failing_on(13)), blobs(113)
    model = server.model(**STILL)
    model.teach(x[:100], y[:100])
    before = model.status()["fingerprint"]
    refused(model.send("exemplars", x[100:], y[100:], wait="learned"), 500, "101 to 113.*planted")
    status = model.status()
    assert (status["fingerprint"], status["memory"]["size"]) == (before, 100)
    assert [(each["first"], each["last"]) for each in status["set_aside"]] == [(101, 113)]

    model.call("DELETE", "exemplars/101", by="position")
    kept = model.call("GET", "set-aside")["exemplars"]
    assert np.array_equal(np.float32([row["x"] for row in kept]), x[101:])
    assert model.teach(x[101:], y[101:])["position"]["learned"] == 125


def test_rehearsal_that_fails_is_not_retried_for_ever(start_server):
    fails = "from everlearn.learning.learner import Learner; Learner.rehearsing = lambda _: 1 / 0"
    model = start_server(prelude=in_workers(fails)).model()
    model.teach(*blobs(100), wait="settled")
    (failure,) = model.status()["set_aside"]
    assert "ZeroDivisionError" in failure["error"]


def test_a_client_that_leaves_mid_body_or_mid_wait_harms_nothing(each_server):
    model, row = each_server.model(), b'{"x":[1,2],"y":"a"}'
    for declared, wait in ((len(row) + 10, "stored"), (len(row), "settled")):
        with socket.create_connection(("127.0.0.1", each_server.port)) as client:
            head = f"POST {model.path}/exemplars?wait={wait} HTTP/1.1\r\nHost: localhost\r\n"
            client.sendall(f"{head}Content-Length: {declared}\r\n\r\n".encode() + row)
            eventually(lambda wait=wait: wait == "stored" or model.status()["position"]["stored"])
    assert model.status("settled")["position"] == {"stored": 1, "learned": 1}
    assert "ClientDisconnect" not in each_server.log


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_sigterm_under_load_answers_every_accepted_request_and_checkpoints(start_server):
    server, busy, (x, y) = start_server(), threading.Event(), blobs(50)
    model = server.model()

    def teach_until_stopped(wait):
        with suppress(httpx.TransportError):
            for sent in count():
                assert model.send("exemplars", x, y, wait=wait).status_code in (200, 202)
                if sent == 20:
                    busy.set()
        return 50 * sent

    with ThreadPoolExecutor(4) as pool:
        acknowledged = pool.map(teach_until_stopped, ["stored", "stored", "learned", "settled"])
        busy.wait(60)
        server.stop()
    assert "Stopped" in server.log and "Traceback" not in server.log
    assert server.sql("SELECT checkpointed > 0 FROM models") == [(1,)]
    server.start()
    assert model.status("learned")["position"]["learned"] == sum(acknowledged)


def test_a_flooded_model_does_not_starve_another(server):
    flooded, other = server.model(rehearsal={"replay": 16, "idle": False}), server.model()
    flooded.teach(*blobs(100_000), wait="stored")
    other.teach([[0], [1]], ["a", "b"])
    assert flooded.status()["position"]["learned"] < 100_000
    flooded.call("DELETE")


def test_an_unused_model_is_unloaded_and_comes_back_the_same(start_server):
    prelude = "from everlearn.service.trainer import trainer; trainer.UNLOAD_SECONDS = 0"
    fingerprints = []
    for server in (start_server(prelude=prelude), start_server()):
        model = server.model(**STILL)
        for seed in range(3):
            model.teach(*blobs(100, seed=seed))
            model.status("settled")
            model.call("GET", "quality")
        fingerprints.append(model.status()["fingerprint"])
    assert fingerprints[0] == fingerprints[1]


def test_after_a_clean_stop_predictions_do_not_wait_for_the_backlog(start_server):
    server, (x, y) = start_server(), blobs(100_000)
    model = server.model(rehearsal={"replay": 16, "idle": False})
    model.teach(x[:100], y[:100])
    model.teach(x, y, wait="stored")
    server.stop()
    server.start()
    assert 100 <= ok(model.send("predictions", x[:1]))["position"] < 100_100
