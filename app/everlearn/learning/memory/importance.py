"""Turns the weights that senders give into ones that no single row can take over with."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, require

# A weight is capped at this share of all the weight so far, but at 2 to 20 times the mean.
SHARE, HEAVIEST = 1 / 20, (2, 20)
SPAN = 10_000  # rows over which the mean is taken
RANGE = 1e-6, 1e6


class Importance(Part):
    STORED: ClassVar = {"unit": "unit", "mean": "mean", "rows": "rows"}

    def __init__(self) -> None:
        self.unit = 1.0  # about the first rows' mean weight, since only ratios matter
        self.mean, self.rows = 1.0, 0

    def of(self, weights: Array | None, rows: int) -> Array | float:
        if weights is None and self.unit == self.mean == 1:
            self.rows += rows
            return 1.0
        weights = np.ones(rows) if weights is None else weights.astype(float)
        if not self.rows:
            usual = np.minimum(weights, HEAVIEST[1] * np.median(weights)).mean()
            self.unit = float(2 ** np.round(np.log2(usual)))  # rounded, so that it reveals no row's
        self.rows += rows
        pace, held = rows / max(min(self.rows, SPAN), rows), self.capped(weights)
        self.mean += pace * (float(held.mean()) - self.mean)
        return held

    def capped(self, weights: Array) -> Array:
        """The weights as multiples of the unit, under the cap."""
        times = np.clip(SHARE * self.rows, *HEAVIEST)
        return np.minimum(weights / self.unit, times * self.mean).clip(*RANGE)

    def verify(self) -> None:
        require(self.unit > 0 and self.mean > 0, "a weight is not positive")
