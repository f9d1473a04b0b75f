"""A disk that is really full: a small tmpfs, which only root may mount."""

import shutil
import subprocess
from contextlib import closing, suppress
from itertools import count

import numpy as np
import pytest

from servers import SMALL, Server, eventually, ok, refused

# Without the probe, /health would now pass at once.
IMPATIENT = """
from everlearn.service import running
from everlearn.store import database
database.FAULT_SECONDS, running.PROBE_SECONDS = 0, 0.05
"""


@pytest.fixture
def cramped(tmp_path):
    server = Server(tmp_path, prelude=IMPATIENT)
    server.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", server.data]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        with closing(server.start()):
            yield server
    finally:
        subprocess.run(["umount", "--lazy", server.data], check=True)


def take_the_rest(server):
    with suppress(OSError), (server.data / "other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(65536))


@pytest.mark.parametrize("is_shared", [False, True], ids=["by the server", "by another program"])
def test_erasing_and_deleting_work_on_a_full_disk(cramped, is_shared):
    server = cramped
    small, big, x = server.model(**SMALL), server.model(**SMALL), np.ones((1000, 250), np.float32)
    small.teach(["zqxj secret", "other"], ["a", "b"], ["gone", "kept"])
    big.teach(x[:2], np.array(["a", "b"]))
    serial = count()

    def ask(rows):
        return big.send("predictions", x[:rows], ids=[f"<{next(serial)}>" for _ in range(rows)])

    def fill():
        if is_shared:
            take_the_rest(server)
        for rows in 1000, 100, 10:
            while (reply := ask(rows)).is_success:
                pass
        refused(reply, 503, "full")
        assert small.predict(["other"]) == ["b"]
        for _ in range(100):
            refused(server.http.get("/health"), 503, "full")

    for _ in range(8):
        ok(ask(1000))
    fill()
    small.call("DELETE", "exemplars/gone")
    assert b"zqxj" not in server.files()
    fill()
    big.call("DELETE")
    assert shutil.disk_usage(server.data).free > 8 << 20
    eventually(lambda: server.http.get("/health").is_success)
    assert small.teach(["more"], ["a"])["position"]["learned"] == 3
