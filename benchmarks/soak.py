"""python -m benchmarks.soak [ROWS]: a default model's long stream of new ids and new words."""

import sys
from collections.abc import Iterator

import msgspec
import numpy as np

from benchmarks.server import Body, Server
from benchmarks.speed.footprint import NO_CHANGE
from benchmarks.speed.measure import Row, print_table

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
        http, model = server.connect(), server.model()
        for until in sorted({min(rows, 100_000), *range(rows, 0, -(rows // REPORTS))}):
            before, used = sent, server.processor_seconds()
            while sent < until:
                wait = "stored" if sent % 100_000 else "learned"  # so that none is sent twice
                http.call("POST", f"{model}/exemplars?wait={wait}&timeout=600", lesson(sent, rng))
                sent += BATCH
            status = http.status(model, "learned")
            cost = (server.processor_seconds() - used) / (sent - before)
            http.call("PATCH", model, NO_CHANGE)
            http.teach(model, [lesson(sent, rng)])
            sent, used = sent + BATCH, server.processor_seconds()
            http.call("PATCH", model, NO_CHANGE)
            yield {
                "rows": f"{until:,}",
                "processor µs a row": f"{1e6 * cost:.0f}",
                "processor ms a checkpoint": f"{1000 * (server.processor_seconds() - used):.0f}",
                "resident, MB": f"{server.resident_megabytes():.0f}",
                "disk, MB": f"{server.disk_megabytes():.0f}",
                "accuracy, %": f"{100 * status['quality']['accuracy']:.1f}",
            }


if __name__ == "__main__":
    print_table(soak(int(sys.argv[1]) if sys.argv[1:] else 10_000_000))
