"""Makes room in a full memory by folding rows into their nearest neighbours.

What is left covers each class more evenly than a random sample would, and each row's weight
says how many it stands for.
"""

import math
from collections.abc import Callable

import numpy as np

from everlearn.learning.batch import Array, Batch
from everlearn.learning.distances import squared_distances
from everlearn.learning.rows import MOST_CLASSES, Rows, join, labels_of, pick

GROUP = 36  # rows compared to find one that can go; grows with the root of the number wanted
MOST_COMPARED = 256
BITES = 0.34, 0.5  # the most of a group that goes at once, and in haste
HEFT = 0.7  # a row is dear to lose in proportion to its weight to this power

Locate = Callable[[Batch], Array]
"""Gives rows as points, such that the distance between two near-copies is about 1."""


def thin(
    table: Rows,
    new: Batch,
    weights: Array,
    excess: int,
    spared: Array,
    locate: Locate,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Choose `excess` rows to go, among those held and the `new`, from the largest classes.

    Returns the slots to reuse and which new rows stay. Their `weights` grow in place.
    """
    labels, stays = labels_of(new.targets), np.ones(len(new), bool)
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

        group = join(table.batch(slots), pick(new, rows))
        mass = np.concatenate([table.marks["weight"][slots], weights[rows]])
        # Narrow rows are cheap to learn, so for a large class of them haste matters more.
        hasty = size > 3 * MOST_COMPARED and table.dense.shape[1] < 64
        most = min(wanted, math.ceil(BITES[hasty] * len(group)))
        leaving, heirs = redundant(locate(group), mass, most)
        mass += np.bincount(heirs, mass[leaving], len(mass))
        weights[rows] = mass[len(slots) :]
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
    costs = (squares[each, nearest] + 1) * np.minimum(weights, weights**HEFT)
    order = np.argsort(costs, kind="stable")
    rank = np.argsort(order)
    # Of two rows that are each other's nearest, only one can be spared.
    leaving = order[((nearest[nearest] != each) | (rank <= rank[nearest]))[order]][:most]
    squares = squares[leaving]
    squares[:, leaving] = np.inf
    return leaving, squares.argmin(axis=1)
