"""The arrays that go into a learner and come out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]


@dataclass(frozen=True)
class Features:
    """Inputs as numbers. A row's features depend on that row alone."""

    dense: Array
    """float32 (rows, width), unscaled, NaN where absent. Later batches may add columns."""
    groups: tuple[int, ...]
    """Widths of the runs of columns that were sent as one list; they add up to `width`."""
    sparse: csr_array | None = None
    """float32 hashed words and categories; None for a model that has never had any."""

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | Array) -> "Features":
        sparse = None if self.sparse is None else self.sparse[rows]
        return Features(self.dense[rows], self.groups, sparse)


@dataclass(frozen=True)
class Batch:
    """Exemplars, in the order they were accepted."""

    features: Features
    targets: Array
    """int32 class numbers (rows,), or float64 (rows, outputs) with NaN where untaught."""
    positions: Array
    """int64 (rows,): each exemplar's place in the model's stream, from 1."""
    ids: Sequence[str | None] | None = None
    """The senders' ids; None when no row has one."""
    raw: Sequence[bytes] | None = None
    """Each record as it was sent, opaque to the learner; None when `dense` is what was sent."""

    def __len__(self) -> int:
        return len(self.targets)


@dataclass(frozen=True)
class Held:
    """Rows of the memory, as a checkpoint stores them."""

    slots: Array
    """int64 (rows,): where in the memory each one sits."""
    batch: Batch
    marks: Array
    """The memory's notes on each row, of dtype `memory.MARKS`."""


@dataclass(frozen=True)
class Forecast:
    """A model's answers for some rows."""

    values: Array
    """Probabilities (rows, classes), or float64 predicted targets (rows, outputs)."""
    margins: Array | None = None
    """For regression, half the width of each 90% interval (rows, outputs)."""
