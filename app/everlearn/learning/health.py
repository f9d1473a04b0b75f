"""Finds hidden units that have stopped being of use."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved

IDLE = 0.002  # a unit that responds to less than this share of rows is recycled


def responsive(units: Array, activation: str) -> Array:
    """Where a unit can still learn: a rectifier that is on, or a sigmoid that is not pinned."""
    return units > 0 if activation == "relu" else np.abs(units - 0.5) < 0.49


class Health(Saved):
    SAVED = ("activity", "recycled")

    def __init__(self, hidden: tuple[int, ...], activation: str) -> None:
        self.activation = activation
        self.activity = [np.full(width, 0.5) for width in hidden]
        self.recycled = np.zeros(len(hidden), np.int64)

    def idle(self, depth: int, units: Array) -> Array:
        """Take in a layer's values for some rows. Returns the units that have long been idle."""
        activity = self.activity[depth]
        activity += 0.1 * (responsive(units, self.activation).mean(axis=0) - activity)
        idle = np.flatnonzero(activity < IDLE)
        activity[idle] = 0.5
        return idle

    def confirm(self, depth: int, idle: Array, units: Array) -> Array:
        """Those of the `idle` that respond to none of these rows, counted as recycled."""
        idle = idle[~responsive(units[:, idle], self.activation).any(axis=0)]
        self.recycled[depth] += len(idle)
        return idle

    def report(self, depth: int, units: Array) -> dict[str, int]:
        idle = int((~responsive(units, self.activation).any(axis=0)).sum()) if len(units) else 0
        dead = idle if self.activation == "relu" else 0
        counts = {"dead": dead, "saturated": idle - dead, "recycled": int(self.recycled[depth])}
        return {"width": units.shape[1], **counts}
