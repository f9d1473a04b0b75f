"""Cuts rows into request bodies within the server's limits, in the format that it reads fastest."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from everlearn.client.connection import JSON, NPZ
from everlearn.client.errors import Invalid
from everlearn.client.rows import Columns, encode, is_array, plain

ROWS = 10_000
BYTES = 16 * 2**20
FEWEST_FOR_NPZ = 2000  # numbers; below this, making and opening a zip costs more than JSON


class EncodedBatch(NamedTuple):
    start: int
    rows: int
    body: bytes
    media_type: str


class _JsonRow(Struct, omit_defaults=True, gc=False):
    x: Any = None
    y: Any = None
    id: Any = None
    weight: Any = None


def batches(rows: Columns, most: int = ROWS) -> Iterator[EncodedBatch]:
    start, size = 0, most
    if is_array(x := rows.parts.get("x", ())) and x.size:
        size = max(min(size, BYTES // (8 * x.shape[1])), 1)
    while start < len(rows):
        parts = {name: part[start : start + size] for name, part in rows.parts.items()}
        count = min(size, len(rows) - start)
        arrays = _as_arrays(parts)
        body = _npz(arrays) if arrays else _json(parts, start, count)
        if len(body) <= BYTES or count == 1:
            yield EncodedBatch(start, count, body, NPZ if arrays else JSON)
            start += count
        size = max(min(most, 2 * size, count * BYTES * 3 // (4 * len(body))), 1)


def _json(parts: dict[str, Any], start: int, count: int) -> bytes:
    given = [parts.get(name, [None] * count) for name in _JsonRow.__struct_fields__]
    columns, rows = [part.tolist() if is_array(part) else part for part in given], []
    for number, (x, y, id, weight) in enumerate(zip(*columns, strict=True), start + 1):
        try:
            rows.append(encode(_JsonRow(plain(x), y := plain(y), id, plain(weight))))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Invalid(f"{error}.", number) from None
        if "y" in parts and encode(y) == b"null":
            raise Invalid("y is missing. Leave out rows that have no answer.", number)
    return b"[%b]" % b",".join(rows)


def _as_arrays(parts: dict[str, Any]) -> dict[str, Any] | None:
    """The parts as arrays for an npz body; None if JSON is faster, or arrays would alter values."""
    x = parts.get("x")
    if x is None or not is_array(x) or x.size < FEWEST_FOR_NPZ:
        return None
    import numpy as np

    with np.errstate(over="ignore"):  # the server names the row
        arrays = {"x": x if x.itemsize <= 2 else x.astype(np.float32, copy=False)}
    for name, part in parts.items():
        if name != "x":
            kinds = set() if is_array(part) else set(map(type, part))
            # NumPy would make [1, "a"] two strings, and [1, True] two numbers.
            if len(kinds) > 1 or not all(
                issubclass(k, str | int | float | np.number) for k in kinds
            ):
                return None
            arrays[name] = np.asarray(part)
    return None if any(array.dtype == object for array in arrays.values()) else arrays


def _npz(arrays: dict[str, Any]) -> bytes:
    import numpy as np

    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()
