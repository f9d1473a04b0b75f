"""Divides a layer's gradient by the second moments of its inputs.

That makes rare directions learn as fast as common ones, and keeps a lesson about one kind of
input from spilling onto the others.
"""

from abc import ABC, abstractmethod

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved, generator

WIDEST = 330  # inputs; a wider layer is whitened along its main directions only
DIRECTIONS = 16
DAMPING = 0.4
REFRESH = 32  # steps


class Whitener(Saved, ABC):
    steps = 0

    @abstractmethod
    def direction(self, given: Array, delta: Array) -> tuple[Array, float]:
        """The whitened gradient, and the mean square change it would make to the layer's sums."""

    @abstractmethod
    def _measure(self, given: Array, share: float) -> None: ...

    @abstractmethod
    def _refresh(self) -> None: ...

    def observe(self, given: Array) -> None:
        self.steps += 1
        if self.steps <= REFRESH or self.steps % 4 == 0:
            self._measure(given, max(1 / (self.steps + 0.1), 0.03))
            if self.steps % REFRESH == 0 or self.steps.bit_count() == 1:
                self._refresh()


class FullWhitener(Whitener):
    SAVED = ("moments", "inverse", "steps")

    def __init__(self, inputs: int) -> None:
        self.moments = np.eye(inputs, dtype=np.float32)
        self.inverse: Array = np.eye(inputs, dtype=np.float32)

    def direction(self, given: Array, delta: Array) -> tuple[Array, float]:
        gradient = given.T @ delta
        direction = self.inverse @ gradient
        return direction, float(np.vdot(direction, gradient)) / delta.shape[1]

    def _measure(self, given: Array, share: float) -> None:
        self.moments *= 1 - share
        self.moments += (given.T @ given) * (share / len(given))
        self.moments += 1e-12  # keeps a dead unit's entries from going subnormal

    def _refresh(self) -> None:
        size = len(self.moments)
        damping = DAMPING * float(self.moments.trace()) / size + 1e-6
        self.inverse = np.linalg.inv(self.moments + damping * np.eye(size, dtype=np.float32))


class LeadingWhitener(Whitener):
    """Finds the main directions by power iteration, and shrinks each to the least of them."""

    SAVED = ("axes", "images", "excess", "steps")

    def __init__(self, inputs: int) -> None:
        self.axes: Array = (
            generator(0).standard_normal((inputs, DIRECTIONS), np.float32) / inputs**0.5
        )
        self.images: Array = self.axes.copy()  # the second moments times the axes
        self.excess = np.zeros(DIRECTIONS, np.float32)

    def direction(self, given: Array, delta: Array) -> tuple[Array, float]:
        whitened = ((given @ self.axes) * -self.excess) @ self.axes.T
        whitened += given
        direction = whitened.T @ delta
        return direction, float(np.square(given[:: len(given) // 9 + 1] @ direction).mean())

    def _measure(self, given: Array, share: float) -> None:
        self.images *= 1 - share
        self.images += given.T @ (given @ self.axes * (share / len(given))) + 1e-12

    def _refresh(self) -> None:
        images = self.images.astype(np.float64)
        squares, turn = np.linalg.eigh(images.T @ images)
        moments = np.sqrt(np.maximum(squares, 1e-10 * squares[-1]))
        self.axes = (images @ turn / moments).astype(np.float32)
        self.images = self.axes * moments.astype(np.float32)
        floor = max(moments[0], 1e-3 * moments[-1])
        self.excess = np.maximum(1 - floor / moments, 0).astype(np.float32)


def whitener_for(inputs: int) -> Whitener:
    return FullWhitener(inputs) if inputs <= WIDEST else LeadingWhitener(inputs)
