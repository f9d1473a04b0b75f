import os
import signal
import socket
import threading
from contextlib import suppress

import pytest
from sqlalchemy import make_url

from servers import STILL, blobs, eventually, free_port, refused


def start_together(start_server, urls):
    replicas = [start_server(url, ready=False) for url in urls]
    for replica in replicas:
        replica.wait_until_ready()
    return replicas


@pytest.fixture
def pair(start_server, new_postgres):
    return start_together(start_server, [new_postgres()] * 2)


def owner_first(replicas, model):
    return sorted(replicas, key=lambda replica: f"trains model {model.name}" not in replica.log)


def test_any_replica_takes_any_request_and_models_spread(pair):
    x, y = blobs(300)
    for number in range(4):
        here, there = (replica.model(name=f"m{number}", **STILL) for replica in pair)
        for rows, (teacher, asked) in zip((x, x + 9), ((here, there), (there, here)), strict=True):
            teacher.teach(rows, y)
            assert asked.answers(x[:3], explain=1) == teacher.answers(x[:3], explain=1)
    assert all("trains model" in replica.log for replica in pair)

    snapshot = here.call("POST", "snapshots")["id"]
    there.call("PATCH", "classes/0", {"y": 9})
    assert 9 in here.predict(x + 9)
    here.answers(x[:1].tolist(), ids=["t"])
    assert there.call("POST", "labels", {"id": "t", "y": 9}, wait="learned")["accepted"] == 1
    assert here.call("GET", "quality") == there.call("GET", "quality")
    assert there.call("POST", f"snapshots/{snapshot}/restore")["undone"] == 1
    there.call("DELETE")
    refused(here.send("predictions", x), 404)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_another_replica_resumes_exactly_and_a_thawed_owner_writes_nothing(pair, server, blow):
    model, alone = pair[0].model(**STILL), server.model(**STILL)
    parts = [blobs(3000, seed=seed) for seed in range(6)]
    model.teach(*parts[0])
    owner, other = owner_first(pair, model)
    for part in parts[1:4]:
        model.on(owner).teach(*part, wait="stored")
    owner.process.send_signal(blow)
    model.on(other).teach(*parts[4])
    if blow == signal.SIGKILL:
        owner.restart()
    else:
        owner.process.send_signal(signal.SIGCONT)
    eventually(
        lambda: model.on(owner).send("exemplars", *parts[5], key="k", wait="learned").is_success
    )

    for part in parts:
        alone.teach(*part)
    for replica in pair:
        status = model.on(replica).status("settled")
        assert (status["position"]["learned"], status["fault"]) == (18_000, None)
        assert status["fingerprint"] == alone.status()["fingerprint"]


class Relay:
    """A way to the database that can be cut, as a restart of the database cuts it."""

    def __init__(self, url):
        self.target, self.port = (
            (url.host or "localhost", url.port or int(os.getenv("PGPORT", 5432))),
            free_port(),
        )
        self.url = url.set(host="127.0.0.1", port=self.port).render_as_string(hide_password=False)

    def open(self):
        self.sockets = [socket.create_server(("127.0.0.1", self.port))]
        threading.Thread(target=self._accept, args=self.sockets[:1], daemon=True).start()

    def cut(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(self.target)]
                self.sockets += ends
                for way in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=way, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_a_replica_gives_503_without_its_database_and_then_reconnects(start_server, new_postgres):
    relay, (x, y) = Relay(make_url(new_postgres())), blobs(100)
    relay.open()
    replica = start_server(relay.url)
    model = replica.model()
    model.teach(x, y)
    relay.cut()
    refused(model.send("exemplars", x, y), 503, "database")
    refused(replica.http.get("/health"), 503, "database")
    relay.open()
    eventually(lambda: replica.http.get("/health").is_success)
    assert model.teach(x, y)["position"] == {"stored": 200, "learned": 200}
    relay.cut()
