"""Each fault ends in a clear error or a clean recovery: never a hang or a false acknowledgement."""

import os
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from servers import SMALL, STILL, blobs, eventually, held_up, ok, refused


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_writes_keeps_predicting_and_recovers(start_server):
    server, (x, y) = start_server(), blobs(2000, width=40)
    model, acknowledged = server.model(**SMALL), 2000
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


def test_a_client_that_leaves_mid_body_or_mid_wait_harms_nothing(each_server):
    model, row = each_server.model(network={"hidden": [8]}), b'{"x":[1,2],"y":"a"}'
    for declared, wait in ((len(row) + 10, "stored"), (len(row), "settled")):
        with socket.create_connection(("127.0.0.1", each_server.port)) as client:
            head = f"POST {model.path}/exemplars?wait={wait} HTTP/1.1\r\nHost: localhost\r\n"
            client.sendall(f"{head}Content-Length: {declared}\r\n\r\n".encode() + row)
            eventually(lambda wait=wait: wait == "stored" or model.status()["position"]["stored"])
    assert model.status("settled")["position"] == {"stored": 1, "learned": 1}
    assert "ClientDisconnect" not in each_server.log


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_sigterm_under_load_answers_every_accepted_request_and_checkpoints(start_server):
    patient = "from everlearn.service.trainer import trainer; trainer.FINISH_SECONDS = 20"
    server, busy, (x, y) = start_server(prelude=patient), threading.Event(), blobs(50)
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
        was_busy = busy.wait(60)
        server.stop()
    assert was_busy and "Stopped" in server.log and "Traceback" not in server.log
    assert server.sql("SELECT checkpointed > 0 FROM models") == [(1,)]
    server.start()
    assert model.status("learned")["position"]["learned"] == sum(acknowledged)
