"""Gradient descent on whitened inputs, in steps measured by what they do to a layer's outputs."""

import math
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, require
from everlearn.learning.config import Tuning
from everlearn.learning.network.embedding import Step
from everlearn.learning.network.layers import Layers
from everlearn.learning.network.whitening import whitener_for

FAINT = 1e-5  # like Adam's epsilon: it keeps rounding errors from being scaled up into steps
SPAN = 50  # steps over which the usual energy is taken


class Optimiser(Part):
    STORED: ClassVar = {"whiteners": "whiteners", "energies": "energies", "steps": "steps"}

    def __init__(self, layers: Layers, tuning: Tuning) -> None:
        self.tuning = tuning
        self.whiteners = [  # the members share the first layer's inputs
            whitener_for(len(layer) if depth else 1, layer.shape[1], tuning.damping)
            for depth, layer in enumerate(layers)
        ]
        self.energies = np.zeros(len(layers))  # how far recent steps moved each layer's sums
        self.steps = 0

    def widen(self, inputs: int) -> None:
        self.whiteners[0] = whitener_for(1, inputs, self.tuning.damping)

    def step(
        self,
        layers: Layers,
        given: list[Array],
        deltas: list[Array],
        rate: float,
        gains: Array,
        tokens: Step | None = None,
    ) -> bool:
        """Change the weights in place. False, with nothing changed, if the step is not finite.

        The first layer's inputs learn at their `gains`, and `tokens` is part of that layer.
        """
        for whitener, inputs in zip(self.whiteners, given, strict=True):
            if not whitener.steps:  # an unwhitened step would be far too long
                whitener.observe(inputs)
        moves = [
            whitener.direction(given[depth], deltas[depth], None if depth else gains)
            for depth, whitener in enumerate(self.whiteners)
        ]
        energies = [max(energy, 0) for _, energy in moves]
        energies[0] += tokens.energy if tokens else 0
        if not math.isfinite(sum(energies)):
            return False
        self.steps += 1
        for depth, (layer, (direction, _)) in enumerate(zip(layers, moves, strict=True)):
            self.whiteners[depth].observe(given[depth])
            energy = energies[depth] / (layer.shape[0] * layer.shape[2])
            self.energies[depth] += (energy - self.energies[depth]) / min(self.steps, SPAN)
            size = rate / math.sqrt(max(self.energies[depth], energy / 4) + FAINT)
            size *= 1 if depth else self.tuning.first_layer
            if depth == 0 and tokens:
                tokens.apply(size)
            direction *= size if depth else size * gains[:, None]
            layer -= direction
            if self.steps % 8 == 0:  # a unit with longer weights would learn ever more slowly
                norms = np.sqrt(np.einsum("kij,kij->kj", layer, layer))[:, None]
                layer *= self.tuning.max_norm / np.maximum(norms, self.tuning.max_norm)
        return True

    def verify(self) -> None:
        require((self.energies >= 0).all(), "an energy is negative")
