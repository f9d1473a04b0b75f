"""Scores and totals for rows that have any number of labels.

A scored row is uint8 (LABEL_BYTES, 3), whose columns TRUTH and SAID are sets as targets have them.
"""

from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.scores import SAID, TRUTH, ratio
from everlearn.learning.heads.multilabel import packed, unpacked


def score_sets(given: Array, targets: Array) -> Array:
    return np.stack([targets, given, np.zeros_like(targets)], axis=-1)


def overlap(scored: Array) -> Array:
    """Each row's F1, which is 1 if it rightly got no label."""
    truth, said = scored[..., TRUTH], scored[..., SAID]
    right, both = (unpacked(each).sum(axis=1) for each in (truth & said, truth | said))
    return np.where(both, 2 * right / np.maximum(right + both, 1), 1)


def with_label_moved(scored: Array, source: int, into: int | None) -> Array:
    moved = scored.copy()
    for column in TRUTH, SAID:
        has = unpacked(scored[..., column])
        if into is not None:
            has[:, into] |= has[:, source]
        has[:, source] = False
        moved[..., column] = packed(has)
    return moved


class SetTotals:
    """Micro-averaged. The baseline gives every row the commonest labels, as many as suit it."""

    def __init__(self, classes: int) -> None:
        self.labels = np.zeros((classes, 3))  # how often each was true, given, and both
        self.sums = np.zeros(2)  # rows, and those whose whole set was right

    def grow(self, classes: int) -> None:
        self.labels = np.pad(self.labels, ((0, classes - len(self.labels)), (0, 0)))

    def add(self, scored: Array, weights: Array | float = 1.0) -> None:
        weights, truth, said = np.ones(len(scored)) * weights, scored[..., TRUTH], scored[..., SAID]
        for column, sets in enumerate((truth, said, truth & said)):
            self.labels[:, column] += weights @ unpacked(sets, len(self.labels))
        self.sums += weights.sum(), weights @ (truth == said).all(axis=1)

    def move(self, source: int, into: int | None) -> None:
        if into is not None:
            self.labels[into] += self.labels[source]
        self.labels[source] = 0

    def figures(self) -> dict[str, Any]:
        (count, whole), truths = self.sums, np.sort(self.labels[:, 0])[::-1]
        given = count * np.arange(1, len(truths) + 1)
        baselines = 2 * truths.cumsum() / np.maximum(given + truths.sum(), 1e-30)
        return {
            "count": round(count),
            **_precision_and_recall(*self.labels.sum(axis=0)),
            "accuracy": ratio(whole, count),
            "baseline_f1": float(baselines.max()) if truths.any() else None,
        }

    def of_class(self, number: int) -> dict[str, Any]:
        counts = self.labels[number] if number < len(self.labels) else np.zeros(3)
        return _precision_and_recall(*counts)


def _precision_and_recall(true: float, given: float, right: float) -> dict[str, Any]:
    return {
        "precision": ratio(right, given),
        "recall": ratio(right, true),
        "f1": ratio(2 * right, true + given),
    }
