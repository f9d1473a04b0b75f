"""The newest rows, which correct answers near them until the networks have caught up.

A row's weight falls with its distance in the last hidden layer, and with its age: kernel regression
on the networks' own errors. Every kernel is scored on new rows before they are learned. The best
is used; without drift, none is.
"""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, shape_of
from everlearn.learning.config import Tuning
from everlearn.learning.heads.base import Head, Pass
from everlearn.learning.memory.distances import squared_distances

SHARPNESS = np.array([0, 4, 16, 64], np.float32)  # 0 ignores distance, and follows the class rates
SPANS = np.array([16, 128, 1024], np.float32)  # rows
PRIORS = np.array([0.03, 0.3, 3], np.float32)  # rows that the networks' own answer counts as
KERNELS = len(SHARPNESS), len(SPANS), len(PRIORS)
MOST_UNITS = 128


class Recent(Part):
    STORED: ClassVar = {"places": "places", "residuals": "residuals", "regrets": "regrets"}

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.regrets = np.zeros(KERNELS)  # each kernel's mean loss, less that of using none
        self.clear()

    @property
    def is_useful(self) -> bool:
        return len(self.places) > 0 and bool(self.regrets.min() < -self.tuning.kernel_cost)

    def clear(self) -> None:
        self.places = np.zeros((0, 0), np.float32)
        self.residuals = np.zeros((0, 2, 0), np.float32)

    def corrected(self, head: Head, expected: Array, through: Pass) -> Array:
        sharpness, span, prior = np.unravel_index(self.regrets.argmin(), KERNELS)
        sums = self._sums(through, SHARPNESS[[sharpness]], SPANS[[span]], head.outputs)
        return head.corrected(expected, sums[0, 0], PRIORS[prior])

    def observe(self, head: Head, expected: Array, through: Pass, targets: Array) -> None:
        """Score each kernel on new rows, and then take them in."""
        places, residuals = _places(through), head.residuals(expected, targets)
        if len(self.places):
            sums = self._sums(through, SHARPNESS, SPANS, head.outputs)[:, :, None]
            answers = head.corrected(expected, sums, PRIORS[:, None, None])
            regrets = head.losses(answers, targets) - head.losses(expected, targets)
            rows = len(targets)
            self.regrets += (regrets.sum(-1) - rows * self.regrets) / (
                rows + self.tuning.drift_rows
            )
            places = np.concatenate([self.places, places])
            residuals = np.concatenate([self._widened(head.outputs), residuals])
        self.places, self.residuals = (
            places[-self.tuning.window :],
            residuals[-self.tuning.window :],
        )

    def _sums(self, through: Pass, sharpness: Array, spans: Array, outputs: int) -> Array:
        """Each row's weighted residuals: (sharpness, spans, rows, 2, outputs)."""
        squares = squared_distances(_places(through), self.places).clip(0)
        gaps = self.places - self.places.mean(axis=0)
        squares /= 2 * np.vdot(gaps, gaps) / len(gaps) + 1e-6
        near = np.exp(-np.minimum(sharpness[:, None, None] * squares, 30))
        fresh = np.exp(-np.arange(len(self.places), dtype=np.float32)[::-1] / spans[:, None])
        weights = near[:, None] * fresh[:, None]
        sums = weights @ self._widened(outputs).reshape(len(self.places), -1)
        return sums.reshape(*weights.shape[:3], 2, outputs)

    def _widened(self, outputs: int) -> Array:
        is_short = self.residuals.shape[2] < outputs
        return grown(self.residuals, outputs, axis=2) if is_short else self.residuals

    def prepare(self, state: State) -> None:
        self.places = np.zeros(shape_of(state, "places", 2), np.float32)
        self.residuals = np.zeros(shape_of(state, "residuals", 3), np.float32)

    def fits(self, inputs: int, outputs: int) -> bool:
        """Whether its rows could have come from a last layer of this shape."""
        (rows, units), shape = self.places.shape, self.residuals.shape
        is_whole = shape[:2] == (rows, 2) and shape[2] <= outputs
        return is_whole and (not rows or units == min(inputs - 1, MOST_UNITS))


def _places(through: Pass) -> Array:
    return through.given[-1][0, :, 1 : 1 + MOST_UNITS]
