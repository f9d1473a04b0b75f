"""A multilayer perceptron in float32, with backpropagation written out."""

from itertools import pairwise

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved


class Network(Saved):
    """Each layer is one matrix (1 + inputs, outputs). Its first row is the bias, so whatever a
    layer is given starts with a column of ones."""

    SAVED = ("layers",)

    def __init__(self, layers: list[Array], activation: str) -> None:
        self.layers = layers
        self.activation = activation

    @classmethod
    def random(
        cls, widths: list[int], activation: str, scale: float, rng: np.random.Generator
    ) -> "Network":
        """Small random weights, so that no two units start equal and none starts saturated."""
        layers = [random_weights(*shape, scale, rng) for shape in pairwise(widths)]
        return cls(layers, activation)

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    def copy(self) -> "Network":
        return Network([layer.copy() for layer in self.layers], self.activation)

    def forward(self, x: Array, extra: Array | None = None) -> tuple[list[Array], Array]:
        """What each layer was given, and the outputs. `extra` adds to the first layer's sums."""
        given = [x]
        for layer in self.layers[:-1]:
            units = np.empty((len(x), 1 + layer.shape[1]), x.dtype)
            units[:, 0] = 1
            np.matmul(given[-1], layer, out=units[:, 1:])
            if extra is not None:
                units[:, 1:] += extra
                extra = None
            if self.activation == "relu":
                np.maximum(units, np.zeros(units.shape, x.dtype), out=units)  # faster than with 0
            else:
                units[:, 1:] = 0.5 + 0.5 * np.tanh(0.5 * units[:, 1:])  # cannot overflow
            given.append(units)
        return given, given[-1] @ self.layers[-1]

    def backward(self, given: list[Array], error: Array) -> list[Array]:
        """The loss's slope at each layer's sums, from its slope `error` at the outputs.

        The gradient of layer i is `given[i].T @ deltas[i]`.
        """
        deltas = [error]
        for layer, inputs in zip(self.layers[:0:-1], given[:0:-1], strict=True):
            delta = deltas[0] @ layer[1:].T
            delta *= (inputs > 0 if self.activation == "relu" else inputs * (1 - inputs))[:, 1:]
            deltas.insert(0, delta)
        return deltas

    def approach(self, other: "Network", share: float) -> None:
        for mine, theirs in zip(self.layers, other.layers, strict=True):
            gap = theirs - mine
            gap *= share
            mine += gap


def random_weights(inputs: int, outputs: int, scale: float, rng: np.random.Generator) -> Array:
    weights = rng.standard_normal((1 + inputs, outputs), np.float32)
    weights *= scale / max(inputs, 16) ** 0.5
    return weights
