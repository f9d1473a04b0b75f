"""The hashed sparse input: the network's weights for it, and the memory's rows of it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from everlearn.learning.batch import Array
from everlearn.learning.features.hashing import COLUMNS, scramble

TABLE_WEIGHTS = 1 << 22  # 16 MB
DROPOUT = 0.3
RATE = 0.05
SKETCH_WIDTH = 64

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


class SparseLayer:
    """Weights for the columns that have been taught. Each gets a line of a bounded table."""

    def __init__(self, units: int) -> None:
        self._lines = np.zeros(COLUMNS, np.uint16)
        self._table = np.zeros((1, units), np.float32)
        self._columns = np.full(1, -1, np.int32)
        self._energy = np.zeros(1, np.float32)
        self._uses = np.zeros(1, np.float32)
        self._most_lines = min(TABLE_WEIGHTS // units, 1 << 16)

    def admit(self, rows: csr_array) -> None:
        """Give each new column a line of zeros, taken from the least used if the table is full."""
        new = np.unique(rows.indices[self._lines[rows.indices] == 0])[: self._most_lines // 2]
        if not len(new):
            return
        free = self._free_lines()
        if len(free) < len(new):
            self._grow(len(new) - len(free))
            free = self._free_lines()
        if len(free) < len(new):
            self._evict(max(len(new), self._most_lines // 16))
            free = self._free_lines()
        self._columns[free[: len(new)]] = new
        self._lines[new] = free[: len(new)]

    def project(self, rows: csr_array) -> Array:
        return Projection(self._lines, self._table).project(rows)

    def forward(self, rows: csr_array, rng: np.random.Generator) -> Array:
        """Like `project`, but with dropout, and ready for `step`."""
        lines = self._lines[rows.indices]
        kept = np.flatnonzero((rng.random(len(lines), np.float32) >= DROPOUT) & (lines > 0))
        lines = lines[kept]
        touched = np.zeros(len(self._table), bool)
        touched[lines] = True
        self._touched = np.flatnonzero(touched)
        places = np.empty(len(self._table), np.int32)
        places[self._touched] = np.arange(len(self._touched))
        starts = np.searchsorted(kept, rows.indptr).astype(np.int32)
        self._inputs = csr_array(
            (rows.data[kept] / np.float32(1 - DROPOUT), places[lines], starts),
            shape=(rows.shape[0], len(self._touched)),
        )
        self._weights = self._table[self._touched]
        return self._inputs @ self._weights

    def step(self, deltas: Array) -> None:
        """Move the lines that `forward` used, given the loss's gradient at its result."""
        gradient = self._inputs.T @ deltas
        energy = self._energy[self._touched] * np.float32(0.999)
        energy += np.einsum("ij,ij->i", gradient, gradient) / gradient.shape[1]
        gradient *= (RATE / np.sqrt(energy + 1e-8))[:, None]
        self._weights -= gradient
        self._table[self._touched] = self._weights
        self._energy[self._touched] = energy
        self._uses[self._touched] += 1

    def reset_units(self, units: Array) -> None:
        self._table[:, units] = 0

    def frozen(self) -> Projection:
        return Projection(self._lines.copy(), self._table.copy())

    def state(self) -> dict[str, Array]:
        return {
            name: getattr(self, f"_{name}").copy()
            for name in ("table", "columns", "energy", "uses")
        }

    @classmethod
    def from_state(cls, state: dict[str, Array]) -> "SparseLayer":
        layer = cls(state["table"].shape[1])
        layer._table, layer._columns = state["table"].copy(), state["columns"].copy()
        layer._energy, layer._uses = state["energy"].copy(), state["uses"].copy()
        used = np.flatnonzero(layer._columns >= 0)
        layer._lines[layer._columns[used]] = used
        return layer

    def _free_lines(self) -> Array:
        return np.flatnonzero(self._columns < 0)[1:]

    def _grow(self, needed: int) -> None:
        size = len(self._table)
        extra = min(max(needed, size // 4), self._most_lines - size)
        if extra:
            self._table = np.pad(self._table, ((0, extra), (0, 0)))
            self._columns = np.pad(self._columns, (0, extra), constant_values=-1)
            self._energy = np.pad(self._energy, (0, extra))
            self._uses = np.pad(self._uses, (0, extra))

    def _evict(self, count: int) -> None:
        used = np.flatnonzero(self._columns >= 0)
        lines = used[np.argsort(self._uses[used], kind="stable")[:count]]
        self._lines[self._columns[lines]] = 0
        self._columns[lines] = -1
        self._table[lines] = self._energy[lines] = self._uses[lines] = 0
        self._uses *= np.float32(0.95)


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
    parts = [
        csr_array((count, COLUMNS), dtype=np.float32) if part is None else part
        for part, count in ((top, top_rows), (bottom, bottom_rows))
    ]
    return vstack(parts, format="csr")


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
