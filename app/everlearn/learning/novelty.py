"""Finds the remembered exemplars nearest to an input, and says how unlike them it is."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from everlearn.learning.batch import Array, Features
from everlearn.learning.learner import Learner
from everlearn.learning.memory import ranks
from everlearn.learning.predictor import Predictor
from everlearn.learning.rows import Rows

MOST_SEARCHED = 32_768
PAIRS_AT_ONCE = 1 << 21
NEIGHBOURS = 5
PROBES = 256
DOUBT = 1.0
CLOSE = 0.03  # a distance too small to be strange, however crowded the memory

_atlases: WeakKeyDictionary[Learner, "Atlas"] = WeakKeyDictionary()


def explain(learner: Learner, features: Features, k: int) -> tuple[Array, Array, Array]:
    """Each row's novelty, then the slots and similarities of its nearest `k` rows, nearest first.

    Novelty is 0 for a remembered input, 0.1 for one as strange as the memory's typical row, and
    0.5 at its strangest twentieth. With nothing remembered, everything is novel.
    """
    table, count = learner.memory.rows, len(features)
    positions = np.where(table.live & ~table.marks["dormant"], table.positions, 0)
    if not positions.any() or not count:
        return np.ones(count), np.zeros((count, 0), np.int64), np.zeros((count, 0), np.float32)
    predictor = learner.student.predictor(frozen=False)
    stamp = id(learner.student), learner.student.steps, hash(positions.tobytes())
    atlas = _atlases.get(learner)
    if atlas is None or atlas.stamp != stamp:
        atlas = _atlases[learner] = Atlas(table, np.flatnonzero(positions), predictor, stamp)
    places, distances = atlas.nearest(features, predictor, max(k, NEIGHBOURS))
    strangeness = _strangeness(distances, features, predictor)
    novelty = expit(math.log(9) * (strangeness - atlas.rare) / (atlas.rare - atlas.typical))
    return novelty, atlas.slots[places[:, :k]], np.exp(-np.square(distances[:, :k]))


class Atlas:
    """The memory laid out for searching. It is good until the learner changes.

    Distances are taken between inputs, not inside the network: that learns to ignore whatever
    does not tell its classes apart, and with one class it ignores everything. Each field counts
    alike, and within a string rare words count most.
    """

    def __init__(self, table: Rows, slots: Array, predictor: Predictor, stamp: object) -> None:
        self.stamp, self.slots = stamp, _spread(table, slots, MOST_SEARCHED)
        remembered = table.features(self.slots)
        self._rarity = np.zeros(0, np.float32)
        if remembered.sparse is not None:
            counts = np.bincount(remembered.sparse.indices, minlength=remembered.sparse.shape[1])
            self._rarity = 1 + np.log((1 + len(remembered)) / (1 + counts), dtype=np.float32)
        self._dense, sparse, self._squares, _ = self._points(remembered, predictor)
        self._sparse = None if sparse is None else sparse.T.tocsr()

        # The network is too sure of rows it has replayed, so held-out ones are the better gauge.
        probes = table.held_out if len(table.held_out) >= PROBES // 2 else self.slots
        self.typical, self.rare = self._gauge(table, probes, predictor)

    def nearest(self, features: Features, predictor: Predictor, k: int) -> tuple[Array, Array]:
        """The places in `slots` of each row's nearest, and how far they are for each field."""
        k, at_once = min(k, len(self.slots)), min(1024, PAIRS_AT_ONCE // len(self.slots))
        places = np.empty((len(features), k), np.intp)
        distances = np.empty((len(features), k), np.float32)
        for start in range(0, len(features), at_once):
            part = slice(start, start + at_once)
            dense, sparse, squares, fields = self._points(features[part], predictor)
            gaps = dense @ self._dense.T
            if sparse is not None and self._sparse is not None:
                gaps += (sparse @ self._sparse).toarray()
            gaps *= -2
            gaps += self._squares
            best = np.argpartition(gaps, k - 1, axis=1)[:, :k]
            gaps = np.take_along_axis(gaps, best, axis=1)
            order = np.lexsort((best, gaps))
            places[part] = np.take_along_axis(best, order, axis=1)
            gaps = np.take_along_axis(gaps, order, axis=1) + squares[:, None]
            distances[part] = np.sqrt(gaps.clip(0) / fields[:, None])
        return places, distances

    def _points(
        self, features: Features, predictor: Predictor
    ) -> tuple[Array, csr_array | None, Array, Array]:
        """Rows as points, dense and sparse; their squared lengths; how many fields each has."""
        widths = np.repeat(features.groups, features.groups).astype(np.float32)
        dense = predictor.inputs(features.dense)[:, 1 : 1 + len(widths)] / np.sqrt(widths)
        strings, sparse = np.zeros(len(features), np.float32), features.sparse
        if sparse is not None:
            strings = sparse.power(2).sum(axis=1) / 2  # each has words and runs of length 1
            rarity = self._rarity[sparse.indices] if len(self._rarity) else 1
            sparse = csr_array((sparse.data * rarity, sparse.indices, sparse.indptr), sparse.shape)
            scales = np.sqrt(strings / np.maximum(sparse.power(2).sum(axis=1), 1e-9))
            sparse.data *= scales.repeat(np.diff(sparse.indptr))
        squares = np.einsum("ij,ij->i", dense, dense) + strings
        return dense, sparse, squares, np.maximum(len(features.groups) + strings, 1)

    def _gauge(self, table: Rows, slots: Array, predictor: Predictor) -> tuple[float, float]:
        """The median and the 95th percentile of how strange rows are to the rest of the memory."""
        slots = slots[:: len(slots) // PROBES + 1]
        probes = table.features(slots)
        places, distances = self.nearest(probes, predictor, 2 * NEIGHBOURS)
        distances[table.inputs[self.slots[places]] == table.inputs[slots, None]] = np.inf
        distances.sort()
        strangeness = _strangeness(distances, probes, predictor)
        strangeness = strangeness[np.isfinite(strangeness)]
        typical, rare = np.quantile(strangeness, [0.5, 0.95]) if len(strangeness) else (-1, 0)
        rare = max(rare, typical + 0.1, math.log(2 * CLOSE))
        return max(typical, math.log(CLOSE)), rare


def _strangeness(distances: Array, features: Features, predictor: Predictor) -> Array:
    """The log of a row's distance from its neighbours, plus the network's doubt about it."""
    near = distances[:, :NEIGHBOURS]
    usual = np.where(np.isfinite(near), near, near[:, :1]).mean(axis=1)
    strangeness = np.log(near[:, 0] * usual + 1e-12) / 2
    forecast = predictor.predict(features)
    if forecast.margins is None and forecast.values.shape[1] > 2:
        # To be torn between two classes is ordinary. To favour none is not.
        strangeness += DOUBT * (1 - np.partition(forecast.values, -2)[:, -2:].sum(axis=1))
    return strangeness


def _spread(table: Rows, slots: Array, most: int) -> Array:
    """At most so many of the slots: every class's newest, so that a small class is kept whole."""
    if len(slots) <= most:
        return slots
    slots = slots[np.lexsort((-table.positions[slots], table.labels[slots]))]
    return np.sort(slots[np.argsort(ranks(table.labels[slots]), kind="stable")[:most]])
