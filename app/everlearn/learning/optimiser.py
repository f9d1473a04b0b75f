"""Gradient descent on whitened inputs, in steps measured by what they do to a layer's outputs."""

import math

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved

WIDEST = 330  # whitening a layer with more inputs costs more than it gains
DAMPING = 0.3
FAINT = 1e-5  # steps fade below this energy, lest rounding errors be taken for lessons
FIRST = 0.4  # the first layer's share of the rate
LONGEST = 2.0  # a unit's weights stay this short, or steps would come to mean less with age
REFRESH = 32  # steps between inversions
DECAY = 0.002


class Whitener(Saved):
    """The damped inverse of the second moments of one layer's inputs.

    Multiplying a gradient by it makes rare directions learn as fast as common ones, and keeps
    a lesson about one kind of input from spilling onto the others.
    """

    SAVED = ("moments", "inverse", "steps", "energy")

    def __init__(self, inputs: int) -> None:
        size = inputs if inputs <= WIDEST else 0
        self.moments = np.eye(size, dtype=np.float32)
        self.inverse = np.eye(size, dtype=np.float32)
        self.steps = 0
        self.energy = 0.0

    def direction(self, given: Array, delta: Array) -> tuple[Array, float]:
        """The whitened gradient, and the mean square change it makes to the layer's sums."""
        gradient = given.T @ delta
        if not len(self.inverse):
            return gradient, float(np.square(given[:16] @ gradient).mean())
        direction = self.inverse @ gradient
        return direction, float(np.vdot(direction, gradient)) / delta.shape[1]

    def usual(self, energy: float) -> float:
        """What to measure a step against: steps of late, unless this one is far larger."""
        return max(self.energy, energy / 4, 0) + FAINT

    def observe(self, given: Array, energy: float) -> None:
        self.steps += 1
        self.energy += (energy - self.energy) / min(self.steps, 50)
        early = self.steps <= REFRESH
        if len(self.inverse) and (early or self.steps % 4 == 0):
            share = max(1 / (self.steps + 0.1), 0.03)
            self.moments *= 1 - share
            self.moments += (given.T @ given) * (share / len(given))
            self.moments += 1e-12  # keeps a dead unit's entries from going subnormal
            if self.steps % REFRESH == 0 or self.steps.bit_count() == 1:
                self.inverse = invert(self.moments)


def invert(moments: Array) -> Array:
    size = len(moments)
    damping = DAMPING * float(moments.trace()) / size + 1e-6
    return np.linalg.inv(moments + damping * np.eye(size, dtype=np.float32))


class Optimiser(Saved):
    SAVED = ("whiteners",)

    def __init__(self, layers: list[Array]) -> None:
        self.whiteners = [Whitener(len(layer)) for layer in layers]

    def step(
        self, layers: list[Array], given: list[Array], deltas: list[Array], rate: float
    ) -> bool:
        """Change `layers` in place. False, with nothing changed, if the step is not finite."""
        moves = [w.direction(*pair) for w, *pair in zip(self.whiteners, given, deltas, strict=True)]
        if not math.isfinite(sum(energy for _, energy in moves)):
            return False
        for layer, whitener, inputs, (direction, energy) in zip(
            layers, self.whiteners, given, moves, strict=True
        ):
            whitener.observe(inputs, energy)
            share = 1.0
            if layer is layers[0] and len(whitener.inverse):
                share = FIRST * min(1, len(layer) / 16)  # a lone bias could turn every unit off
            direction *= rate * share / math.sqrt(whitener.usual(energy))
            layer -= direction
            if whitener.steps % 8 == 0:
                layer *= 1 - 8 * rate * DECAY
                if layer is not layers[-1]:
                    lengths = np.sqrt(np.einsum("ij,ij->j", layer, layer))
                    layer *= LONGEST / np.maximum(lengths, LONGEST)
        return True
