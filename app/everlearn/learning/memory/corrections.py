"""Rows that a person has corrected. Each overrules the networks for its input and those close by.

How close is its reach: the deferral radius of model editors such as GRACE. It stops short of the
nearest labelled row that has another answer, and so shrinks as the model learns more.
"""

from collections.abc import Iterator

import numpy as np

from everlearn.learning.batch import Array, Features
from everlearn.learning.features.inputs import Inputs
from everlearn.learning.memory.index import answer_keys, reading_keys
from everlearn.learning.memory.places import Landmarks, Places
from everlearn.learning.memory.table import Table

MOST_CORRECTIONS = 10_000  # beyond these, the oldest become ordinary exemplars
FURTHEST = 0.7  # a squared distance; one field with quite another value makes 2
SHORT_OF_A_RIVAL = 0.8  # of the squared distance to it


class Corrections:
    """Some corrected rows, oldest first, laid out under the scales of the moment."""

    def __init__(self, table: Table, slots: Array, inputs: Inputs) -> None:
        self.slots, self._scales = slots, _scales(inputs)
        self.keys, self.targets = table.readings[slots], table.targets[slots]
        self.reach = table.marks["reach"][slots]
        self._by_key = np.argsort(self.keys, kind="stable")
        self._landmarks = Landmarks(Places.of(table.features(slots), inputs))

    def is_current(self, table: Table, inputs: Inputs) -> bool:
        return self.slots is table.corrected and self._scales == _scales(inputs)

    def say(self, features: Features, inputs: Inputs) -> tuple[Array, Array]:
        """For each row: the share of its answer that a correction gives, and that one's target."""
        squares = np.concatenate([found for _, found in self._squares(features, inputs)])
        squares /= self.reach + 1e-20
        nearest = squares.argmin(axis=1)
        shares = 1 - np.minimum(squares[np.arange(len(nearest)), nearest], 1).astype(float) ** 3
        same = self._of_the_same_input(features)
        return np.where(same < 0, shares, 1), self.targets[np.where(same < 0, nearest, same)]

    def contradicted(self, features: Features, targets: Array) -> tuple[Array, Array]:
        """The rows that give a corrected input another answer, and all its corrections' slots."""
        same = self._of_the_same_input(features)
        differs = (same >= 0) & (answer_keys(targets) != answer_keys(self.targets[same]))
        return np.flatnonzero(differs), self.slots[np.isin(self.keys, self.keys[same[differs]])]

    def make_way_for(
        self, features: Features, targets: Array, inputs: Inputs, table: Table
    ) -> None:
        """Shrink each reach until it leaves out those of these rows that have another answer."""
        theirs, ours, keys = answer_keys(targets), answer_keys(self.targets), reading_keys(features)
        reach = table.marks["reach"][self.slots]
        for rows, squares in self._squares(features, inputs):
            is_rival = (theirs[rows, None] != ours) & (keys[rows, None] != self.keys)
            nearest = squares.min(axis=0, where=is_rival, initial=np.inf)
            reach = np.minimum(reach, SHORT_OF_A_RIVAL * nearest)
        if (shrunk := reach < table.marks["reach"][self.slots]).any():
            with table.changing(self.slots[shrunk]):
                table.marks["reach"][self.slots[shrunk]] = reach[shrunk]

    def _squares(self, features: Features, inputs: Inputs) -> Iterator[tuple[slice, Array]]:
        at_once = self._landmarks.rows_at_once
        for rows in (slice(start, start + at_once) for start in range(0, len(features), at_once)):
            some = features if len(features) <= at_once else features[rows]
            yield rows, self._landmarks.squared_distances(Places.of(some, inputs))

    def _of_the_same_input(self, features: Features) -> Array:
        """The newest correction of each row's input, or -1."""
        keys = reading_keys(features)
        found = self._by_key[self.keys.searchsorted(keys, "right", self._by_key) - 1]
        return np.where(self.keys[found] == keys, found, -1)


def release(table: Table, slots: Array, overruled: Array | int = 0) -> None:
    """Make corrections into ordinary exemplars, noting the position of any row that ended them."""
    with table.changing(slots):
        table.marks["overruled"][slots] = overruled
        table.marks["corrected"][slots] = table.marks["reach"][slots] = 0


def release_oldest(table: Table) -> None:
    release(table, table.corrected[:-MOST_CORRECTIONS])


def _scales(inputs: Inputs) -> bytes:
    scalers = inputs.scaler, inputs.log_scaler
    return b"".join(part.tobytes() for each in scalers for part in (each.centre, each.scale))
