"""Finds the remembered exemplars nearest to an input, and says how unlike them it is."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit

from everlearn.learning.batch import Array, Features, Forecast
from everlearn.learning.features.hashing import HASHES
from everlearn.learning.memory.folds import ranks
from everlearn.learning.memory.places import Landmarks, Places
from everlearn.learning.memory.table import Table
from everlearn.learning.predictor import Predictor

MOST_SEARCHED = 32_768
NEIGHBOURS = 5
PROBES = 256
DOUBT = 1.0  # how much the networks' doubt adds to a row's strangeness
CLOSE = 0.03  # a distance too small to be strange, however crowded the memory

_indexes: WeakKeyDictionary[Table, "SearchIndex"] = WeakKeyDictionary()


def explain(
    table: Table, predictor: Predictor | None, features: Features, k: int
) -> tuple[Array, Array, Array]:
    """Each row's novelty, then the slots and similarities of its nearest `k` rows, nearest first.

    Novelty is 0 for a remembered input, 0.1 for one as strange as the memory's typical row, and
    0.5 at its strangest twentieth. With nothing remembered, everything is novel.
    """
    count = len(features)
    positions = np.where(table.live & ~table.marks["dormant"], table.positions, 0)
    if predictor is None or not positions.any() or not count:
        return np.ones(count), np.zeros((count, 0), np.int64), np.zeros((count, 0), np.float32)
    stamp = hash(predictor.layers[-1].tobytes()), hash(positions.tobytes())
    index = _indexes.get(table)
    if index is None or index.stamp != stamp:
        index = _indexes[table] = SearchIndex(table, np.flatnonzero(positions), predictor, stamp)
    places, distances = index.nearest(features, predictor, max(k, NEIGHBOURS))
    strangeness = _strangeness(distances, predictor.predict(features))
    novelty = expit(math.log(9) * (strangeness - index.rare) / (index.rare - index.typical))
    return novelty, index.slots[places[:, :k]], np.exp(-np.square(distances[:, :k]))


class SearchIndex:
    """The memory laid out for searching, with rare words counting most. It is good until the
    learner changes."""

    def __init__(self, table: Table, slots: Array, predictor: Predictor, stamp: object) -> None:
        self.stamp, self.slots, self._rarity = stamp, spread(table, slots), None
        remembered = table.features(self.slots)
        if remembered.tokens is not None:
            counts = np.bincount(remembered.tokens.indices % HASHES, minlength=HASHES)
            self._rarity = 1 + np.log((1 + len(remembered)) / (1 + counts), dtype=np.float32)
        self._landmarks = Landmarks(Places.of(remembered, predictor.inputs, self._rarity))
        self.typical, self.rare = self._gauge(table, predictor)

    def nearest(self, features: Features, predictor: Predictor, k: int) -> tuple[Array, Array]:
        """The places in `slots` of each row's nearest, and how far they are for each field."""
        k, at_once = min(k, len(self.slots)), self._landmarks.rows_at_once
        nearest = np.empty((len(features), k), np.intp)
        distances = np.empty((len(features), k), np.float32)
        for part in (slice(start, start + at_once) for start in range(0, len(features), at_once)):
            places = Places.of(features[part], predictor.inputs, self._rarity)
            squares = self._landmarks.squared_distances(places)
            best = np.argpartition(squares, k - 1, axis=1)[:, :k]
            squares = np.take_along_axis(squares, best, axis=1)
            order = np.lexsort((best, squares))
            nearest[part] = np.take_along_axis(best, order, axis=1)
            squares = np.take_along_axis(squares, order, axis=1)
            distances[part] = np.sqrt(squares / places.fields[:, None])
        return nearest, distances

    def _gauge(self, table: Table, predictor: Predictor) -> tuple[float, float]:
        """The median and the 95th percentile of how strange rows are to the rest of the memory."""
        slots = self.slots[:: len(self.slots) // PROBES + 1]
        probes = table.sample(slots)
        places, distances = self.nearest(probes.features, predictor, 2 * NEIGHBOURS)
        distances[table.inputs[self.slots[places]] == table.inputs[slots, None]] = np.inf
        distances.sort()
        # The networks are too sure of rows that they were trained on, so each is asked unseen.
        through = predictor.held_out(probes).through
        strangeness = _strangeness(
            distances, predictor.head.forecast(predictor.head.expected(through), through)
        )
        strangeness = strangeness[np.isfinite(strangeness)]
        typical, rare = np.quantile(strangeness, [0.5, 0.95]) if len(strangeness) else (-1, 0)
        rare = max(rare, typical + 0.1, math.log(2 * CLOSE))
        return max(typical, math.log(CLOSE)), rare


def _strangeness(distances: Array, forecast: Forecast) -> Array:
    """The log of a row's distance from its neighbours, plus the network's doubt about it."""
    near = distances[:, :NEIGHBOURS]
    usual = np.where(np.isfinite(near), near, near[:, :1]).mean(axis=1)
    strangeness = np.log(near[:, 0] * usual + 1e-12) / 2
    if forecast.intervals is None and forecast.values.shape[1] > 2:
        # Hesitating between two classes is ordinary, so only the other classes' share counts.
        strangeness += DOUBT * (1 - np.partition(forecast.values, -2)[:, -2:].sum(axis=1))
    return strangeness


def spread(table: Table, slots: Array, most: int = MOST_SEARCHED) -> Array:
    """At most so many of the slots: every class's newest, so that a small class is kept whole."""
    if len(slots) <= most:
        return slots
    slots = slots[np.lexsort((-table.positions[slots], table.labels[slots]))]
    return np.sort(slots[np.argsort(ranks(table.labels[slots]), kind="stable")[:most]])
