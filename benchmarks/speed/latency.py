"""How long one prediction takes while the server is busy with other things."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.server import Server, body_of
from benchmarks.speed.measure import Row, bodies, seconds, stream


def while_busy() -> Iterator[Row]:
    x, y = stream("narrow", 100_000)
    narrow, wide, text = (
        bodies(*stream(k, n), 2000)
        for k, n in (("narrow", 150_000), ("wide", 30_000), ("text", 20_000))
    )
    large, questions = body_of(x.tolist(), y), bodies(x[:3000], None, 1)
    with Server() as server, ThreadPoolExecutor(1) as pool:
        asker, other, model = server.connect(), server.connect(), server.model()
        asker.teach(model, narrow[:10], "settled")

        def ask(number: int) -> float:
            return seconds(asker.call, "POST", f"{model}/predictions", questions[number % 3000])

        health = [seconds(asker.call, "GET", "/health") for _ in range(3000)]
        quiet = [ask(number) for number in range(3000)]
        yield _row("/health, for comparison", health, quiet)
        yield _row("nothing", quiet, quiet)
        chores: dict[str, Callable[[], object]] = {
            "training it flat out": lambda: other.teach(model, narrow),
            "a flood of wide rows to another model": lambda: other.teach(server.model(), wide),
            "a flood of text to another model": lambda: other.teach(server.model(), text),
            f"a JSON upload of {len(large.content) / 1e6:.0f} MB": lambda: other.teach(
                server.model(), [large], "stored"
            ),
            "checkpoints, one after another": lambda: [
                other.call("POST", f"{model}/snapshots") for _ in range(45)
            ],
        }
        for name, chore in chores.items():
            running, times = pool.submit(chore), []
            while not running.done():
                times.append(ask(len(times)))
            running.result()
            yield _row(name, times, quiet)
            for each in json.loads(other.call("GET", "/v1/models"))["models"]:
                other.status(f"/v1/models/{each['name']}", "settled")


def _row(name: str, times: list[float], quiet: list[float]) -> Row:
    median, tail, worst = 1000 * np.percentile(times, [50, 99, 100])
    return {
        "meanwhile": name,
        "median, ms": f"{median:.2f}",
        "p99, ms": f"{tail:.2f}",
        "p99 over the quiet median": f"{tail / 1000 / np.median(quiet):.1f}",
        "slowest, ms": f"{worst:.0f}",
    }
