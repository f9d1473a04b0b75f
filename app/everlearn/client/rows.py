"""Takes lists, arrays and data frames as rows, without importing the libraries behind them."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Number
from typing import Any

import msgspec

from everlearn.client.errors import Invalid

SCALARS = frozenset({str, int, float, bool, type(None)})
INFINITIES = frozenset({math.inf, -math.inf})


@dataclass
class Frame:
    """A Narwhals frame, turned into records a slice at a time."""

    frame: Any

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice) -> list[dict[str, Any]]:
        part = self.frame[rows]
        names = [str(name) for name in part.columns]
        columns = [column.to_list() for column in part.iter_columns()]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


@dataclass
class Columns:
    """The caller's x, y, id and weight by name: lists, `Frame`s or NumPy arrays of one length."""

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


def questions(x: Any, ids: Any) -> Columns:
    inputs, single = _inputs(x)
    return Columns({"x": inputs, "id": None if ids is None else _column(ids)}, single)


def exemplars(x: Any, y: Any, ids: Any) -> Columns:
    if y is None:
        raise Invalid("y is missing.")
    rows = questions(x, ids)
    if rows.single and _is_many(y) and not isinstance(x, str | Mapping):
        raise Invalid(
            "x and y are both flat lists, which could be one exemplar or many. "
            "Give x as a list of rows: [[1, 2, 3]] or [[1], [2], [3]]."
        )
    return Columns(rows.parts | {"y": [y] if rows.single else _column(y)}, rows.single)


def labels(ids: Any, y: Any) -> Columns:
    single = not _is_many(ids)
    return Columns({"id": _column(ids), "y": [y] if single else _column(y)}, single)


def corrections(x: Any, y: Any, ids: Any) -> Columns:
    if x is None and ids is None:
        raise Invalid("A correction needs an x or an id.")
    return labels(ids, y) if x is None else exemplars(x, y, ids)


def weighted(rows: Columns, weights: Any) -> Columns:
    return (
        rows if weights is None else Columns(rows.parts | {"weight": _column(weights)}, rows.single)
    )


def is_array(values: Any) -> bool:
    """Whether it is a plain NumPy array. A masked one's buffer would send what is masked."""
    return "numpy" in sys.modules and type(values) is sys.modules["numpy"].ndarray


def plain(value: Any) -> Any:
    """A value as the server takes it: times in ISO's spelling and durations in seconds."""
    if type(value) in SCALARS and value not in INFINITIES:
        return value
    if type(value) in (dict, list):
        values = value.values() if isinstance(value, dict) else value
        if SCALARS.issuperset(map(type, values)) and INFINITIES.isdisjoint(values):
            return value
    if isinstance(value, float | Decimal) and math.isinf(value):
        # JSON has no infinity, and the null written in its place would pass for a missing value.
        raise ValueError("a number is infinite. Use None for a missing value")
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, set | frozenset):  # of labels or tags; sorted, so that a repeat is alike
        return sorted(map(plain, value))
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    return plain(_listed(value)) if hasattr(value, "tolist") else value


def _builtin(value: Any) -> Any:
    if (converted := plain(value)) is value:
        raise TypeError(f"a value of type {type(value).__name__} cannot be sent")
    return converted


encode = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number").encode


def _inputs(x: Any) -> tuple[Any, bool]:
    if isinstance(x, str | Mapping):
        return [x], True
    table = _recognised(x)
    if isinstance(table, Frame):
        return table, False
    if not _is_many(x):
        raise Invalid("x must be a text, a record, a list of numbers, or many of those.")
    if getattr(getattr(x, "dtype", None), "names", None):  # a structured array
        return [{name: row[name] for name in x.dtype.names} for row in x], False
    rows: Any = _column(x) if table is None else table
    is_flat = rows.ndim == 1 if is_array(rows) else len(rows) and isinstance(rows[0], Number)
    if is_flat and table is not None:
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


def _recognised(values: Any) -> Frame | list[Any] | None:
    """A frame of any library that Narwhals knows, or the cells of a series."""
    if type(values).__module__ in ("builtins", "numpy"):  # which need not wait for its import
        return None
    import narwhals

    try:
        found = narwhals.from_native(values, pass_through=True, allow_series=True)
    except narwhals.exceptions.DuplicateError:
        twice = next(name for name in values.columns if list(values.columns).count(name) > 1)
        raise Invalid(f"The frame has two columns named {twice!r}. Rename or drop one.") from None
    if isinstance(found, narwhals.LazyFrame):
        raise Invalid("The frame is lazy. Call its collect() first.")
    if isinstance(found, narwhals.DataFrame):
        if not found.columns:
            raise Invalid("The frame has no columns.")
        return Frame(found)
    return found.to_list() if isinstance(found, narwhals.Series) else None


def _column(values: Any) -> Any:
    """A list, or an array if it holds only numbers."""
    table = _recognised(values)
    if isinstance(table, Frame):  # several outputs, or one column selected as a frame
        rows = [list(record.values()) for record in table[:]]
        return [row[0] if len(row) == 1 else row for row in rows]
    if table is not None:
        return table
    if not _is_many(values):
        return [values]
    if is_array(values) and values.dtype.kind in "biuf":
        return values
    if hasattr(values, "tolist"):
        return _listed(values)
    if isinstance(values, set | frozenset | Mapping):
        raise Invalid(f"Rows must come in order, so give a list and not a {type(values).__name__}.")
    return values if isinstance(values, list) else list(values)


def _listed(array: Any) -> Any:
    """Like `tolist`, except that times in nanoseconds stay times and do not become integers."""
    kind = str(getattr(array, "dtype", ""))
    return (array.astype(kind.replace("[ns]", "[us]")) if kind.endswith("[ns]") else array).tolist()


def _is_many(values: Any) -> bool:
    if hasattr(values, "shape"):
        return bool(values.shape)
    return isinstance(values, Iterable) and not isinstance(values, str | bytes)
