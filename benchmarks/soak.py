"""python -m benchmarks.soak [ROWS]: a long stream in which every id and some words are new."""

import sys
import time
from collections.abc import Iterator

import msgspec
import numpy as np

from benchmarks.server import Body, Server
from benchmarks.speed.measure import Row, print_table, rate, seconds

BATCH, REPORTS = 5000, 5


def lesson(first: int, rng: np.random.Generator) -> Body:
    y = rng.integers(10, size=BATCH)
    amounts = np.exp(y / 3 + rng.standard_normal(BATCH)).round(2)
    rows = [
        {"id": f"r{number}", "x": {"amount": amount, "note": f"k{label} {number:x}"}, "y": label}
        for number, label, amount in zip(
            range(first, first + BATCH), y.tolist(), amounts.tolist(), strict=True
        )
    ]
    return Body(msgspec.json.encode(rows))


def soak(rows: int) -> Iterator[Row]:
    rng, sent = np.random.default_rng(0), 0
    with Server() as server:
        http, model = server.connect(), server.model(rehearsal={"idle": False})
        for until in (100_000, *range(rows // REPORTS, rows + 1, rows // REPORTS)):
            before, start, used = sent, time.perf_counter(), server.processor_seconds()
            while sent < until:
                http.call("POST", f"{model}/exemplars", lesson(sent, rng))
                sent += BATCH
            status = http.status(model, "learned")
            speed = rate(sent - before, time.perf_counter() - start)
            cost = (server.processor_seconds() - used) / (sent - before)
            http.status(model, "settled")
            http.teach(model, [lesson(sent, rng)])
            sent += BATCH
            yield {
                "rows": f"{until:,}",
                "rows a second": speed,
                "processor µs a row": f"{1e6 * cost:.0f}",
                "checkpoint, ms": f"{1000 * seconds(http.status, model, 'settled'):.0f}",
                "resident, MB": f"{server.resident_megabytes():.0f}",
                "disk, MB": f"{server.disk_megabytes():.0f}",
                "accuracy, %": f"{100 * status['quality']['accuracy']:.1f}",
            }


if __name__ == "__main__":
    print_table(soak(int(sys.argv[1]) if sys.argv[1:] else 10_000_000))
