"""Chooses which remembered rows are taught again."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.memory import RECENT, ranks
from everlearn.learning.rows import NO_SLOTS, Rows
from everlearn.learning.saved import Saved

KNOWN = 16  # slots noted for each class, to find a scarce one's rows without a search
CORRECTIONS = 64
FEW = 8  # rows; a class this small would be lost among the others
HASTE = 7  # the higher, the more recent draws favour the very newest rows
HEFT = 0.5  # a row is drawn in proportion to its weight to this power


class Replay(Saved):
    """Its lists may name slots that have since changed hands, so each draw checks them."""

    SAVED = ("newest", "arrived", "known", "corrected", "corrections")

    def __init__(self, rows: Rows, classes: int, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.newest = np.zeros(RECENT, np.int64)  # a ring
        self.arrived = 0
        self.known = np.zeros((classes, KNOWN), np.int64)
        self.corrected = np.zeros((CORRECTIONS, 2), np.int64)  # a ring of (slot, position)
        self.corrections = 0

    def widen(self, classes: int) -> None:
        self.known = np.pad(self.known, ((0, classes - len(self.known)), (0, 0)))

    def note(self, slots: Array) -> None:
        self.newest[(self.arrived + np.arange(len(slots))) % RECENT] = slots
        self.arrived += len(slots)
        slots = slots[np.argsort(self.rows.labels[slots], kind="stable")]
        labels = self.rows.labels[slots]
        self.known[labels, (self.rows.class_sizes[labels] - ranks(labels)) % KNOWN] = slots

    def note_corrected(self, slots: Array) -> None:
        places = (self.corrections + np.arange(len(slots))) % CORRECTIONS
        self.corrected[places] = np.column_stack([slots, self.rows.positions[slots]])
        self.corrections += len(slots)

    def latest(self, count: int) -> Array:
        """The newest rows that may be replayed, newest first."""
        return self._aged(np.arange(min(count, self.arrived)))

    def recent(self, count: int, window: int) -> Array:
        """Rows among the newest, and mostly the very newest."""
        ages = min(window, self.arrived) * self.rng.random(count * (self.arrived > 0)) ** HASTE
        return self._aged(ages.astype(np.intp))

    def _aged(self, ages: Array) -> Array:
        slots = self.newest[(self.arrived - 1 - ages) % RECENT]
        return slots[self._active(slots)]

    def anywhere(self, count: int) -> Array:
        """Up to `count` rows, each as likely as any other."""
        top = self.rows.top
        slots: Array = np.arange(min(top, count))
        if top > count:  # one from each of `count` equal stretches
            places = (slots + self.rng.random(count)) * (top / count)
            slots = np.minimum(places.astype(np.intp), top - 1)
        return slots[self.rows.active[slots]]

    def lasting(self, count: int) -> Array:
        """Rows of any age. Within a class, one that stands for many is drawn more often."""
        pool = self.anywhere(4 * count + 32)
        if not len(pool) or not count:
            return NO_SLOTS
        labels, odds = self.rows.labels[pool], self.rows.marks["weight"][pool]
        odds = np.minimum(odds, odds**HEFT)
        edges = np.cumsum(odds * np.bincount(labels)[labels] / np.bincount(labels, odds)[labels])
        points = (np.arange(count) + self.rng.random()) * (edges[-1] / count)
        slots = pool[np.minimum(edges.searchsorted(points), len(pool) - 1)]
        return self.rng.permutation(slots)

    def scarce(self) -> Array:
        """Which classes have very few rows, where most have many."""
        sizes = self.rows.class_sizes[: len(self.known)]
        return sizes <= min(FEW, float(sizes.sum()) / (4 * max(int(np.count_nonzero(sizes)), 1)))

    def stressed(self) -> Array:
        """The rows last corrected, and those of scarce classes."""
        slots, positions = self.corrected[: self.corrections].T
        corrected = self._still(slots, positions, self.rows.positions)
        classes = np.flatnonzero(self.scarce())
        scarce = self._still(self.known[classes].ravel(), classes.repeat(KNOWN), self.rows.labels)
        return np.union1d(corrected, scarce)

    def _still(self, slots: Array, values: Array, column: Array) -> Array:
        """Those of the slots that may be replayed and still have these values."""
        return slots[self._active(slots) & (column.take(slots, mode="clip") == values)]

    def _active(self, slots: Array) -> Array:
        return (slots < self.rows.top) & self.rows.active.take(slots, mode="clip")
