"""Worker processes: they come and go with the work, and losing one loses nothing."""

import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from servers import SMALL, STILL, blobs, eventually, held_up, in_workers, ok, refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")

COSTLY = {"network": {"hidden": [512] * 4}, "rehearsal": {"replay": 16}}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_killed_worker_is_replaced_and_changes_no_bit(start_server, database):
    server, (x, y) = start_server(database()), blobs(3000)
    uncut, cut = server.model(**SMALL), server.model(**SMALL)
    for model in uncut, cut:
        for number, rows in enumerate(np.array_split(np.arange(3000), 10)):
            model.teach(x[rows], y[rows], wait="stored" if number % 3 else "learned")
            if model is cut and number in (4, 7):
                for pid in server.workers():
                    os.kill(pid, signal.SIGKILL)
                assert cut.accuracy(x[:50], y[:50]) > 0.9
    assert cut.status("learned")["fingerprint"] == uncut.status()["fingerprint"]
    assert cut.memory() == uncut.memory()
    assert (cut.status()["fault"], cut.status()["set_aside"]) == (None, [])


SHORT_OF_MEMORY = """
import os
from everlearn.service.worker import applying
teach = applying.teach
def unless_short(*arguments):
    if os.path.exists({short!r}):
        raise MemoryError
    return teach(*arguments)
applying.teach = unless_short
"""


def test_a_lack_of_memory_is_reported_and_passes_with_nothing_lost(start_server, tmp_path):
    (short := tmp_path / "short").touch()
    prelude = "from everlearn.service.trainer import trainer; trainer.LONGEST_RETRY_SECONDS = 0.1\n"
    server = start_server(prelude=prelude + in_workers(SHORT_OF_MEMORY.format(short=str(short))))
    model = server.model(**STILL)
    empty = model.call("POST", "snapshots")["id"]
    refused(model.send("exemplars", *blobs(100), wait="learned"), 503, "memory. Nothing is lost")
    assert "memory" in model.status()["fault"]
    model.teach(*blobs(100, seed=1), wait="stored")
    assert model.request("POST", f"snapshots/{empty}/restore").status_code == 202  # it is queued
    short.unlink()
    eventually(lambda: model.status()["fault"] is None)
    assert model.status("learned")["memory"]["size"] == 0
    undo = model.call("GET", "snapshots")["snapshots"][0]["id"]
    model.call("POST", f"snapshots/{undo}/restore")
    status = model.status("learned")
    assert (status["memory"]["size"], status["set_aside"]) == (200, [])


def test_a_costly_model_holds_up_nothing_even_on_one_worker(start_server):
    server, (x, y) = start_server(env={"EVERLEARN_WORKERS": "1"}), blobs(2000)
    costly, small = server.model(**COSTLY), server.model(**STILL)
    costly.teach(x, y, wait="stored")
    with ThreadPoolExecutor(12) as pool:
        reads = [pool.submit(costly.call, "GET", "quality") for _ in range(12)]
        small.teach(x[:50], y[:50])
        assert small.call("GET", "quality")["position"] == 50
        assert server.http.get("/metrics").is_success
        assert [read.result()["position"] for read in reads] == [0] * 12
    (worker,) = server.workers()
    server.stop()
    assert "Stopped" in server.log and "Traceback" not in server.log
    eventually(lambda: not is_running(worker))
    assert server.start().http.get(costly.path).json()["position"] == {"stored": 2000, "learned": 0}


def test_no_worker_outlives_a_killed_server(start_server, tmp_path):
    server = start_server(prelude=held_up(tmp_path / "never"))
    model = server.model()
    model.teach(*blobs(10), wait="stored")
    model.call("GET", "quality")  # so the worker has started, and is in the middle of the entry
    workers = eventually(server.workers)
    server.kill()
    eventually(lambda: not any(map(is_running, workers)))


def test_a_signal_to_the_whole_group_still_ends_in_a_checkpoint(start_server):
    server, (x, y) = start_server(), blobs(100)
    model = server.model(**STILL)
    model.teach(x, y)
    for pid in server.workers():
        os.kill(pid, signal.SIGTERM)
    server.stop()
    server.prelude = in_workers("raise SystemExit")  # so nothing can be learned again
    server.start()
    assert ok(model.send("predictions", x[:1]))["position"] == 100


SLOW_AND_NOTED = """
import os, time
from everlearn.service.worker import applying
teach = applying.teach
def slow(*arguments):
    print(f"<taught by {os.getpid()}>", flush=True)
    yield time.sleep(0.2)
    yield from teach(*arguments)
applying.teach = slow
"""


def test_a_second_worker_comes_for_a_second_busy_model_and_then_goes(server, start_server):
    prelude = "from everlearn.service.trainer import pool; pool.SPARE_SECONDS = 1\n"
    busy = start_server(
        prelude=prelude + in_workers(SLOW_AND_NOTED), env={"EVERLEARN_WORKERS": "4"}
    )
    first, second, undisturbed = busy.model(**SMALL), busy.model(**SMALL), server.model(**SMALL)
    lessons = [blobs(50, seed=seed) for seed in range(6)]

    def teach(*models):
        for lesson in lessons:
            for model in models:
                model.teach(*lesson, wait="stored")
        return [model.status("learned")["fingerprint"] for model in models]

    def two_have_taught():
        assert len(set(teach(first, second, undisturbed))) == 1
        return len(set(re.findall(r"<taught by \d+>", busy.log))) > 1

    teach(first, undisturbed)
    assert len(busy.workers()) == 1
    teach(second)
    eventually(two_have_taught, seconds=60)
    eventually(lambda: len(busy.workers()) == 1)
    assert first.memory() == second.memory() == undisturbed.memory()
