"""A real `everlearn serve` process for tests, and short ways to talk to it."""

import io
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from sqlalchemy import NullPool, create_engine, text

from forking import Forked

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/fixtures"

# Specs for models whose accuracy is not under test. A spell of rehearsal takes about a second.
STILL = {"rehearsal": {"idle": False}}
SMALL = STILL | {"network": {"hidden": [8]}}


def in_workers(program):
    """A prelude that runs `program` in each of the server's worker processes."""
    program += "\nimport everlearn.service.worker.__main__"
    return f"from everlearn.service.trainer import pool; pool.COMMAND[2:] = '-c', {program!r}\n"


HOLDS_UP = """
import os, time
from everlearn.service.worker import applying
teach = applying.teach
def held_up(*arguments):
    while not os.path.exists({go!r}):
        yield time.sleep(0.01)
    yield from teach(*arguments)
applying.teach = held_up
"""
FAILS = """
from everlearn.learning.learner import Learner
learning = Learner.learning
def learn_then_fail(self, batch, **options):
    answered = yield from learning(self, batch, **options)
    if len(batch) in {rows}:
        raise ArithmeticError("planted")
    return answered
Learner.learning = learn_then_fail
"""


def failing_on(fewest, most=None):
    """A prelude under which an entry of so many rows fails, once it has changed the weights."""
    return in_workers(FAILS.format(rows=range(fewest, (most or fewest) + 1)))


def held_up(go):
    """A prelude under which the journal is small, and nothing is learned while `go` is absent."""
    small = "from everlearn import limits; limits.JOURNAL_ROWS = 100\n"
    return small + in_workers(HOLDS_UP.format(go=str(go)))


class Failed(Exception):
    """A command ended with an error."""


def skip_or_fail(reason):
    """What a developer's machine may lack, CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("EVERLEARN_")}


class Server:
    """`prelude` is Python run in the server's process first, to plant a fault or lower a limit.

    The server is forked with its modules imported. Set `python` to have that interpreter start it.
    """

    def __init__(self, folder, database=None, host="127.0.0.1", env=None, prelude=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.data, self.log_file, self.database = folder / "data", folder / "server.log", database
        self.port, self.prelude, self.python = free_port(), prelude, None
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = clean_environment() | {"EVERLEARN_DATA": str(self.data), "EVERLEARN_HOST": host}
        self.env |= ({"EVERLEARN_DATABASE": database} if database else {}) | (env or {})
        # There is no TLS to verify, and loading the certificates is slow.
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    def launch(self):
        program = f"{self.prelude}\nfrom everlearn.cli import main\nmain()"
        words = ["serve", "--port", str(self.port)]
        if self.python:
            with self.log_file.open("ab") as log:
                command = [self.python, "-c", program, *words]
                self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        else:
            self.process = Forked(program, words, self.env, self.log_file)

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.http.get("/health").is_success:
                    return
            time.sleep(0.03)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self.log}")

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def restart(self):
        """As after a crash."""
        self.kill()
        self.start()

    def close(self):
        self.kill()
        self.http.close()

    def command(self, *words, **options):
        """Run another `everlearn` command with this server's settings."""
        command = [sys.executable, "-m", "everlearn", *map(str, words)]
        env = self.env | {"EVERLEARN_URL": self.url}
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=120, **options
        )

    @property
    def log(self):
        return self.log_file.read_text()

    def workers(self):
        """Their process ids. It needs Linux."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in tasks for pid in children.read_text().split()]

    def sql(self, statement, **values):
        """Run it on the server's database, behind the server's back."""
        url = self.database or f"sqlite:///{self.data}/everlearn.db"
        engine = create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool
        )
        with engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    def files(self):
        return b"".join(path.read_bytes() for path in self.data.rglob("*") if path.is_file())

    def names(self):
        return {model["name"] for model in ok(self.http.get("/v1/models"))["models"]}

    def model(self, task="classification", name=None, **spec):
        """A new model; with task=None, only a name that no model has yet."""
        model = Model(self.http, name or f"m-{uuid.uuid4().hex[:10]}")
        if task:
            ok(model.request("PUT", json={"task": task, **spec}))
        return model


class Model:
    def __init__(self, http, name):
        self.http, self.name, self.path = http, name, f"/v1/models/{name}"

    def on(self, server):
        return Model(server.http, self.name)

    def request(self, method, route="", json=None, content=None, headers=None, **query):
        url = f"{self.path}/{route}".rstrip("/")
        return self.http.request(
            method, url, json=json, content=content, headers=headers, params=query
        )

    def call(self, method, route="", json=None, **query):
        return ok(self.request(method, route, json, **query))

    def send(self, route, x, y=None, ids=None, key=None, **query):
        """Arrays go as npz, and lists as JSON."""
        parts = {n: v for n, v in {"x": x, "y": y, "id": ids}.items() if v is not None}
        headers = {"Idempotency-Key": key} if key else {}
        if isinstance(x, np.ndarray):
            headers["Content-Type"] = "application/x-npz"
            return self.request("POST", route, content=npz(**parts), headers=headers, **query)
        rows = [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]
        return self.request("POST", route, rows, headers=headers, **query)

    def teach(self, x, y, ids=None, key=None, wait="learned", **query):
        return ok(self.send("exemplars", x, y, ids, key, wait=wait, **query))

    def answers(self, x, ids=None, **query):
        return ok(self.send("predictions", x, ids=ids, **query))["predictions"]

    def predict(self, x):
        return [answer["y"] for answer in self.answers(x, top=0)]

    def accuracy(self, x, y):
        return float(np.mean(np.array(self.predict(x)) == y))

    def status(self, wait="stored"):
        return self.call("GET", wait=wait)

    def memory(self, **query):
        rows, cursor = [], ""
        while cursor is not None:
            page = self.call("GET", "exemplars", cursor=cursor, **{"limit": 1000} | query)
            rows, cursor = rows + page["exemplars"], page["cursor"]
        return rows


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def ok(reply):
    assert reply.status_code in (200, 201), f"{reply.status_code}: {reply.text[:500]}"
    return reply.json()


def refused(reply, status, pattern=""):
    """Check that a reply is a problem document whose detail matches, and return it."""
    assert reply.status_code == status, f"{reply.status_code}: {reply.text[:500]}"
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status and problem["type"].startswith("urn:everlearn:")
    assert re.search(pattern, problem["detail"]), problem["detail"]
    return problem


def blobs(rows, classes=4, seed=0, width=6):
    """Well-separated clusters, in random order. The centres do not depend on the seed."""
    centres = 4 * np.random.default_rng(99).standard_normal((classes, width))
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    return (centres[y] + 0.5 * rng.standard_normal((rows, width))).astype(np.float32), y


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
