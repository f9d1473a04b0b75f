"""Several multilayer perceptrons as one batched product, with backpropagation written out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from everlearn.learning.batch import Array

Layers = list[Array]
"""Each is float32 (members, inputs, outputs). Whatever a layer is given starts with a column of
ones, so its first row is the bias. The last layer is also given the first one's sums as they are,
which makes a linear path from the inputs to the outputs."""


def shapes(inputs: int, hidden: Sequence[int], outputs: int) -> list[tuple[int, int]]:
    inner = [(1 + before, after) for before, after in pairwise(hidden)]
    return [(inputs, hidden[0]), *inner, (1 + hidden[-1] + hidden[0], outputs)]


def random_weights(shape: tuple[int, int, int], scale: float, rng: np.random.Generator) -> Array:
    """Small and random, so that no two units start equal and none starts saturated."""
    return rng.standard_normal(shape, np.float32) * np.float32(scale / max(shape[1], 16) ** 0.5)


def forward(
    layers: Layers, activation: str, x: Array, extra: Array | None
) -> tuple[list[Array], Array]:
    """What each layer was given, and the outputs (members, rows, outputs).

    `x` is (rows, inputs), and `extra` adds to the first layer's sums.
    """
    given, first = [x], x @ layers[0]
    if extra is not None:
        first += extra
    sums = first
    for layer in layers[1:]:
        inputs = np.empty((*sums.shape[:2], layer.shape[1]), sums.dtype)
        inputs[..., 0], end = 1, 1 + sums.shape[2]
        if layer is layers[-1]:
            inputs[..., end:] = first
        if activation == "relu":
            units = np.maximum(sums, np.zeros(sums.shape[1:], sums.dtype))  # faster than with 0
        else:
            units = 0.5 + 0.5 * np.tanh(0.5 * sums)  # a sigmoid that cannot overflow
        inputs[..., 1:end] = units
        given.append(inputs)
        sums = inputs @ layer
    return given, sums


def backward(layers: Layers, activation: str, given: list[Array], error: Array) -> list[Array]:
    """The loss's gradient at each layer's sums, from its gradient `error` at the outputs.

    The gradient of layer i's weights is then `given[i].mT @ deltas[i]`.
    """
    deltas = [error]
    for depth in reversed(range(len(layers) - 1)):
        end = 1 + layers[depth].shape[2]
        units = given[depth + 1][..., 1:end]
        delta = deltas[0] @ layers[depth + 1][:, 1:end].mT
        delta *= units > 0 if activation == "relu" else units * (1 - units)
        deltas.insert(0, delta)
    deltas[0] += error @ layers[-1][:, -layers[0].shape[2] :].mT
    return deltas


def idle_units(layers: Layers, activation: str, given: list[Array]) -> list[dict[str, int]]:
    """For each hidden layer, the units that can learn nothing from any of some rows."""
    report = []
    for layer, inputs in zip(layers[:-1], given[1:], strict=True):
        units, is_relu = inputs[..., 1 : 1 + layer.shape[2]], activation == "relu"
        responds = (units > 0 if is_relu else np.abs(units - 0.5) < 0.49).any(axis=1)
        idle = int((~responds).sum()) if units.size else 0
        dead, saturated = (idle, 0) if is_relu else (0, idle)
        report.append({"width": responds.size, "dead": dead, "saturated": saturated})
    return report
