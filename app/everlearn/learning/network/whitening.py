"""Divides a layer's gradient by the second moments of its inputs, as in one half of K-FAC.

That makes rare directions learn as fast as common ones, and keeps a lesson about one kind of
input from spilling onto the others. Inputs are (members, rows, inputs), or (rows, inputs) where
the members share them.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, generator

WIDEST = 400  # inputs; inverting the moments of more would cost more than the steps do
DIRECTIONS = 16
REFRESH = 32  # steps


class Whitener(Part, ABC):
    steps = 0

    @abstractmethod
    def direction(self, given: Array, delta: Array, gains: Array | None) -> tuple[Array, float]:
        """The whitened gradient, and the energy of the change it would make to the layer's sums."""

    @abstractmethod
    def _measure(self, given: Array, share: float) -> None: ...

    @abstractmethod
    def _refresh(self) -> None: ...

    def observe(self, given: Array) -> None:
        self.steps += 1
        if self.steps <= REFRESH or self.steps % 8 == 0:
            self._measure(given, max(1 / (self.steps + 0.1), 2 / REFRESH))
            if self.steps % REFRESH == 0 or self.steps.bit_count() == 1:
                self._refresh()


class FullWhitener(Whitener):
    STORED: ClassVar = {"moments": "moments", "inverse": "inverse", "steps": "steps"}

    def __init__(self, members: int, inputs: int, damping: float) -> None:
        self.moments = np.tile(np.eye(inputs, dtype=np.float32), (members, 1, 1))
        self.inverse, self.damping = self.moments.copy(), damping

    def direction(self, given: Array, delta: Array, gains: Array | None) -> tuple[Array, float]:
        given = given if gains is None else given * gains
        if 4 * given.shape[-2] < given.shape[-1]:  # the same, in the order that suits few rows
            whitened = given @ self.inverse
            return whitened.mT @ delta, float(np.vdot(whitened @ given.mT @ delta, delta))
        gradient = given.mT @ delta
        direction = self.inverse @ gradient
        return direction, float(np.vdot(direction, gradient))

    def _measure(self, given: Array, share: float) -> None:
        self.moments *= 1 - share
        self.moments += given.mT @ (given * (share / given.shape[-2]))
        self.moments += 1e-12  # keeps a dead unit's entries from going subnormal

    def _refresh(self) -> None:
        size = self.moments.shape[1]
        damping = self.damping * np.trace(self.moments, axis1=1, axis2=2) / size + 1e-6
        identity = np.eye(size, dtype=np.float32)
        self.inverse = np.linalg.inv(self.moments + damping[:, None, None] * identity)


class LeadingWhitener(Whitener):
    """Finds the main directions by power iteration, and shrinks each to the least of them."""

    STORED: ClassVar = {"axes": "axes", "images": "images", "excess": "excess", "steps": "steps"}

    def __init__(self, members: int, inputs: int) -> None:
        shape = members, inputs, DIRECTIONS
        self.axes: Array = generator(0).standard_normal(shape, np.float32) / inputs**0.5
        self.images: Array = self.axes.copy()  # the second moments times the axes
        self.excess = np.zeros((members, 1, DIRECTIONS), np.float32)

    def direction(self, given: Array, delta: Array, gains: Array | None) -> tuple[Array, float]:
        given = given if gains is None else given * gains
        whitened = ((given @ self.axes) * -self.excess) @ self.axes.mT
        whitened += given
        direction = whitened.mT @ delta
        changes = given[..., ::16, :] @ direction
        return direction, float(np.vdot(changes, changes)) / changes.shape[1]

    def _measure(self, given: Array, share: float) -> None:
        self.images *= 1 - share
        self.images += given.mT @ (given @ self.axes * (share / given.shape[-2])) + 1e-12

    def _refresh(self) -> None:
        images = self.images.astype(np.float64)
        squares, turn = np.linalg.eigh(images.mT @ images)
        moments = np.sqrt(np.maximum(squares, 1e-10 * squares[:, -1:]))[:, None]
        self.axes = (images @ turn / moments).astype(np.float32)
        self.images = self.axes * moments.astype(np.float32)
        floor = np.maximum(moments[..., :1], 1e-3 * moments[..., -1:])
        self.excess = np.maximum(1 - floor / moments, 0).astype(np.float32)


def whitener_for(members: int, inputs: int, damping: float) -> Whitener:
    if inputs <= WIDEST:
        return FullWhitener(members, inputs, damping)
    return LeadingWhitener(members, inputs)
