"""Chooses which remembered rows are taught again."""

from dataclasses import dataclass

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.heads import normalised
from everlearn.learning.memory import RECENT, ranks
from everlearn.learning.rows import NO_SLOTS, Rows
from everlearn.learning.saved import Saved

KNOWN = 16  # slots noted for each class, to find one that a sample of the memory would miss
BALANCE = 0.5  # a class is drawn in proportion to its size to this power
CORRECTIONS = 64


@dataclass(frozen=True)
class Draw:
    slots: Array
    prior: Array
    """The class rates among rows drawn this way."""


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
        slots = self.newest[(self.arrived - 1 - np.arange(min(count, self.arrived))) % RECENT]
        return slots[self._active(slots)]

    def recent(self, count: int, window: int) -> Draw:
        slots = self.latest(window)
        sizes = np.bincount(self.rows.labels[slots], minlength=len(self.known))
        if len(slots):
            slots = slots[(len(slots) * self.rng.random(count) ** 2).astype(np.intp)]
        return Draw(slots, normalised(sizes))

    def anywhere(self, count: int) -> Array:
        """Up to `count` distinct rows, each as likely as any other."""
        top = self.rows.top
        slots = np.arange(top) if top <= count else np.unique(self.rng.integers(top, size=count))
        return slots[self.rows.active[slots]]

    def lasting(self, count: int) -> Draw:
        """Rows of any age, with small classes drawn more than their share."""
        table, classes = self.rows, len(self.known)
        shares = table.class_sizes[:classes] ** BALANCE
        pool = self.anywhere(4 * count + 32)
        sizes = np.bincount(table.labels[pool], minlength=classes)
        if len(missed := np.flatnonzero((sizes == 0) & (shares > 0))):
            slots, labels = self.known[missed].ravel(), missed.repeat(KNOWN)
            usable = self._active(slots)
            slots, labels = slots[usable], labels[usable]
            pool = np.concatenate([pool, np.unique(slots[table.labels[slots] == labels])])
            sizes = np.bincount(table.labels[pool], minlength=classes)
        if not len(pool) or not count:
            return Draw(NO_SLOTS, normalised(shares))
        edges = np.cumsum((shares / np.maximum(sizes, 1))[table.labels[pool]])
        points = (np.arange(count) + self.rng.random()) * (edges[-1] / count)
        slots = pool[np.minimum(edges.searchsorted(points), len(pool) - 1)]
        return Draw(self.rng.permutation(slots), normalised(shares * (sizes > 0)))

    def corrections_held(self) -> Array:
        slots, positions = self.corrected[: self.corrections].T
        usable = self._active(slots)
        return slots[usable][self.rows.positions[slots[usable]] == positions[usable]]

    def _active(self, slots: Array) -> Array:
        return (slots < self.rows.top) & self.rows.active.take(slots, mode="clip")
