"""How near rows are to one another, for the memory's own decisions."""

import numpy as np

from everlearn.learning.batch import Array, Features
from everlearn.learning.inputs import Inputs, absent_as_zero
from everlearn.learning.rows import stacked
from everlearn.learning.sparse import sketch

MOST_COLUMNS = 160
NEAR_COPY = 0.005  # a squared distance, as a share of that between two unrelated rows
CROWD = 0.25  # the share of recent rows that may be near-copies of one before it counts less

_SCATTER = np.sort(np.arange(MOST_COLUMNS) * 0.618034 % 1)


def points(features: Features, inputs: Inputs, more: Array | None = None) -> Array:
    """Rows as points, such that near-copies lie within 1 of each other.

    Wide rows are judged by a scattered sample of their columns.
    """
    if inputs.width > MOST_COLUMNS:
        columns = np.unique((_SCATTER * inputs.width).astype(np.intp))
        parts = [inputs.scaled(features.dense.take(columns, axis=1), columns)]
    else:
        parts = [inputs.scaled(features.dense)]
    radius = (NEAR_COPY * 2 * (1 + parts[0].shape[1])) ** 0.5
    parts += [] if more is None else [more]
    parts += [] if features.sparse is None else [sketch(features.sparse)]
    return absent_as_zero(np.concatenate(parts, axis=1, dtype=np.float32)) / radius


def squared_distances(these: Array, those: Array) -> Array:
    squares = these @ (-2 * those).T
    squares += np.einsum("ij,ij->i", those, those)
    squares += np.einsum("ij,ij->i", these, these)[:, None]
    return squares


def distinctness(new: Features, earlier: Features, inputs: Inputs) -> Array:
    """A weight for each new row: 1, or much less if it is one of a crowd of near-copies."""
    places = points(stacked(new, earlier), inputs)
    probes = np.concatenate([places[: len(new) : len(new) // 33 + 1], places[len(new) :]])
    crowd = (squared_distances(places[: len(new)], probes) < 1).sum(axis=1, dtype=np.float32)
    return np.minimum(1, CROWD * max(len(probes), 16) / np.maximum(crowd, 1)) ** 4
