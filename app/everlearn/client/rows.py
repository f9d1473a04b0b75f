"""Takes lists, arrays and data frames as rows, without importing the libraries behind them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import msgspec

from everlearn.client.errors import Invalid


@dataclass
class Frame:
    """A pandas or Polars frame, turned into records a slice at a time."""

    frame: Any

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice) -> list[dict[str, Any]]:
        part = getattr(self.frame, "iloc", self.frame)[rows]
        names = [str(name) for name in part.columns]
        columns = [_cells(part[name]) for name in part.columns]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


@dataclass
class Rows:
    """The parts of a request by name, each a list, a `Frame` or a NumPy array of one length."""

    parts: dict[str, Any]
    single: bool
    """Whether the caller gave one row as itself, and not in a list."""

    def __post_init__(self) -> None:
        self.parts = {name: part for name, part in self.parts.items() if part is not None}
        lengths = {name: len(part) for name, part in self.parts.items()}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise Invalid(f"Each part needs the same number of rows, but {counts}.")

    def __len__(self) -> int:
        return len(next(iter(self.parts.values())))


def questions(x: Any, ids: Any) -> Rows:
    inputs, single = _inputs(x)
    return Rows({"x": inputs, "id": None if ids is None else _column(ids)}, single)


def exemplars(x: Any, y: Any, ids: Any) -> Rows:
    if y is None:
        raise Invalid("y is missing.")
    rows = questions(x, ids)
    if rows.single and _is_many(y) and not isinstance(x, str | Mapping):
        raise Invalid(
            "x and y are both flat lists, which could be one exemplar or many. "
            "Give x as a list of rows: [[1, 2, 3]] or [[1], [2], [3]]."
        )
    return Rows(rows.parts | {"y": [y] if rows.single else _column(y)}, rows.single)


def labels(ids: Any, y: Any) -> Rows:
    single = not _is_many(ids)
    return Rows({"id": _column(ids), "y": [y] if single else _column(y)}, single)


def is_array(values: Any) -> bool:
    return type(values).__name__ == "ndarray"


def plain(value: Any) -> Any:
    """What JSON should hold for a value of NumPy's or pandas'."""
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if (kind := getattr(getattr(value, "dtype", None), "kind", "")) and kind in "mM":
        # NumPy would give nanoseconds as a bare whole number.
        coarser = value.astype(f"{kind}8[us]") if "ns" in value.dtype.name else value
        return _seconds(coarser.tolist())
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent")


encode = msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode


def has_infinity(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return any(map(has_infinity, value))
    return isinstance(value, float) and math.isinf(value)


def _inputs(x: Any) -> tuple[Any, bool]:
    if isinstance(x, str | Mapping):
        return [x], True
    if hasattr(x, "collect"):
        raise Invalid("x is a lazy frame. Call its collect() first.")
    if not _is_many(x):
        raise Invalid("x must be a text, a record, a list of numbers, or many of those.")
    if hasattr(x, "columns"):
        return _table(x), False
    if getattr(getattr(x, "dtype", None), "names", None):  # a structured array
        return [{name: row[name] for name in x.dtype.names} for row in x], False
    rows = _column(x)
    is_flat = rows.ndim == 1 if is_array(rows) else len(rows) and isinstance(rows[0], Number)
    if is_flat and hasattr(x, "to_frame"):
        raise Invalid(
            "x is a series of numbers, which could be one row or one column. "
            "Give a frame, or for one row its to_dict()."
        )
    if is_array(rows) and rows.ndim > 2:
        raise Invalid(f"x has the shape {rows.shape}. Flatten each row: x.reshape(len(x), -1).")
    if is_array(rows) and rows.dtype == bool:
        rows = rows.astype("uint8")
    if is_flat and len(rows):
        return (rows[None] if is_array(rows) else [rows]), True
    return rows, False


def _table(frame: Any) -> Any:
    names = [str(name) for name in frame.columns]
    if not names:
        raise Invalid("The frame has no columns.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise Invalid(f"The frame has two columns named {twice!r}. Rename or drop one.")
    return Frame(frame)


def _column(values: Any) -> Any:
    """A list, or an array if it holds only numbers."""
    if not _is_many(values):
        return [values]
    if hasattr(values, "columns"):  # several outputs, or one column selected as a frame
        rows = [list(record.values()) for record in _table(values)[:]]
        return [row[0] for row in rows] if len(values.columns) == 1 else rows
    if hasattr(values, "to_frame"):
        return _cells(values)
    if is_array(values) and values.dtype.kind in "biuf":
        return values
    if hasattr(values, "tolist"):
        return plain(values)
    if isinstance(values, set | frozenset | Mapping):
        raise Invalid(f"Rows must come in order, so give a list and not a {type(values).__name__}.")
    return values if isinstance(values, list) else list(values)


def _cells(series: Any) -> list[Any]:
    cells = series.to_list()
    return _seconds(cells) if str(series.dtype).startswith("Duration") else cells


def _seconds(value: Any) -> Any:
    """Durations as numbers, which JSON would otherwise spell as text."""
    if isinstance(value, Sequence):
        return [_seconds(each) for each in value]
    return value.total_seconds() if isinstance(value, timedelta) else value


def _is_many(values: Any) -> bool:
    if hasattr(values, "shape"):
        return bool(values.shape)
    return isinstance(values, Iterable) and not isinstance(values, str | bytes)
