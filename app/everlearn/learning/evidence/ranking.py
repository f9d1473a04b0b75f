"""How well probabilities single out a rare class, which accuracy cannot show.

A window with enough rows of that class may hold millions of other rows. So those are sampled,
favouring the ones that looked most like it, and weighted to make up for that (Horvitz-Thompson).
"""

from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import grown
from everlearn.learning.evidence.scores import ratio
from everlearn.learning.features.hashing import scramble

POSITION, KEY, CLASS, WEIGHT, KEPT, CHANCES = range(6)
"""A row's columns. KEPT is the chance that it had of staying. Each class's probability follows."""

MOST_CLASSES = 10
POSITIVES, FEWEST_POSITIVES = 300, 10
SPAN = 1000  # positions that the window covers at least
MOST_ROWS = 2000
LEVELS = [0, 1e-4, 2e-4, 5e-4, 0.001, 0.002, 0.0035, 0.005, 0.01, 0.02, 0.035, 0.05]
LEVELS += [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
BANDS = np.array([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1])


class Ranking:
    def __init__(self) -> None:
        self.rows = np.zeros((0, CHANCES))

    def add(self, notes: Array, chances: Array, seen: Array) -> None:
        """`notes` has the columns up to WEIGHT, and `seen` counts each class's rows."""
        if chances.shape[1] > MOST_CLASSES:
            self.rows = self.rows[:0]
            return
        new = np.column_stack([notes, np.ones(len(notes)), chances])
        width = max(new.shape[1], self.rows.shape[1])
        both = (r if r.shape[1] == width else grown(r, width, axis=1) for r in (self.rows, new))
        self.rows = np.concatenate(list(both))
        if len(self.rows) > MOST_ROWS:
            self._thin(rarest(seen) or 0)

    def drop(self, unwanted: Array) -> None:
        self.rows = self.rows[~unwanted]

    def move_class(self, source: int, into: int | None) -> None:
        if max(source, into or 0) >= MOST_CLASSES:
            self.rows = self.rows[:0]
            return
        width = max(self.rows.shape[1], CHANCES + max(source, into or 0) + 1)
        rows = grown(self.rows, width, axis=1)
        if into is not None:
            rows[rows[:, CLASS] == source, CLASS] = into
            rows[:, CHANCES + into] += rows[:, CHANCES + source]
        rows[:, CHANCES + source] = 0
        self.rows = rows[rows[:, CLASS] != source]

    def figures(self, number: int) -> dict[str, Any] | None:
        if not len(rows := self._window(number)):
            return None
        weights, span = rows[:, WEIGHT] / rows[:, KEPT], rows[[0, -1], POSITION].astype(int)
        figures = ranked(_chances(rows, number), rows[:, CLASS] == number, weights)
        return figures and {"from": int(span[0]), "to": int(span[1])} | figures

    def _window(self, number: int) -> Array:
        positions = self.rows[:, POSITION]
        if len(theirs := positions[self.rows[:, CLASS] == number]) <= POSITIVES:
            return self.rows
        return self.rows[positions >= min(theirs[-POSITIVES], positions[-1] - SPAN + 1)]

    def _thin(self, number: int) -> None:
        rows = self._window(number).copy()
        draws = (scramble(rows[:, POSITION].astype(np.uint64)) >> 32) / 2**32
        worth = np.where(rows[:, CLASS] == number, 100, _chances(rows, number) ** 0.5 + 0.02)
        if len(rows) > (room := 3 * MOST_ROWS // 4):
            rows[:, KEPT] = np.minimum(rows[:, KEPT], worth * np.sort(draws / worth)[room])
        self.rows = rows[draws < rows[:, KEPT]]


def rarest(seen: Array) -> int | None:
    """The rarest class. A mistyped label should not be it, so classes of a few rows are passed
    over, unless that leaves only one."""
    for fewest in FEWEST_POSITIVES, 0:
        if len(numbers := np.flatnonzero(seen > fewest)) > 1:
            return int(numbers[seen[numbers].argmin()])
    return None


def ranked(chances: Array, is_positive: Array, weights: Array) -> dict[str, Any] | None:
    """None unless there are rows of both kinds."""
    if is_positive.all() or not is_positive.any():
        return None
    values, groups = np.unique(chances, return_inverse=True)
    hits, others = (np.bincount(groups, weights * each) for each in (is_positive, ~is_positive))
    found, flagged = (np.append(each[::-1].cumsum()[::-1], 0) for each in (hits, hits + others))
    bands = BANDS[1:-1].searchsorted(chances, "right")
    sums = (np.bincount(bands, weights * each) for each in (1, chances, is_positive))
    return {
        "count": round(flagged[0]),
        "positives": int(is_positive.sum()),
        "rate": float(found[0] / flagged[0]),
        "roc_area": float(hits @ (others.cumsum() - others / 2) / found[0] / others.sum()),
        "precision_recall_area": float(hits @ (found[:-1] / flagged[:-1]) / found[0]),
        "calibration": [
            {"from": float(low), "to": float(high), "count": round(count)}
            | {"predicted": ratio(said, count), "observed": ratio(true, count)}
            for low, high, count, said, true in zip(BANDS, BANDS[1:], *sums, strict=False)
            if count
        ],
        "thresholds": [
            {
                "p": level,
                "flagged": ratio(flagged[at], flagged[0]),
                "precision": ratio(found[at], flagged[at]),
                "recall": ratio(found[at], found[0]),
            }
            for level, at in zip(LEVELS, values.searchsorted(LEVELS), strict=True)
        ],
    }


def _chances(rows: Array, number: int) -> Array:
    return rows[:, CHANCES + number] if CHANCES + number < rows.shape[1] else np.zeros(len(rows))
