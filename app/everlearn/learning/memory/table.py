"""The table of remembered exemplars: one slot each, in arrays that grow as it fills."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Held, Sample, stacked
from everlearn.learning.checkpoint import require
from everlearn.learning.memory.index import (
    Index,
    content_keys,
    id_key,
    input_keys,
    reading_keys,
    row_keys,
)
from everlearn.learning.memory.marks import MARKS, MOST_CLASSES, NO_FOLD, are_sane, classes_of
from everlearn.learning.memory.storage import Matrix

NO_SLOTS = np.zeros(0, np.int64)
WINDOW = 16_384  # slots that a search looks at, however large the memory


class Table:
    """Only the `COLUMNS` and features are stored. All else is derived from them when they load."""

    COLUMNS = ("targets", "earlier", "labels", "positions", "marks", "ids", "raw")
    DERIVED = ("inputs", "readings", "keys", "live", "active")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layout = Features(np.zeros((0, 0), np.float32), ())  # of no rows
        self.numbers, self.tokens = Matrix(), Matrix()
        self.targets = np.zeros(1, np.int32)
        self.earlier = np.zeros(1, np.int32)  # the target that each replaced, kept for undoing
        self.labels = np.zeros(1, np.int32)
        self.positions = np.zeros(1, np.int64)
        self.marks = np.zeros(1, MARKS)
        self.ids, self.raw = np.full(1, None), np.full(1, None)
        # Hashes of x as it was sent, of x as the model reads it, and of the id or else the content.
        self.inputs, self.readings, self.keys = np.zeros((3, 1), np.uint64)
        self.live = np.zeros(1, bool)
        self.active = np.zeros(1, bool)  # live, and not dormant

        self.top = 0  # no slot from here on is in use
        self.holes = NO_SLOTS  # empty slots below the top, in order
        self.held_out = 0  # active rows that have a fold
        self.class_sizes = np.zeros(MOST_CLASSES, np.int64)  # active rows only
        self.corrected = NO_SLOTS  # oldest first; a new array whenever any of those rows changes
        self.input_repeats: Counter[int] = Counter()
        self._reindex()
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return self.top - len(self.holes)

    def slots(self) -> Array:
        return np.flatnonzero(self.live[: self.top])

    def features(self, slots: Array) -> Features:
        numbers = self.numbers.take(slots)
        numbers = np.zeros((len(slots), 0), np.float32) if numbers is None else numbers
        return replace(self.layout, numbers=numbers, tokens=self.tokens.take(slots))

    def sample(self, slots: Array, most: float = 1) -> Sample:
        """A row's weight is that of all the rows that it stands for, up to `most`."""
        marks, features, targets = self.marks.take(slots), self.features(slots), self.targets[slots]
        weights, shares = (
            np.minimum(marks["weight"], most) * marks["importance"],
            self.shares(slots),
        )
        return Sample(features, targets, marks["fold"], weights, shares, self.positions[slots])

    def stacked_with(self, batch: Batch, slots: Array) -> tuple[Features, Array]:
        """The features and targets of a batch, followed by those of some slots."""
        targets = np.concatenate([batch.targets, self.targets[slots]])
        return stacked([batch.features, self.features(slots)]), targets

    def survey(self, since: int, rng: np.random.Generator, dormant_too: bool = False) -> Array:
        """The active slots; of a large memory's rows before position `since`, an even sample."""
        stride, chosen = self.top // WINDOW + 1, self.positions[: self.top] >= since
        chosen[rng.integers(stride) :: stride] = True
        return np.flatnonzero(chosen & (self.live if dormant_too else self.active)[: self.top])

    def members(self, label: int, rng: np.random.Generator, spared: Array) -> Array:
        """Active slots of a class, other than those `spared`."""
        size = min(self.top, max(WINDOW, 512 * self.top // (1 + self.class_sizes[label])))
        return self._search(lambda s: self.active[s] & (self.labels[s] == label), size, rng, spared)

    def dormant(self, most: int, rng: np.random.Generator, spared: Array) -> Array:
        if len(self) == self.class_sizes.sum():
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
        batch = Batch(self.features(slots), self.targets[slots], self.positions[slots], ids, raw)
        return Held(slots, batch, self.marks[slots], self.earlier[slots])

    def take_changes(self) -> tuple[Held | None, Array]:
        slots = np.sort(np.fromiter(self._changed, np.int64))
        self._changed.clear()
        return self.held(slots[self.live[slots]]), slots[~self.live[slots]]

    def find(self, keys: Array) -> Array:
        """The slot of each key, or -1."""
        slots = self._index.guess(keys)
        return np.where(self.live[slots] & (self.keys[slots] == keys), slots, -1)

    def folds_of(self, inputs: Array, otherwise: Array) -> Array:
        """For each input, the fold of a held row that has it, or `otherwise`."""
        slots, folds = self._by_input.guess(inputs), self.marks["fold"]
        is_found = self.live[slots] & (self.inputs[slots] == inputs) & (folds[slots] != NO_FOLD)
        found = np.where(is_found, folds[slots], otherwise)
        # The index names one row for an input, which may have gone while a twin of it stays.
        if len(unsure := np.flatnonzero(~is_found & self._by_input.has(inputs))):
            twins = np.flatnonzero(self.live & np.isin(self.inputs, inputs[unsure]))
            twins = twins[np.argsort(folds[twins])]
            best = dict(zip(self.inputs[twins].tolist(), folds[twins].tolist(), strict=True))
            found[unsure] = list(map(best.get, inputs[unsure].tolist(), found[unsure]))
        return found

    def locate(self, name: str | None, position: int | None) -> int | None:
        """The slot of the row with this id, or else of the one without an id at this position."""
        if name is None:
            slots = np.flatnonzero(self.live & (self.positions == position))
        else:
            slots = self.find(np.array([id_key(name)], np.uint64))
        return next((slot for slot in slots.tolist() if slot >= 0 and self.ids[slot] == name), None)

    def shares(self, slots: Array) -> Array:
        """Rows with one x and different answers share a weight of 1, by how often each came."""
        if not self.input_repeats:
            return np.ones(len(slots), np.float32)
        totals = map(self.input_repeats.get, self.inputs[slots].tolist(), repeat(0))
        shares = (1 + self.marks["repeats"][slots]) / (1 + np.fromiter(totals, float, len(slots)))
        return shares.astype(np.float32)

    def widen(self, like: Features, targets: Array) -> None:
        if like.groups != self.layout.groups:
            self.layout = like[np.arange(0)]
        self.shape_targets(targets)
        self.numbers.widen(like.numbers, len(self.live))
        if like.tokens is not None:
            self.tokens.widen(like.tokens, len(self.live))

    def shape_targets(self, like: Array) -> None:
        if (like.shape[1:], like.dtype) != (self.targets.shape[1:], self.targets.dtype):
            self.targets = np.zeros((len(self.targets), *like.shape[1:]), like.dtype)
            self.earlier = self.targets.copy()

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
            self.numbers.put(slots, batch.features.numbers)
            self.tokens.put(slots, batch.features.tokens)
            self.targets[slots], self.labels[slots] = (
                batch.targets,
                classes_of(batch.targets, marks),
            )
            self.positions[slots], self.marks[slots] = batch.positions, marks
            self.ids[slots] = None if batch.ids is None else np.array(batch.ids, object)
            self.raw[slots] = None if batch.raw is None else np.array(batch.raw, object)
            self.inputs[slots], self.keys[slots], self.live[slots] = inputs, keys, True
            self.readings[slots] = inputs if batch.raw is None else reading_keys(batch.features)
        if top > self.top or len(self.holes):
            holes = np.concatenate([self.holes, np.arange(self.top, top)])
            self.top, self.holes = top, holes[~self.live[holes]]
        if len(slots) > 4096 or self._index.overgrown:
            self._reindex()
        else:
            self._index.add(keys, slots)
            self._by_input.add(inputs, slots)

    def put_held(self, held: Held) -> None:
        inputs = input_keys(held.batch)
        keys = row_keys(held.batch, content_keys(inputs, held.batch.targets))
        self.put(held.slots, held.batch, held.marks, inputs, keys)
        if held.earlier is not None:
            self.earlier[held.slots] = held.earlier

    def load(self, held: Held, are_known: Callable[[Array], bool], folds: int) -> None:
        """Fill empty slots with stored rows. ValueError if they are damaged."""
        slots, batch, marks, count = held.slots, held.batch, held.marks, len(held.slots)
        stored: list[Array] = [slots, batch.targets, batch.positions, marks]
        likes: list[Array] = [self.positions, self.targets, self.positions, self.marks]
        for array, like in zip(stored, likes, strict=True):
            fits = array.shape == (count, *like.shape[1:]) and array.dtype == like.dtype
            require(fits, "a column of the memory has the wrong shape or type")
        numbers = batch.features.numbers
        require(((slots >= 0) & (slots < self.capacity)).all(), "a slot is out of range")
        is_taken = self.live[slots[slots < self.top]].any()
        require(len(np.unique(slots)) == count and not is_taken, "a slot is used twice")
        require(
            not np.isinf(numbers if batch.raw is None else numbers.data).any(), "an x is infinite"
        )
        for targets in batch.targets, held.earlier:
            require(targets is None or are_known(targets), "a target is impossible")
        require(are_sane(marks, folds), "a row's marks are out of range")
        self.widen(batch.features, batch.targets)
        self.put_held(held)
        self._changed.clear()

    def remove(self, slots: Array) -> None:
        with self.changing(slots):
            self.live[slots], self.marks[slots] = False, 0
            self.ids[slots] = self.raw[slots] = None
            self.numbers.put(slots, None)
            self.tokens.put(slots, None)
        self.top = int(self.slots().max(initial=-1)) + 1
        self.holes = np.flatnonzero(~self.live[: self.top])

    @contextmanager
    def changing(self, slots: Array) -> Iterator[None]:
        """Wraps every change to distinct slots, to keep the totals true and note the change."""
        had_corrections = len(self.corrected) and self.marks["corrected"][slots].any()
        self._count(slots, -1)
        yield
        self.active[slots] = self.live[slots] & ~self.marks["dormant"][slots]
        self._count(slots, 1)
        self._changed.update(slots.tolist())
        if had_corrections or self.marks["corrected"][slots].any():
            found = np.union1d(self.corrected, slots)
            found = found[self.marks["corrected"][found] > 0]
            order = np.lexsort((self.positions[found], self.marks["corrected"][found]))
            self.corrected = found[order]

    def _count(self, slots: Array, sign: int) -> None:
        slots = slots[self.active[slots]]
        np.add.at(self.class_sizes, self.labels[slots], sign)
        self.held_out += sign * int(np.count_nonzero(self.marks["fold"][slots] != NO_FOLD))
        repeats = self.marks["repeats"]
        for slot in slots[repeats[slots] > 0].tolist():
            key = int(self.inputs[slot])
            self.input_repeats[key] += sign * int(repeats[slot])
            if not self.input_repeats[key]:
                del self.input_repeats[key]

    def _reindex(self) -> None:
        slots = self.slots()
        self._index, self._by_input = (Index(k[slots], slots) for k in (self.keys, self.inputs))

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
        self.numbers.reserve(size)
        self.tokens.reserve(size)
