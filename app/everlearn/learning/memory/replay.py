"""Chooses which remembered rows are trained on again, and which judge the result."""

import math
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Sample
from everlearn.learning.checkpoint import Part
from everlearn.learning.config import Tuning
from everlearn.learning.features.hashing import scramble
from everlearn.learning.memory.marks import NO_FOLD
from everlearn.learning.memory.table import NO_SLOTS, Table

RECENT = 2048  # at most this many of the newest rows count as recent
SCANNED = 65_536  # about the most slots among which held-out rows are chosen


class Replay(Part):
    """`newest` may name slots that have since been emptied or retired, so each draw checks."""

    STORED: ClassVar = {"newest": "newest", "arrived": "arrived"}

    def __init__(self, table: Table, tuning: Tuning, rng: np.random.Generator) -> None:
        self.table, self.tuning, self.rng = table, tuning, rng
        self.newest = np.zeros(RECENT, np.int64)  # a ring
        self.arrived = 0

    def note(self, slots: Array) -> None:
        self.newest[(self.arrived + np.arange(len(slots))) % RECENT] = slots
        self.arrived += len(slots)

    @property
    def batch(self) -> int:
        """Rows in a step of rehearsal."""
        return min(self.tuning.batch, 16 + 4 * len(self.table))

    def beside(
        self, new: Sample, novel: int, weights: int, effort: float, staleness: float
    ) -> tuple[int, Sample]:
        """How many steps new rows get, and those rows with the remembered ones to mix them with.

        `novel` of them are not repeats. Networks with more `weights` can afford less replay.
        """
        tuning, count = self.tuning, len(new)
        affordable = min(max(tuning.replay_work / weights - 1, 1), tuning.replay)
        lasting = math.ceil(count * effort * affordable)
        # A small entry is cheap, so it is gone over again among recent rows.
        steps = max(
            math.ceil((count + lasting) / tuning.batch), min(tuning.small_steps, -(-count // 4))
        )
        if effort and len(self.table):
            steps = max(steps, tuning.first_steps * novel // max(self.arrived, count))
        old = max(lasting, int(effort * min(tuning.batch // 2, 8 + 8 * count) * steps) - count)
        recent = (old - int(lasting * (1 - tuning.recent_share * staleness))) * novel // count
        return steps, new + self.draw(old, recent)

    def draw(self, count: int, recent: int = 0) -> Sample:
        """`count` rows, of which `recent` come from the newest, and mostly the very newest."""
        window = min(RECENT, self.table.capacity // 5, self.arrived)
        ages = window * self.rng.random(recent * (window > 0)) ** self.tuning.recency
        slots = self._aged(ages.astype(np.intp))
        return self.table.sample(np.concatenate([slots, self.lasting(count - len(slots))]))

    def latest(self, count: int) -> Array:
        """The newest rows that may be replayed, newest first."""
        return self._aged(np.arange(min(count, self.arrived)))

    def lasting(self, count: int) -> Array:
        """Rows of any age. Within a class, one that stands for many is drawn more often."""
        pool = self._anywhere(4 * count + 32)
        if not len(pool) or not count:
            return NO_SLOTS
        labels, odds = self.table.labels[pool], self.table.marks["weight"][pool]
        odds = np.minimum(odds, odds**self.tuning.mass_power)
        edges = np.cumsum(odds * np.bincount(labels)[labels] / np.bincount(labels, odds)[labels])
        points = (np.arange(count) + self.rng.random()) * (edges[-1] / count)
        slots = pool[np.minimum(edges.searchsorted(points), len(pool) - 1)]
        return self.rng.permutation(slots)

    def held_out(self, most: int, fewest: int = 0) -> Array:
        """About `most` slots that have a fold, with `fewest` or more of each class that has them.

        The same memory always gives the same ones, so that two losses can be compared.
        """
        table, labels = self.table, self.table.labels
        # Of a large memory, only an even sample and the rare classes are looked at.
        stride = table.top // SCANNED + 1
        is_candidate = (table.class_sizes <= 64 * stride).take(labels[: table.top])
        is_candidate[::stride] = True
        slots = np.flatnonzero(is_candidate & table.active[: table.top])
        slots = slots[table.marks["fold"][slots] != NO_FOLD]
        sizes = np.bincount(labels[slots])
        if len(slots) > most:
            # Each class keeps the rows with the lowest hashes, up to a quota.
            floor = max(most / 4 / np.count_nonzero(sizes), fewest)
            quota = np.maximum(most * sizes / len(slots), floor)
            chances = (scramble(table.inputs[slots]) >> 48).astype(np.int64)
            slots = slots[chances * sizes[labels[slots]] < 0x10000 * quota[labels[slots]]]
        return slots

    def _aged(self, ages: Array) -> Array:
        slots = self.newest[(self.arrived - 1 - ages) % RECENT]
        return slots[(slots < self.table.top) & self.table.active.take(slots, mode="clip")]

    def _anywhere(self, count: int) -> Array:
        """Up to `count` rows, each as likely as any other."""
        top = self.table.top
        slots: Array = np.arange(min(top, count))
        if top > count:  # one from each of `count` equal stretches
            places = (slots + self.rng.random(count)) * (top / count)
            slots = np.minimum(places.astype(np.intp), top - 1)
        return slots[self.table.active[slots]]
