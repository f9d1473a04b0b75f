"""Selective prediction: the confidence from which answers are right as often as is wanted."""

import math
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, shape_of

POINTS = 128
CAUTION = 0.5  # standard errors, since the lowest threshold that passes is a lucky one


class Precision(Part):
    """For each of some falling confidences: a cautious share of right answers at or above it."""

    STORED: ClassVar = {"confidences": "confidences", "shares": "shares", "rows": "rows"}

    def __init__(self) -> None:
        self.confidences, self.shares = np.zeros((2, 0), np.float32)
        self.rows = 0

    @classmethod
    def of(cls, confidences: Array, is_right: Array, weights: Array) -> "Precision":
        """From answers given by weights that had not been trained on those rows."""
        curve, order = cls(), np.argsort(-confidences, kind="stable")
        confidences, weights = confidences[order], weights[order].astype(float) + 1e-30
        total = weights.cumsum()
        shares, rows = (
            (weights * is_right[order]).cumsum() / total,
            total**2 / (weights**2).cumsum(),
        )
        shares *= rows / (rows + 1)  # as if the next were wrong
        shares -= CAUTION * np.sqrt(shares * (1 - shares) / rows)
        ends = np.flatnonzero(np.diff(confidences, append=-1))  # a tie is all in or all out
        ends = ends[:: -(len(ends) // POINTS + 1)][::-1]
        curve.confidences, curve.shares = np.array([confidences[ends], shares[ends]], np.float32)
        curve.rows = len(order)
        return curve

    def threshold(self, wanted: float) -> float:
        """Infinite if there is too little evidence for any."""
        passing = np.flatnonzero(self.shares >= wanted)
        if not len(passing):
            return math.inf
        is_all = passing[-1] == len(self.shares) - 1
        return 0 if is_all else float(self.confidences[passing[-1]]) - 1e-6

    def prepare(self, state: State) -> None:
        self.confidences, self.shares = np.zeros((2, *shape_of(state, "shares", 1)), np.float32)
