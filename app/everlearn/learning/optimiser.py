"""Gradient descent on whitened inputs, in steps measured by what they do to a layer's outputs."""

import math

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved
from everlearn.learning.whitening import Whitener, whitener_for

FAINT = 1e-5  # steps fade below this energy, lest rounding errors be taken for lessons
FIRST = 0.5  # the first layer's share of the rate
LONGEST = 1.75, 2.5  # a hidden and an output unit's weights; longer ones would learn ever slower


class Optimiser(Saved):
    SAVED = ("whiteners", "energies", "steps")

    def __init__(self, layers: list[Array]) -> None:
        self.whiteners: list[Whitener] = [whitener_for(len(layer)) for layer in layers]
        self.energies = [0.0] * len(layers)  # the mean square effect of recent directions
        self.steps = 0

    def step(
        self, layers: list[Array], given: list[Array], deltas: list[Array], rate: float
    ) -> bool:
        """Change `layers` in place. False, with nothing changed, if the step is not finite."""
        moves = [w.direction(*pair) for w, *pair in zip(self.whiteners, given, deltas, strict=True)]
        if not math.isfinite(sum(energy for _, energy in moves)):
            return False
        self.steps += 1
        for depth, (layer, (direction, energy)) in enumerate(zip(layers, moves, strict=True)):
            self.whiteners[depth].observe(given[depth])
            self.energies[depth] += (energy - self.energies[depth]) / min(self.steps, 50)
            usual = max(self.energies[depth], energy / 4, 0) + FAINT
            # With few inputs a step falls mostly on the bias, and could turn every unit off.
            share = 1 if depth else FIRST * min(1, len(layer) / 16)
            direction *= rate * share / math.sqrt(usual)
            layer -= direction
            if self.steps % 8 == 0:
                longest = LONGEST[layer is layers[-1]]
                layer *= longest / np.maximum(np.sqrt(np.einsum("ij,ij->j", layer, layer)), longest)
        return True
