"""Deals rows out to the folds. Each member is never trained on one fold."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part
from everlearn.learning.config import Tuning
from everlearn.learning.features.hashing import scramble
from everlearn.learning.memory.marks import MOST_CLASSES, NO_FOLD
from everlearn.learning.memory.table import WINDOW, Table

COMMON = 8, 1 / 256  # an input with this many copies, and this share of all rows, is common


class Dealer(Part):
    STORED: ClassVar = {"dealt": "dealt"}

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.dealt = np.zeros(MOST_CLASSES, np.int64)  # rows of each class

    def deal(self, inputs: Array, labels: Array, earlier: Array, table: Table | None) -> Array:
        """A row keeps any `earlier` fold, and rows with the same input share one, also with those
        in the `table`. Otherwise a member would be judged on what it has seen.

        A common input is the exception. It will be asked about, so every member must learn it.
        """
        own = np.where(earlier == NO_FOLD, self._in_runs(labels), earlier)
        keys, first, same, copies = np.unique(inputs, True, True, True)
        shared, rows, before = own[first], len(inputs), np.zeros(len(keys), np.int64)
        if table is not None:
            known, rows = (
                table.folds_of(keys, np.full(len(keys), NO_FOLD)),
                rows + min(len(table), WINDOW),
            )
            if len(again := np.flatnonzero(known != NO_FOLD)):
                shared[again], held = known[again], np.sort(table.inputs[: min(table.top, WINDOW)])
                before[again] = held.searchsorted(keys[again], "right") - held.searchsorted(
                    keys[again]
                )
        if not (is_common := (before + copies >= max(COMMON[0], COMMON[1] * rows))[same]).any():
            return shared[same]
        turns = (
            scramble(np.arange(len(inputs), dtype=np.uint64) + np.uint64(self.dealt.sum())) >> 40
        )
        scattered = np.where(
            earlier == NO_FOLD, turns.astype(np.int64) % self.tuning.members, earlier
        )
        return np.where(is_common, scattered, shared[same])

    def _in_runs(self, labels: Array) -> Array:
        """Folds in runs of consecutive rows of a class. The runs lengthen as the class grows."""
        members, order = self.tuning.members, np.argsort(labels, kind="stable")
        turns = np.empty(len(labels), np.int64)
        turns[order] = self.dealt[labels[order]] + ranks(labels[order])
        self.dealt += np.bincount(labels, minlength=MOST_CLASSES)
        lengths = 2 ** np.log2((turns // (2 * members)).clip(1, self.tuning.fold_run)).astype(int)
        runs = turns // lengths
        # Each round starts at a random member, so that no period in the rows can match it.
        starts = scramble((runs // members * MOST_CLASSES + labels).astype(np.uint64)) >> 40
        return (runs + starts.astype(np.int64)) % members


def ranks(ordered: Array) -> Array:
    """How many equal values come before each one of a sorted array."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)
