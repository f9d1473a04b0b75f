"""Rows and requests a second, by kind of input, size of request and interface."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.server import Body, Server
from benchmarks.speed import load
from benchmarks.speed.measure import KINDS, Row, bodies, rate, seconds, stream
from everlearn import Client

ROWS = {1: 1000, 100: 20_000, 10_000: 40_000}  # by size of request


def by_interface() -> Iterator[Row]:
    """Each cell is rows a second: stored and learned / predicted."""
    for kind in KINDS:
        x, y = stream(kind, max(ROWS.values()))
        row = {"input": kind}
        with Server() as server:
            for size, rows in ROWS.items():
                row[f"HTTP, {size:,} a request"] = _through_http(server, x[:rows], y[:rows], size)
            row["client"] = _through_client(server, x, y)
            rows = 5000 if kind == "wide" else len(y)
            row["command line"] = _through_command_line(server, x[:rows], y[:rows])
        yield row


def _through_http(server: Server, x: Any, y: np.ndarray, size: int) -> str:
    model, http, questions = server.model(), server.connect(), bodies(x, None, size)
    learning = seconds(http.teach, model, bodies(x, y, size))
    http.status(model, "settled")
    asking = seconds(lambda: [http.call("POST", f"{model}/predictions", b) for b in questions])
    return f"{rate(len(y), learning)} / {rate(len(y), asking)}"


def _through_client(server: Server, x: Any, y: np.ndarray) -> str:
    with Client(server.url) as client:
        model = client.model("client", task="classification")
        learning = seconds(model.teach, x, y)
        model.status("settled")
        return f"{rate(len(y), learning)} / {rate(len(y), seconds(model.predict, x))}"


def _through_command_line(server: Server, x: Any, y: np.ndarray) -> str:
    if isinstance(x, np.ndarray):
        x = [
            {f"n{i}": value for i, value in enumerate(row)}
            for row in x.astype(float).round(4).tolist()
        ]
    records = [{"text": row} if isinstance(row, str) else row for row in x]

    def timed(*words: object) -> float:
        command = [sys.executable, "-m", "everlearn", *map(str, words), "--url", server.url]
        return seconds(subprocess.run, command, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "rows.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, [*records[0], "y"])
            writer.writeheader()
            writer.writerows(
                row | {"y": f"class {label}"} for row, label in zip(records, y, strict=True)
            )
        learning = timed("teach", "cli", path, "--target", "y")
        server.connect().status("/v1/models/cli", "settled")
        return f"{rate(len(y), learning)} / {rate(len(y), timed('predict', 'cli', path))}"


def by_feature() -> Iterator[Row]:
    """Milliseconds for one call through the client, on a settled model with 10,000 exemplars."""
    for kind in ("narrow", "text"):
        with (
            Server() as server,
            Client(server.url) as client,
            tempfile.TemporaryDirectory() as folder,
        ):
            times = _features(client, *stream(kind, 11_000), Path(folder) / "model.npz")
            yield {"input": kind} | {name: f"{1000 * value:,.0f}" for name, value in times.items()}


def _features(client: Client, x: Any, y: np.ndarray, archive: Path) -> dict[str, float]:
    model, ids = client.model("m", task="classification"), [f"r{i}" for i in range(len(y))]
    model.teach(x[:10_000], y[:10_000], ids[:10_000], wait="settled")
    return {
        "explain": seconds(model.predictions, x[-1:], explain=5),
        "quality": seconds(model.quality),
        "snapshot": seconds(model.snapshot),
        "correct": seconds(model.correct, "r1", y=0),
        "erase": seconds(model.erase, "r2"),
        "restore": seconds(model.restore, model.snapshots()[0].id),
        "export": seconds(model.export, archive),
        "import": seconds(client.import_model, "copy", archive),
        "rebuild": seconds(model.rebuild),
        "keep 1,000 rows": seconds(model.predict, x[10_000:], ids[10_000:]),
        "label them": seconds(model.label, ids[10_000:], y[10_000:]),
    }


def by_models() -> Iterator[Row]:
    """Rows learned a second in all, by models that are each sent narrow rows at the same time."""
    lessons = bodies(*stream("narrow", 60_000), 5000)
    with Server() as server, ThreadPoolExecutor() as pool:
        for count in (1, 2, 4):
            models = [server.model(rehearsal={"idle": False}) for _ in range(count)]
            teaching = pool.map(lambda model: server.connect().teach(model, lessons), models)
            yield {
                "models": str(count),
                "rows a second": rate(count * 60_000, seconds(list, teaching)),
            }


def by_connections() -> Iterator[Row]:
    """Requests a second, each of one narrow row. Teaching is timed until the last is learned."""
    x, y = stream("narrow", 20_000)
    lessons, questions = bodies(x, y, 1), bodies(x[:1000], None, 1)
    for connections, count, total in ((1, 1, 3000), (32, 1, 20_000), (32, 200, 5000)):
        with Server() as server:
            http, models = server.connect(), [server.model() for _ in range(count)]
            for model in models:
                http.teach(model, bodies(x[:50], y[:50], 50))
            _wait(server, models, "settled")
            health = load.seconds_for(
                server.port, [load.request("GET", "/health")], total, connections
            )
            asking = load.seconds_for(
                server.port, _spread(models, "predictions", questions), total, connections
            )
            storing = load.seconds_for(
                server.port, _spread(models, "exemplars", lessons), total, connections
            )
            teaching = storing + seconds(_wait, server, models, "learned")
        yield {
            "connections": str(connections),
            "models": str(count),
            "/health": rate(total, health),
            "predicting": rate(total, asking),
            "teaching": rate(total, teaching),
            "teaching over /health": f"{health / teaching:.2f}",
        }


def _spread(models: list[str], route: str, parts: list[Body]) -> list[bytes]:
    return [
        load.request("POST", f"{models[i % len(models)]}/{route}", b) for i, b in enumerate(parts)
    ]


def _wait(server: Server, models: list[str], wait: str) -> None:
    http = server.connect()
    for model in models:
        http.status(model, wait)
