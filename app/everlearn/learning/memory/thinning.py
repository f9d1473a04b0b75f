"""Makes room in a full memory by folding rows into their nearest neighbours.

What is left covers each class more evenly than a random sample would, and each row's weight
says how many it stands for.
"""

import math
from collections.abc import Callable

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, stacked
from everlearn.learning.memory.distances import squared_distances
from everlearn.learning.memory.marks import MOST_CLASSES, classes_of
from everlearn.learning.memory.table import Table

GROUP = 36  # rows compared to find one that can go; grows with the root of the number wanted
MOST_COMPARED = 256
BITE = 0.4  # the largest share of the compared rows that is evicted at once
MASS_POWER = 0.7  # the cost of evicting a row grows as this power of its weight

Locate = Callable[[Features, Array], Array]
"""Gives rows' features and targets as points, among which near-copies are about 1 apart."""


def thin(
    table: Table,
    new: Batch,
    marks: Array,
    excess: int,
    spared: Array,
    locate: Locate,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Choose `excess` rows to go, among those held and the `new`, from the largest classes.

    Returns the slots to reuse and which new rows stay. The weights in their `marks` grow in place.
    """
    labels, stays = classes_of(new.targets, marks), np.ones(len(new), bool)
    sizes = table.class_sizes + np.bincount(labels, minlength=MOST_CLASSES)
    np.subtract.at(sizes, table.labels[spared[table.active[spared]]], 1)
    freed = table.dormant(excess, rng, spared)
    excess -= len(freed)
    while excess:
        label = int(sizes.argmax())
        size, second = int(sizes[label]), int(np.partition(sizes, -2)[-2])
        wanted = min(excess, max(size - second, size // 8, 1))
        slots = table.members(label, rng, np.concatenate([spared, freed]))
        rows = np.flatnonzero((labels == label) & stays)
        total, compared = len(slots) + len(rows), min(MOST_COMPARED, GROUP * math.sqrt(wanted))
        if total > compared:
            chosen = np.sort(rng.choice(total, int(compared), replace=False, shuffle=False))
            split = chosen.searchsorted(len(slots))
            slots, rows = slots[chosen[:split]], rows[chosen[split:] - len(slots)]

        features = stacked([table.features(slots), new.features[rows]])
        group = locate(features, np.concatenate([table.targets[slots], new.targets[rows]]))
        mass, importance = (
            np.concatenate([table.marks[name][slots], marks[name][rows]])
            for name in ("weight", "importance")
        )
        leaving, heirs = redundant(group, mass, min(wanted, math.ceil(BITE * len(group))))
        mass += np.bincount(heirs, (mass * importance)[leaving], len(mass)) / importance
        marks["weight"][rows] = mass[len(slots) :]
        table.reweigh(slots, mass[: len(slots)])
        freed = np.concatenate([freed, slots[leaving[leaving < len(slots)]]])
        stays[rows[leaving[leaving >= len(slots)] - len(slots)]] = False
        sizes[label] -= len(leaving)
        excess -= len(leaving)
    return freed, stays


def redundant(points: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Up to `most` rows that add least to the others, and the row that inherits from each."""
    squares = squared_distances(points, points)
    np.fill_diagonal(squares, np.inf)
    each, nearest = np.arange(len(points)), squares.argmin(axis=1)
    costs = (squares[each, nearest] + 1) * np.minimum(weights, weights**MASS_POWER)
    order = np.argsort(costs, kind="stable")
    rank = np.argsort(order)
    # Of two rows that are each other's nearest, only one can be spared.
    leaving = order[((nearest[nearest] != each) | (rank <= rank[nearest]))[order]][:most]
    squares = squares[leaving]
    squares[:, leaving] = np.inf
    return leaving, squares.argmin(axis=1)
