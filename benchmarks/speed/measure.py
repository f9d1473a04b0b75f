"""Generated streams, a stopwatch, and tables."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from benchmarks.server import Body, body_of

Row = dict[str, str]
KINDS = ("narrow", "wide", "records", "text")
CLASSES = 10


@cache
def _centres(width: int) -> np.ndarray:
    return np.random.default_rng(width).standard_normal((CLASSES, width), np.float32)


def stream(kind: str, rows: int, seed: int = 0) -> tuple[Any, np.ndarray]:
    """Ten overlapping classes: 20 numbers, 768 numbers, records of 8 fields, or 12-word texts."""
    rng = np.random.default_rng(seed)
    y = rng.integers(CLASSES, size=rows)
    if kind == "text":
        words = (rng.zipf(1.3, (rows, 12)) + y[:, None] * (rng.random((rows, 12)) < 0.3)) % 20_000
        return [
            " ".join(f"{word * 2654435761 % 16**5:x}" for word in row) for row in words.tolist()
        ], y
    width = {"narrow": 20, "wide": 768, "records": 8}[kind]
    x = _centres(width)[y] * (4 / width**0.5) + rng.standard_normal((rows, width), np.float32)
    if kind != "records":
        return x, y
    return [
        {f"n{i}": round(value, 3) for i, value in enumerate(row[:5])}
        | {f"c{i}": f"kind {int(value * 2)}" for i, value in enumerate(row[5:])}
        for row in x.tolist()
    ], y


def bodies(x: Any, y: Any, size: int) -> list[Body]:
    """Single rows go as JSON, as their senders would send them."""
    x = x.tolist() if size == 1 and isinstance(x, np.ndarray) else x
    return [
        body_of(x[i : i + size], None if y is None else y[i : i + size])
        for i in range(0, len(x), size)
    ]


def seconds(work: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - start


def rate(count: float, elapsed: float) -> str:
    return f"{float(f'{count / elapsed:.2g}'):,.0f}"


def print_table(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "| --- " * len(row) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)
