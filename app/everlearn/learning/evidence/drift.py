"""Tells a moving world from a still one, by how each set of weights answers new rows."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, require
from everlearn.learning.config import Tuning
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.heads.base import Pass

BLENDS = np.array([0, 0.5, 1], np.float32)  # from the averaged weights to the latest ones
MOST_ROWS = 32  # of each chunk are scored, to save time


class Drift(Part):
    """Averaged weights do best while the world stands still, and the latest ones while it moves."""

    STORED: ClassVar = {"losses": "losses", "error_rate": "error_rate"}

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.losses = np.zeros(len(BLENDS))
        self.error_rate = 0.0

    @property
    def level(self) -> float:
        """The blend that has done best: 0 in a still world, and up to 1 in a moving one."""
        return float(BLENDS[(self.losses + self.tuning.drift_cost * BLENDS).argmin()])

    @property
    def pace(self) -> float:
        """How fast the weights' moving average should follow the latest ones."""
        slow, fast = self.tuning.averaging
        return float(slow * (fast / slow) ** self.level)

    @property
    def staleness(self) -> float:
        """How out of date the memory is, from 0 to 1: high under drift with many mistakes."""
        low, high = self.tuning.lost
        return self.level * min(max((self.error_rate - low) / (high - low), 0), 1)

    def observe(self, ensemble: Ensemble, through: Pass, targets: Array, wrong: Array) -> None:
        """Take in the pass that answered some new rows, and which answers were wrong."""
        rows, head = np.arange(0, len(targets), -(-len(targets) // MOST_ROWS)), ensemble.head
        through, level = through.pick(rows), self.level
        slow, fast = (
            through.outputs if end == level else ensemble.outputs(through, end) for end in (0, 1)
        )
        passes = (replace(through, outputs=slow + b * (fast - slow)) for b in BLENDS)
        answers = [head.faded(b).expected(each) for b, each in zip(BLENDS, passes, strict=True)]
        losses = head.losses(np.stack(answers), targets[rows])
        span = self.tuning.drift_rows
        self.losses += (losses.sum(axis=1) - len(rows) * self.losses) / (len(rows) + span)
        self.error_rate += float(np.sum(wrong - self.error_rate)) / (len(wrong) + span)

    def clear(self) -> None:
        self.losses[:] = 0

    def verify(self) -> None:
        require(0 <= self.error_rate <= 1, "the error rate is out of range")
