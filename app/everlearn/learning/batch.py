"""The arrays that go into a learner and come out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]
LABEL_BYTES = 128


@dataclass(frozen=True)
class Features:
    """Inputs as numbers. A row's features depend on that row alone."""

    numbers: Array | csr_array
    """Unscaled. Lists are dense float32. Records are sparse float64, with an entry for each
    number that was sent, zeros included, and later batches of them may add columns."""
    groups: tuple[int, ...]
    """Widths of the runs of columns that were sent as one value; they add up to all of them."""
    tokens: csr_array | None = None
    """float32 hashed words and categories; None for a model that has never had any."""
    dates: tuple[int, ...] = ()
    """The columns that hold a date, in days."""
    embedded: int = 0
    """How many of the first columns were not sent, but made of the text by an encoder."""

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: slice | Array) -> "Features":
        tokens = None if self.tokens is None else self.tokens[rows]
        return Features(self.numbers[rows], self.groups, tokens, self.dates, self.embedded)


@dataclass(frozen=True)
class Batch:
    """Exemplars, in the order they were accepted."""

    features: Features
    targets: Array
    """int32 class numbers (rows,); float64 amounts (rows, outputs), with NaN where untaught; or
    sets of labels, as uint8 (rows, LABEL_BYTES) with a bit for each class number."""
    positions: Array
    """int64 (rows,): each exemplar's place in the model's stream, from 1."""
    ids: Sequence[str | None] | None = None
    """The senders' ids; None when no row has one."""
    raw: Sequence[bytes] | None = None
    """Each record as it was sent, opaque to the learner; None when `numbers` is what was sent."""
    weights: Array | None = None
    """How many rows each counts as; None when all count as one."""

    def __len__(self) -> int:
        return len(self.targets)

    def pick(self, rows: Array) -> "Batch":
        """Some rows, given in ascending order."""
        if len(rows) == len(self):
            return self
        ids = None if self.ids is None else [self.ids[i] for i in rows.tolist()]
        raw = None if self.raw is None else [self.raw[i] for i in rows.tolist()]
        weights = None if self.weights is None else self.weights[rows]
        return Batch(
            self.features[rows], self.targets[rows], self.positions[rows], ids, raw, weights
        )


@dataclass(frozen=True)
class Held:
    """Rows of the memory, as a checkpoint stores them."""

    slots: Array
    """int64 (rows,): where in the memory each one sits."""
    batch: Batch
    marks: Array
    """The memory's notes on each row, of dtype `MARKS`."""
    earlier: Array | None = None
    """For undoing: each row's previous target, valid where its `earlier_position` mark is set."""


@dataclass(frozen=True)
class Sample:
    """Rows to train on, or to judge by."""

    features: Features
    targets: Array
    folds: Array
    """The member that must never be trained on each row, or -1."""
    weights: Array
    """float32: how much each counts towards its class's rate."""
    shares: Array
    """float32: a factor on that weight. Rows with one input and different answers share 1."""
    positions: Array

    def __len__(self) -> int:
        return len(self.targets)

    def __add__(self, other: "Sample") -> "Sample":
        names = "targets", "folds", "weights", "shares", "positions"
        columns = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        return Sample(stacked([self.features, other.features]), *columns)


@dataclass(frozen=True)
class Forecast:
    """A model's answers for some rows."""

    values: Array
    """Probabilities (rows, classes), or float64 predicted targets (rows, outputs)."""
    intervals: Array | None = None
    """For regression, the ends of each 90% interval (rows, outputs, 2)."""
    quantiles: Array | None = None
    """For regression, if they were asked for: (rows, outputs, levels)."""

    def __getitem__(self, rows: slice | Array) -> "Forecast":
        others = (None if each is None else each[rows] for each in (self.intervals, self.quantiles))
        return Forecast(self.values[rows], *others)

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> "Forecast":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*((p.values, p.intervals, p.quantiles) for p in parts), strict=True)
        return cls(*(np.concatenate(each) for each in columns if each[0] is not None))


def stacked(parts: Sequence[Features]) -> Features:
    """Sets of rows with the same columns, one above another."""
    numbers = [part.numbers for part in parts]
    joined = np.concatenate(numbers) if isinstance(numbers[0], np.ndarray) else _stack(numbers)
    width = max(0 if part.tokens is None else part.tokens.shape[1] for part in parts)
    tokens = [
        csr_array((len(part), width), dtype=np.float32) if part.tokens is None else part.tokens
        for part in parts
        if width
    ]
    return replace(parts[0], numbers=joined, tokens=_stack(tokens) if tokens else None)


def _stack(parts: Sequence[csr_array]) -> csr_array:
    # SciPy's vstack spends most of its time checking, and this runs for every few rows.
    starts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]).cumsum(dtype=np.int32)
    entries = (np.concatenate([getattr(p, name) for p in parts]) for name in ("data", "indices"))
    return csr_array((*entries, starts), shape=(len(starts) - 1, parts[0].shape[1]))


def rows_of(matrix: csr_array) -> Array:
    """The row of each entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
