"""Automatic relevance determination: a gain for each field, tuned on held-out rows.

A useless field lowers the loss of the rows that a member is trained on, and raises that of its
fold. So gains descend the gradient of the fold's loss, and nothing else does.
"""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, grown, require
from everlearn.learning.config import Tuning
from everlearn.learning.features.hashing import SOURCES

SPAN = 20  # steps over which a gradient's usual size is taken


class Gains(Part):
    """The sources of tokens come first, then those of the dense inputs."""

    STORED: ClassVar = {"logs": "logs", "energies": "energies", "steps": "steps"}

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.logs, self.energies = np.zeros((2, SOURCES + 1), np.float32)
        self.steps = 0

    @property
    def of_tokens(self) -> Array:
        return np.exp(self.logs[:SOURCES])

    def of_inputs(self, sources: Array) -> Array:
        return np.exp(self.logs[SOURCES + sources])

    def widen(self, size: int) -> None:
        self.logs, self.energies = grown(self.logs, size), grown(self.energies, size)

    def step(self, gradient: Array, rows: int) -> None:
        """Gains could overfit the held-out `rows`, so they move little unless those far outnumber
        them."""
        gradient[SOURCES] = 0  # the bias
        if not np.isfinite(np.vdot(gradient, gradient).astype(np.float32)):
            return
        self.steps += 1
        self.energies += (gradient**2 - self.energies) / min(self.steps, SPAN)
        if in_use := np.count_nonzero(gradient):
            rate = self.tuning.gain_rate * min(1, rows / (self.tuning.gain_rows * in_use)) ** 2
            usual = np.sqrt((self.energies + self.energies.sum() / in_use) / 2 + 1e-12)
            self.logs -= rate * gradient / usual
            self.logs.clip(*self.tuning.gain_range, out=self.logs)

    def verify(self) -> None:
        require((np.abs(self.logs) < 20).all() and (self.energies >= 0).all(), "a gain is wild")
