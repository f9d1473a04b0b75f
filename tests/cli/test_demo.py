"""`everlearn demo`, run as a user runs it."""

import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from servers import clean_environment, eventually

UNPACED = """
from everlearn.cli import demo_race, main
demo_race.BATCH_SECONDS = 0  # the pauses only let a person follow it
main()
"""


@pytest.fixture
def start_demo(tmp_path):
    """The demo's working and temporary folders are both `tmp_path`."""
    started = []

    def start(*options, **variables):
        command = [sys.executable, "-c", UNPACED, "demo", *options]
        env = clean_environment() | {"TMPDIR": str(tmp_path), "PYTHONIOENCODING": "ascii"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env | variables, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def read_until(demo, pattern):
    for line in demo.stdout:
        if found := re.search(pattern, line):
            return found
    pytest.fail(f"the demo never printed {pattern}:\n{demo.stderr.read()}")


def test_one_model_forgets_and_the_other_does_not(start_demo, tmp_path):
    own_database = f"sqlite:///{tmp_path}/mine.db"
    demo = start_demo(EVERLEARN_DATABASE=own_database, EVERLEARN_API_KEY="mine")
    kept, lost = map(int, read_until(demo, r"(\d+)% right with replay, (\d+)% without").groups())
    assert kept >= 90 and lost <= kept - 35

    url = read_until(demo, r"http://127\.0\.0\.1:\d+")[0]

    def losses(name):
        classes = httpx.get(f"{url}/v1/models/{name}/quality", trust_env=False).json()["classes"]
        return [each["forgetting"]["best"] - each["forgetting"]["now"] for each in classes]

    assert max(losses("with-replay")) < 0.15
    assert sum(loss > 0.5 for loss in losses("without-replay")) >= 2

    demo.send_signal(signal.SIGINT)
    assert demo.communicate(timeout=30)[1] == "" and demo.returncode == 0
    assert not list(tmp_path.iterdir())


def test_stopping_it_midway_leaves_nothing(start_demo, tmp_path):
    demo = start_demo("--exit")
    url = read_until(demo, r"http://\S+")[0]
    eventually(lambda: httpx.get(f"{url}/v1/models", trust_env=False).json()["models"])
    assert list(tmp_path.iterdir())
    demo.terminate()
    assert demo.communicate(timeout=30)[1] == ""
    assert not list(tmp_path.iterdir())


def test_a_port_in_use_is_explained(start_demo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        demo = start_demo("--port", str(port))
        assert f"Cannot listen on port {port}" in demo.communicate(timeout=30)[1]
    assert demo.returncode == 1
