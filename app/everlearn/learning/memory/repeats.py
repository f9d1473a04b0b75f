"""A log of the latest repeats, which have no rows of their own, so that they can be undone."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, require, shape_of

MOST = 16_384


class Repeats(Part):
    STORED: ClassVar = {"log": "log", "noted": "noted"}

    def __init__(self) -> None:
        self.log = np.zeros((0, 3), np.int64)
        """A ring of: where some copies came, the position of the row they repeat, and how many."""
        self.noted = 0

    def note(self, positions: Array, originals: Array, counts: Array) -> None:
        if len(self.log) < (needed := min(self.noted + len(counts), MOST)):
            self.log = grown(self.log, min(2 * needed, MOST))
        places = (self.noted + np.arange(len(counts))) % MOST
        self.log[places] = np.column_stack([positions, originals, counts])
        self.noted += len(counts)

    def between(self, first: int, last: int, originals: Array) -> Array:
        """How many copies of each of these rows came at those positions."""
        log = self.log[(first <= self.log[:, 0]) & (self.log[:, 0] <= last)]
        log = log[np.argsort(log[:, 1])]
        totals = np.append(0, log[:, 2].cumsum())
        starts, ends = (log[:, 1].searchsorted(originals, side) for side in ("left", "right"))
        return totals[ends] - totals[starts]

    def forget(self, first: int, last: int) -> None:
        self.log[(first <= self.log[:, 0]) & (self.log[:, 0] <= last)] = 0

    def prepare(self, state: State) -> None:
        rows, _ = shape_of(state, "log", 2)
        require(rows <= MOST, "too many repeats are logged")
        self.log = np.zeros((rows, 3), np.int64)
