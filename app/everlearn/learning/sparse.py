"""The hashed sparse input: the network's weights for it, and the memory's rows of it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array
from everlearn.learning.features.hashing import COLUMNS, scramble
from everlearn.learning.saved import Saved, State, entry, flatten, require, restore

TABLE_WEIGHTS = 1 << 22  # 16 MB
DROPOUT = 0.5
HEAVY, LIGHT = 0.45, 0.3  # dropout sets in between these weights: from 5 to 11 entries
MOST_TRAINED = 1024  # of a long string's words in one step
SILENCED = 0.25
RATE = 0.08
SPREAD = 0.25  # of a line's starting weights
SKETCH_WIDTH = 64
FREE = COLUMNS  # in place of a column, for a line that has none

_ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])


@dataclass(frozen=True)
class Projection:
    """What sparse rows add to the first hidden layer."""

    lines: Array
    """uint16 (COLUMNS,): each column's line in `table`, or 0 for one never taught."""
    table: Array
    """float32 (lines, units). Line 0 is all zeros."""

    def project(self, rows: csr_array) -> Array:
        lines = self.lines[rows.indices].astype(np.int32)
        shape = (rows.shape[0], len(self.table))
        return csr_array((rows.data, lines, rows.indptr), shape=shape) @ self.table


class SparseLayer(Saved):
    """Weights for the columns that have been taught. Each gets a line of a bounded table."""

    SAVED = ("table", "columns", "energy", "uses", "length")

    def __init__(self, units: int) -> None:
        self._lines = np.zeros(COLUMNS, np.uint16)
        self.table = np.zeros((1, units), np.float32)
        self.columns = np.full(1, FREE, np.int32)
        self.energy = np.zeros(1, np.float32)
        self.uses = np.zeros(1, np.float32)
        self.length = 0.0  # entries in a row of late, which is what a step's cost follows
        self._most_lines = min(TABLE_WEIGHTS // units, 1 << 16)

    def admit(self, rows: csr_array) -> None:
        """Give each new column a line of zeros, taken from the least used if the table is full."""
        self.length += (rows.nnz - rows.shape[0] * self.length) / (rows.shape[0] + 64)
        new, counts = np.unique(rows.indices[self._lines[rows.indices] == 0], return_counts=True)
        if not len(new):
            return
        new = new[np.argsort(-counts, kind="stable")[: self._most_lines // 4]]
        if (short := len(new) - len(self._free_lines())) > 0:
            size = len(self.table)
            self._resize(min(size + max(short, size // 4), self._most_lines))
        if (short := len(new) - len(self._free_lines())) > 0:
            self._evict(max(short, self._most_lines // 16))
        free = self._free_lines()
        self.columns[free[: len(new)]] = new
        self._lines[new] = free[: len(new)]

    def project(self, rows: csr_array) -> Array:
        return Projection(self._lines, self.table).project(rows)

    def forward(
        self, rows: csr_array, rng: np.random.Generator, *, embedded: bool = False
    ) -> Array:
        """Like `project`, but with dropout, and ready for `step`.

        Words are learned far faster than an embedding beside them, and would leave it nothing to
        learn. So if the rows are `embedded`, some of them lose all their words.
        """
        lines = self._lines[rows.indices]
        if embedded:
            lines *= (rng.random(rows.shape[0]) >= SILENCED).repeat(np.diff(rows.indptr))
        # A heavy entry has few fellows, as in a category. Dropping it would blur the answer.
        chances = np.clip(1 - DROPOUT * (HEAVY - rows.data) / (HEAVY - LIGHT), 1 - DROPOUT, 1)
        np.minimum(chances, MOST_TRAINED * np.square(rows.data), out=chances)
        kept = np.flatnonzero((rng.random(len(lines), np.float32) < chances) & (lines > 0))
        lines = lines[kept]
        self._touched = np.flatnonzero(np.bincount(lines))
        places = np.empty(len(self.table), np.int32)
        places[self._touched] = np.arange(len(self._touched))
        starts = np.searchsorted(kept, rows.indptr).astype(np.int32)
        self._inputs = csr_array(
            ((rows.data / chances)[kept], places[lines], starts),
            shape=(rows.shape[0], len(self._touched)),
        )
        self._weights = self.table[self._touched]
        # Lines that all began at zero would leave half the units dead from the start.
        fresh = np.flatnonzero(self.uses[self._touched] == 0)
        shape = len(fresh), self.table.shape[1]
        self._weights[fresh] = SPREAD * rng.standard_normal(shape, np.float32)
        return self._inputs @ self._weights

    def step(self, deltas: Array) -> None:
        """Move the lines that `forward` used, given the loss's gradient at its result.

        A line's steps shrink with the gradients it has had of late, so a rare word learns fast
        and a common one steadily.
        """
        gradient = self._inputs.T @ deltas
        energy = self.energy[self._touched] * np.float32(0.999)
        energy += np.einsum("ij,ij->i", gradient, gradient) / gradient.shape[1]
        gradient *= (RATE / np.sqrt(energy + 1e-8))[:, None]
        self._weights -= gradient
        self.table[self._touched] = self._weights
        self.energy[self._touched] = energy
        self.uses[self._touched] += 1

    def frozen(self) -> Projection:
        return Projection(self._lines.copy(), self.table.copy())

    def state(self) -> dict[str, Array]:
        """The arrays are live, so save them at once."""
        return dict(flatten(self))

    @classmethod
    def from_state(cls, state: State, units: int | None = None) -> "SparseLayer":
        """ValueError if the arrays are damaged, or are not for `units` units."""
        lines, width = entry(state, "table", 2).shape
        require(width > 0 and units in (None, width), "the table of words has the wrong width")
        layer = cls(width)
        require(0 < lines <= layer._most_lines, "the table of words has the wrong length")
        layer._resize(lines)
        restore(layer, state)
        used = np.flatnonzero(layer.columns != FREE)
        require((layer.columns <= FREE).all(), "a word's column is out of range")
        require((layer.energy >= 0).all(), "a word's energy is negative")
        require(used.all() and not layer.table[0].any(), "words never taught have weights")
        layer._lines[layer.columns[used]] = used
        require(np.count_nonzero(layer._lines) == len(used), "a word has two lines")
        return layer

    def _free_lines(self) -> Array:
        return np.flatnonzero(self.columns == FREE)[1:]

    def _resize(self, lines: int) -> None:
        if extra := lines - len(self.table):
            self.table = np.pad(self.table, ((0, extra), (0, 0)))
            self.columns = np.pad(self.columns, (0, extra), constant_values=FREE)
            self.energy = np.pad(self.energy, (0, extra))
            self.uses = np.pad(self.uses, (0, extra))

    def _evict(self, count: int) -> None:
        used = np.flatnonzero(self.columns != FREE)
        lines = used[np.argsort(self.uses[used], kind="stable")[:count]]
        self._lines[self.columns[lines]] = 0
        self.columns[lines] = FREE
        self.table[lines] = self.energy[lines] = self.uses[lines] = 0
        self.uses *= np.float32(0.95)


class SparseRows:
    """The sparse part of each slot of a memory."""

    def __init__(self) -> None:
        self._packed = np.empty(0, object)
        self._any = False

    def put(self, slots: Array, rows: csr_array | None) -> None:
        if rows is None:
            self.clear(slots)
            return
        self._any = True
        self._reach(slots)
        entries = np.empty(rows.nnz, _ENTRY)
        entries["column"], entries["value"] = rows.indices, rows.data
        packed, cuts = entries.tobytes(), (rows.indptr.astype(int) * _ENTRY.itemsize).tolist()
        for slot, start, end in zip(slots.tolist(), cuts, cuts[1:], strict=False):
            self._packed[slot] = packed[start:end]

    def take(self, slots: Array) -> csr_array | None:
        if not self._any:
            return None
        packed = self._packed.take(np.minimum(slots, len(self._packed) - 1)).tolist()
        entries = np.frombuffer(b"".join(packed), _ENTRY)
        starts = np.cumsum([0, *map(len, packed)]) // _ENTRY.itemsize
        parts = entries["value"].copy(), entries["column"].copy(), starts.astype(np.int32)
        return csr_array(parts, shape=(len(packed), COLUMNS))

    def clear(self, slots: Array) -> None:
        self._packed[slots[slots < len(self._packed)]] = b""

    def _reach(self, slots: Array) -> None:
        """Make room for the slots, and for an empty last one that stands for all beyond."""
        missing = slots.max(initial=0) + 2 - len(self._packed)
        if missing > 0:
            extra = np.full(max(missing, len(self._packed)), b"", object)
            self._packed = np.concatenate([self._packed, extra])


def stack(
    top: csr_array | None, top_rows: int, bottom: csr_array | None, bottom_rows: int
) -> csr_array | None:
    """One set of rows above another. None stands for that many empty rows."""
    if top is None and bottom is None:
        return None
    upper, lower = (
        csr_array((count, COLUMNS), dtype=np.float32) if part is None else part
        for part, count in ((top, top_rows), (bottom, bottom_rows))
    )
    # scipy's vstack spends most of its time checking, and this runs in every step.
    pairs = (
        (upper.data, lower.data),
        (upper.indices, lower.indices),
        (upper.indptr, lower.indptr[1:] + upper.indptr[-1]),
    )
    return csr_array(tuple(map(np.concatenate, pairs)), shape=(top_rows + bottom_rows, COLUMNS))


def digests(rows: csr_array) -> Array:
    """A uint64 for each row: equal for equal rows, and 0 for an empty one."""
    sums = np.zeros(rows.nnz + 1, np.uint64)
    np.cumsum(scramble(rows.indices.astype(np.uint64) + np.uint64(1)), out=sums[1:])
    return np.diff(sums[rows.indptr])


def sketch(rows: csr_array) -> Array:
    """A short dense stand-in for each row, with about the same distances between rows."""
    signs = 1 - 2 * (rows.indices // SKETCH_WIDTH & 1).astype(np.float32)
    parts = rows.data * signs, rows.indices % SKETCH_WIDTH, rows.indptr
    return csr_array(parts, shape=(rows.shape[0], SKETCH_WIDTH)).toarray()
