"""Recognises rows that were taught before, though they have left the memory."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, require, shape_of

MOST = 1 << 18  # entries in the hash table, where a new row may overwrite an old one
FOLD_BITS = 3


class Traces(Part):
    """A trace is a few bits of a row's hash, and its fold. Other bits say where it is kept."""

    STORED: ClassVar = {"table": "table"}

    def __init__(self) -> None:
        self.table = np.zeros(1, np.uint16)

    def folds(self, hashes: Array) -> Array:
        """Each row's fold, or -1. About one new row in 8,000 is taken for an old one."""
        found = self.table[hashes % len(self.table)] ^ _tags(hashes)
        return np.where(found >> FOLD_BITS == 0, found.astype(np.int64) - 1, -1)

    def add(self, hashes: Array, folds: Array, rows: int) -> None:
        """`rows` is how many have been added in all."""
        while len(self.table) < min(16 * rows, MOST):
            self.table = np.tile(self.table, 2)  # each trace is then in both places it might be
        self.table[hashes % len(self.table)] = _tags(hashes) | (folds + 1).astype(np.uint16)

    def prepare(self, state: State) -> None:
        (size,) = shape_of(state, "table", 1)
        require(size.bit_count() == 1, "the traces of rows are misshapen")
        self.table = np.zeros(size, np.uint16)


def _tags(hashes: Array) -> Array:
    return ((hashes >> (48 + FOLD_BITS)) << FOLD_BITS).astype(np.uint16)
