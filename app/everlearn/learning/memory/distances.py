"""How near rows are to one another, for the memory's own decisions."""

import numpy as np

from everlearn.learning.batch import Array, Features, stacked
from everlearn.learning.features.hashing import sketch
from everlearn.learning.features.inputs import FAR, Inputs, absent_as_zero

MOST_COLUMNS = 160
NEAR_COPY = 0.005  # a squared distance, as a share of that between two unrelated rows
PROBES = 32

_SCATTER = np.sort(np.arange(MOST_COLUMNS) * 0.618034 % 1)  # the golden ratio spreads evenly


def points(features: Features, inputs: Inputs, more: Array | None = None) -> Array:
    """Rows as points, such that near-copies lie within 1 of each other.

    Wide rows are judged by a scattered sample of their columns.
    """
    values = inputs.values(features)
    parts = [inputs.logarithms(values)]
    rest = np.flatnonzero(np.bincount(inputs.logged, minlength=values.shape[1]) == 0)
    if len(rest) > MOST_COLUMNS:
        rest = rest[(_SCATTER * len(rest)).astype(np.intp)]
    parts.append(inputs.scaler(values.take(rest, axis=1), rest).clip(-FAR, FAR))
    radius = (NEAR_COPY * 2 * (1 + len(inputs.logged) + len(rest))) ** 0.5
    parts += [] if more is None else [more]
    parts += [] if features.tokens is None else [sketch(features.tokens)]
    return absent_as_zero(np.concatenate(parts, axis=1, dtype=np.float32)) / radius


def usual_square(features: Features, inputs: Inputs) -> float:
    """About the squared distance between the `points` of two unrelated rows like these."""
    columns = len(inputs.logged) + min(len(inputs.columns) - len(inputs.logged), MOST_COLUMNS)
    words = 0 if features.tokens is None else np.square(features.tokens.data).sum() / len(features)
    return float(columns + words) / (NEAR_COPY * (1 + columns))


def squared_distances(these: Array, those: Array) -> Array:
    squares = these @ (-2 * those).T
    squares += np.einsum("ij,ij->i", those, those)
    squares += np.einsum("ij,ij->i", these, these)[:, None]
    return squares


def distinctness(new: Features, earlier: Features, inputs: Inputs, allowed: float) -> Array:
    """A weight for each new row: 1, or much less if it is one of a crowd of near-copies."""
    places = points(stacked([new, earlier]), inputs)
    probes = np.concatenate([places[: len(new) : len(new) // PROBES + 1], places[len(new) :]])
    crowd = (squared_distances(places[: len(new)], probes) < 1).sum(axis=1, dtype=np.float32)
    return np.minimum(1, allowed * max(len(probes), PROBES / 2) / np.maximum(crowd, 1)) ** 4
