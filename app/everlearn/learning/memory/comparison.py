"""Compares what old and new rows say about the same places, by votes of nearest neighbours."""

from collections.abc import Callable

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.memory.distances import squared_distances
from everlearn.learning.memory.table import Table

NEIGHBOURS = 7
REACH = 1.5  # a place is judged only if old and new rows are about equally near it

Describe = Callable[[Array], tuple[Array, Array, Array]]
"""For some slots, gives three things: their points; whether each is of the suspected class (for an
amount, its residual); and the held-out estimate of that class's probability (or of the amount)."""


class Comparison:
    """A sample of old rows and one of new rows, which vote on the answer near any other row."""

    def __init__(self, table: Table, old: Array, new: Array, describe: Describe) -> None:
        witnesses, self._old, self._describe = np.concatenate([old, new]), len(old), describe
        places, self.answers, self.estimates = describe(witnesses)
        self._steady = ~clocks(places, table.positions[witnesses], len(old))
        self.places = places[:, self._steady]

    def changes(self, slots: Array) -> Array:
        """For each slot: the `change` around it, and its estimate."""
        found = [np.zeros((2, 0))]
        for start in range(0, len(slots), 512):
            places, _, estimates = self._describe(slots[start : start + 512])
            squares = squared_distances(places[:, self._steady], self.places)
            found.append(np.stack([change(squares, self.answers, self._old), estimates]))
        return np.concatenate(found, axis=1)


def clocks(places: Array, positions: Array, old: int) -> Array:
    """Which coordinates only tell a row's age, as dates and counters do."""
    found = np.ones(places.shape[1], bool)
    for age in slice(old), slice(old, None):
        centred, times = places[age] - places[age].mean(0), positions[age] - positions[age].mean()
        lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(times)
        found &= np.abs(times @ centred) > 0.8 * lengths
    return found


def change(squares: Array, answers: Array, old: int) -> Array:
    """How far the answer around each place has moved: over 1 is beyond doubt, and NaN is unknown.

    `squares` holds its squared distances to the voting rows. The first `old` of them are old.
    """
    means, variances, nearest, furthest = np.zeros((4, 2, len(squares)))
    for age, part in enumerate((slice(old), slice(old, None))):
        ordered, said = np.sort(squares[:, part]), answers[part].astype(np.float32)
        nearest[age], furthest[age] = ordered[:, 0], ordered[:, NEIGHBOURS - 1]
        near = (squares[:, part] <= ordered[:, NEIGHBOURS - 1, None]).astype(np.float32)
        means[age], power = (near @ np.column_stack([said, said * said])).T / near.sum(axis=1)
        variances[age] = np.maximum(power - means[age] ** 2, 0)
    shared = (nearest <= REACH * furthest[::-1] + 1e-3).all(axis=0)
    gaps, noise = means[0] - means[1], 2 * np.sqrt(variances.sum(axis=0)) + 1e-9
    return np.where(shared, gaps / 0.65 if answers.dtype == bool else np.abs(gaps) / noise, np.nan)


def separability(squares: Array) -> float:
    """How often kernel ridge regression tells the first half of some rows from the second, each
    row being left out of the fit that judges it."""
    count = len(squares)
    np.fill_diagonal(squares, 0)
    kernel = np.exp(-squares / (squares.mean() + 1e-6))
    kernel -= kernel.mean(axis=0) + kernel.mean(axis=1, keepdims=True) - kernel.mean()
    sides = np.where(np.arange(count) < count // 2, 1.0, -1.0)
    inverse = np.linalg.inv(kernel + 0.3 * np.eye(count))
    left_out = sides - inverse @ sides / inverse.diagonal()
    return float(np.mean(left_out * sides > 0))
