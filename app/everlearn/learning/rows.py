"""The table of remembered exemplars: one slot each, in arrays that grow as it fills."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Held
from everlearn.learning.index import Index, content_keys, id_key, input_keys, row_keys
from everlearn.learning.sparse import SparseRows, stack

MARKS = np.dtype(
    [
        ("count", "<i8"),  # times it was sent
        ("repeats", "<i4"),  # repeats that still weigh against other labels of the same x
        ("weight", "<f4"),  # rows it stands for; below 1 for one of many near-copies
        ("guess", "<i2"),  # the class it was taken for on arrival
        ("dormant", "?"),  # retired as no longer true
        ("held_out", "?"),
    ]
)
MOST_CLASSES = 1024
WINDOW = 16_384  # slots that a search looks at, however large the memory
NO_SLOTS = np.zeros(0, np.int64)


def labels_of(targets: Array) -> Array:
    """Class numbers; to the memory, all rows of a regression are one class."""
    return targets if targets.ndim == 1 else np.zeros(len(targets), np.int32)


class Rows:
    """Whatever is not in a row's own columns is derived from them, so the rows alone restore it."""

    COLUMNS = ("dense", "targets", "labels", "positions", "marks", "ids", "raw")
    DERIVED = ("inputs", "keys", "live", "active")

    def __init__(self, capacity: int, target_like: Array) -> None:
        self.capacity = capacity
        self.groups: tuple[int, ...] = ()
        self.dense = np.zeros((1, 0), np.float32)
        self.sparse = SparseRows()
        self.targets = np.zeros((1, *target_like.shape[1:]), target_like.dtype)
        self.labels = np.zeros(1, np.int32)
        self.positions = np.zeros(1, np.int64)
        self.marks = np.zeros(1, MARKS)
        self.ids, self.raw = np.full(1, None), np.full(1, None)
        self.inputs, self.keys = np.zeros(1, np.uint64), np.zeros(1, np.uint64)
        self.live = np.zeros(1, bool)
        self.active = np.zeros(1, bool)  # live, and neither dormant nor held out

        self.top = 0  # no slot from here on is in use
        self.holes = NO_SLOTS  # empty slots below the top, in order
        self.held_out = NO_SLOTS
        self.class_sizes = np.zeros(MOST_CLASSES, np.int64)  # active rows only
        self.input_repeats: Counter[int] = Counter()
        self._index = Index(self.keys[:0], NO_SLOTS)
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return self.top - len(self.holes)

    def slots(self) -> Array:
        return np.flatnonzero(self.live[: self.top])

    def features(self, slots: Array) -> Features:
        return Features(self.dense.take(slots, axis=0), self.groups, self.sparse.take(slots))

    def batch(self, slots: Array) -> Batch:
        return Batch(self.features(slots), self.targets[slots], self.positions[slots])

    def survey(self, since: int, rng: np.random.Generator) -> Array:
        """The active slots; of a large memory's rows before position `since`, an even sample."""
        stride, chosen = self.top // WINDOW + 1, self.positions[: self.top] >= since
        chosen[rng.integers(stride) :: stride] = True
        return np.flatnonzero(chosen & self.active[: self.top])

    def members(self, label: int, rng: np.random.Generator, spared: Array) -> Array:
        """Active slots of a class, other than those `spared`."""
        size = min(self.top, max(WINDOW, 512 * self.top // (1 + self.class_sizes[label])))
        return self._search(lambda s: self.active[s] & (self.labels[s] == label), size, rng, spared)

    def dormant(self, most: int, rng: np.random.Generator, spared: Array) -> Array:
        if len(self) == self.class_sizes.sum() + len(self.held_out):
            return NO_SLOTS
        return self._search(lambda s: self.marks["dormant"][s], WINDOW, rng, spared)[:most]

    def _search(
        self, test: Callable[[slice], Array], size: int, rng: np.random.Generator, spared: Array
    ) -> Array:
        """Slots that pass a test: those in a random window if it has any, or else all."""
        start = size * int(rng.integers(-(-self.top // size))) if self.top > size else 0
        for window in slice(start, start + size), slice(0, self.top):
            passed = test(window).copy()
            passed[spared[(spared >= window.start) & (spared < window.stop)] - window.start] = False
            if passed.any():
                break
        return window.start + np.flatnonzero(passed)

    def reweigh(self, slots: Array, weights: Array) -> None:
        self._changed.update(slots[self.marks["weight"][slots] != weights].tolist())
        self.marks["weight"][slots] = weights

    def held(self, slots: Array) -> Held | None:
        if not len(slots):
            return None
        ids, raw = (column[slots].tolist() for column in (self.ids, self.raw))
        ids, raw = (None if part.count(None) == len(part) else part for part in (ids, raw))
        return Held(slots, replace(self.batch(slots), ids=ids, raw=raw), self.marks[slots])

    def take_changes(self) -> tuple[Held | None, Array]:
        slots = np.sort(np.fromiter(self._changed, np.int64))
        self._changed.clear()
        return self.held(slots[self.live[slots]]), slots[~self.live[slots]]

    def find(self, keys: Array) -> Array:
        """The slot of each key, or -1."""
        slots = self._index.guess(keys)
        return np.where(self.live[slots] & (self.keys[slots] == keys), slots, -1)

    def locate(self, name: str | None, position: int | None) -> int | None:
        """The slot of the row with this id, or else of the one without an id at this position."""
        if name is None:
            slots = np.flatnonzero(self.live & (self.positions == position))
        else:
            slots = self.find(np.array([id_key(name)], np.uint64))
        return next((slot for slot in slots.tolist() if slot >= 0 and self.ids[slot] == name), None)

    def shares(self, slots: Array) -> Array:
        """Rival answers for one x share a single row's worth, by how often each was repeated."""
        if not self.input_repeats:
            return np.ones(len(slots), np.float32)
        totals = map(self.input_repeats.get, self.inputs[slots].tolist(), repeat(0))
        shares = (1 + self.marks["repeats"][slots]) / (1 + np.fromiter(totals, float, len(slots)))
        return shares.astype(np.float32)

    def widen(self, groups: tuple[int, ...]) -> None:
        if more := sum(groups) - self.dense.shape[1]:
            self.dense = np.pad(self.dense, ((0, 0), (0, more)), constant_values=np.nan)
        self.groups = groups

    def vacancies(self, count: int) -> Array:
        """The lowest empty slots."""
        holes = self.holes[:count]
        return np.concatenate([holes, np.arange(self.top, self.top + count - len(holes))])

    def put(self, slots: Array, batch: Batch, marks: Array, inputs: Array, keys: Array) -> None:
        """Fill distinct slots, replacing whatever they held."""
        if not len(slots):
            return
        top = max(self.top, int(slots.max()) + 1)
        self._reserve(top)
        with self.changing(slots):
            self.dense[slots] = batch.features.dense
            self.sparse.put(slots, batch.features.sparse)
            self.targets[slots], self.labels[slots] = batch.targets, labels_of(batch.targets)
            self.positions[slots], self.marks[slots] = batch.positions, marks
            self.ids[slots] = None if batch.ids is None else np.array(batch.ids, object)
            self.raw[slots] = None if batch.raw is None else np.array(batch.raw, object)
            self.inputs[slots], self.keys[slots], self.live[slots] = inputs, keys, True
        if top > self.top or len(self.holes):
            holes = np.concatenate([self.holes, np.arange(self.top, top)])
            self.top, self.holes = top, holes[~self.live[holes]]
        if len(slots) > 4096 or self._index.overgrown:
            self._index = Index(self.keys[self.slots()], self.slots())
        else:
            self._index.add(keys, slots)

    def put_held(self, held: Held) -> None:
        inputs = input_keys(held.batch.features)
        keys = row_keys(held.batch, content_keys(inputs, held.batch.targets))
        self.put(held.slots, held.batch, held.marks, inputs, keys)

    def remove(self, slots: Array) -> None:
        with self.changing(slots):
            self.live[slots], self.dense[slots], self.marks[slots] = False, 0, 0
            self.ids[slots] = self.raw[slots] = None
            self.sparse.clear(slots)
        self.top = int(self.slots().max(initial=-1)) + 1
        self.holes = np.flatnonzero(~self.live[: self.top])

    @contextmanager
    def changing(self, slots: Array) -> Iterator[None]:
        """Wraps every change to distinct slots, to keep the totals true and note the change."""
        self._count(slots, -1)
        yield
        held_out = self.marks["held_out"]
        self.active[slots] = self.live[slots] & ~held_out[slots] & ~self.marks["dormant"][slots]
        self._count(slots, 1)
        self.held_out = self.held_out[held_out[self.held_out]]
        if held_out[slots].any():
            self.held_out = np.union1d(self.held_out, slots[held_out[slots]])
        self._changed.update(slots.tolist())

    def _count(self, slots: Array, sign: int) -> None:
        slots = slots[self.active[slots]]
        np.add.at(self.class_sizes, self.labels[slots], sign)
        repeats = self.marks["repeats"]
        for slot in slots[repeats[slots] > 0].tolist():
            key = int(self.inputs[slot])
            self.input_repeats[key] += sign * int(repeats[slot])
            if not self.input_repeats[key]:
                del self.input_repeats[key]

    def _reserve(self, size: int) -> None:
        if size <= len(self.live):
            return
        size = max(size, min(self.capacity, len(self.live) * 3 // 2 + 64))
        for name in self.COLUMNS + self.DERIVED:
            old = getattr(self, name)
            shape = (size, *old.shape[1:])
            new = np.full(shape, None) if old.dtype == object else np.zeros(shape, old.dtype)
            new[: len(old)] = old
            setattr(self, name, new)


def pick(batch: Batch, rows: Array) -> Batch:
    """Some rows, given in ascending order."""
    if len(rows) == len(batch):
        return batch
    ids = None if batch.ids is None else [batch.ids[i] for i in rows.tolist()]
    raw = None if batch.raw is None else [batch.raw[i] for i in rows.tolist()]
    return Batch(batch.features[rows], batch.targets[rows], batch.positions[rows], ids, raw)


def stacked(top: Features, bottom: Features) -> Features:
    sparse = stack(top.sparse, len(top), bottom.sparse, len(bottom))
    return Features(np.concatenate([top.dense, bottom.dense]), top.groups, sparse)


def join(top: Batch, bottom: Batch) -> Batch:
    """One batch above another, without their ids and records."""
    targets = np.concatenate([top.targets, bottom.targets])
    positions = np.concatenate([top.positions, bottom.positions])
    return Batch(stacked(top.features, bottom.features), targets, positions)
