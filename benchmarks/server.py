"""A real server on a temporary folder, for the length of a measurement."""

import http.client
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

JSON, NPZ = "application/json", "application/x-npz"


class Body(NamedTuple):
    content: bytes = b""
    kind: str = JSON


def body_of(x: Any, y: Any = None) -> Body:
    """An array goes as npz, and a list as JSON."""
    parts = {"x": x} if y is None else {"x": x, "y": y}
    if isinstance(x, np.ndarray):
        np.savez(file := io.BytesIO(), **parts)
        return Body(file.getvalue(), NPZ)
    columns = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts.values()]
    rows = [dict(zip(parts, row, strict=True)) for row in zip(*columns, strict=True)]
    return Body(msgspec.json.encode(rows))


class Connection:
    """The standard library's client, whose own cost is small beside the server's."""

    def __init__(self, port: int) -> None:
        self._http = http.client.HTTPConnection("127.0.0.1", port)

    def call(self, method: str, path: str, body: Body | None = None, accept: str = JSON) -> bytes:
        content, kind = body or Body()
        while True:
            self._http.request(method, path, content, {"Content-Type": kind, "Accept": accept})
            reply = self._http.getresponse()
            answer = reply.read()
            if reply.status in (200, 201):
                return answer
            if reply.status != 429:
                raise RuntimeError(f"{method} {path}: {reply.status} {answer[:300]!r}")
            time.sleep(0.05)

    def teach(self, model: str, bodies: list[Body], wait: str = "learned") -> None:
        for body in bodies:
            self.call("POST", f"{model}/exemplars", body)
        self.status(model, wait)

    def status(self, model: str, wait: str = "stored") -> Any:
        return json.loads(self.call("GET", f"{model}?wait={wait}&timeout=600"))


class Server:
    def __init__(self, database: str | None = None) -> None:
        self._folder, self._names = tempfile.TemporaryDirectory(), count()
        self.data = Path(self._folder.name)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._options = ["--port", str(self.port), "--data", str(self.data)]
        self._options += ["--database", database] if database else []

    def start(self) -> None:
        command = [sys.executable, "-m", "everlearn", "serve", *self._options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(OSError):
                self.connect().call("GET", "/health")
                return
            time.sleep(0.01)
        raise RuntimeError("the server did not start")

    def connect(self) -> Connection:
        return Connection(self.port)

    def model(self, **spec: Any) -> str:
        """Create a model, and return its path."""
        path = f"/v1/models/m{next(self._names)}"
        self.connect().call(
            "PUT", path, Body(json.dumps({"task": "classification"} | spec).encode())
        )
        return path

    def resident_megabytes(self) -> float:
        """Of the server and its workers, with the pages that they share counted once."""
        return self._total("smaps_rollup", "Pss:") / 1e3

    def written_megabytes(self) -> float:
        return self._total("io", "write_bytes:") / 1e6

    def processor_seconds(self) -> float:
        stats = [(each / "stat").read_text().rpartition(")")[2].split() for each in self._family()]
        return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")

    def _total(self, file: str, key: str) -> int:
        tables = [(each / file).read_text().split() for each in self._family()]
        return sum(int(words[words.index(key) + 1]) for words in tables)

    def _family(self) -> list[Path]:
        own = Path(f"/proc/{self.process.pid}")
        children = " ".join(path.read_text() for path in own.glob("task/*/children"))
        return [own, *(own.with_name(pid) for pid in children.split())]

    def disk_megabytes(self) -> float:
        return sum(path.stat().st_size for path in self.data.iterdir()) / 1e6

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()
