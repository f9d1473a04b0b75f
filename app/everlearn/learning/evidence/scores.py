"""Running totals of how answers compared with the truth, and the figures made from them.

A scored row is float64 (outputs, 6), with the columns below; classification has one output.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Forecast

TRUTH, SAID, SURENESS, CHANCE, BASELINE, IS_FIRST_LABEL = *range(5), -1
"""SURENESS is the confidence, or the interval's reach towards the truth. CHANCE is the probability
of the truth. BASELINE is a regression's recent mean. A class that has been retired is -1."""

THRESHOLDS = np.array([0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
LEAST_CHANCE = 1e-6  # a class's first exemplar would otherwise make the log loss infinite
COMMONEST_CONFUSIONS = 20


def score(forecast: Forecast, targets: Array) -> Array:
    rows = np.zeros((len(targets), targets[0].size, 6))
    if forecast.intervals is not None:
        rows[..., TRUTH], rows[..., SAID] = targets, forecast.values
        low, high = np.moveaxis(forecast.intervals, -1, 0)
        rows[..., SURENESS] = abs(np.where(targets < forecast.values, low, high) - forecast.values)
        return rows
    each, said = np.arange(len(targets)), forecast.values.argmax(axis=1)
    known = targets < forecast.values.shape[1]
    rows[:, 0, TRUTH], rows[:, 0, SAID] = targets, said
    rows[:, 0, SURENESS] = forecast.values[each, said]
    rows[:, 0, CHANCE] = forecast.values[each, targets * known] * known
    return rows


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def mean_truth(scored: Array, weights: Array) -> Array:
    truths = scored[..., TRUTH]
    return weights @ np.nan_to_num(truths) / np.maximum(weights @ ~np.isnan(truths), 1e-30)


class ClassTotals:
    """The baseline's figures are worked out from `truths`, so they follow corrected labels."""

    def __init__(self, classes: int) -> None:
        self.answers = np.zeros((classes, len(THRESHOLDS), 2))  # by class said, band, wrong/right
        self.truths = np.zeros(classes)
        self.pairs = np.zeros((classes, classes), np.float32)  # by true class and class said
        self.sums = np.zeros(3)  # the log loss, and two places that are stored but unused

    @property
    def right(self) -> Array:
        return self.answers[:, :, 1].sum(axis=1)

    def grow(self, classes: int) -> None:
        if classes == len(self.truths):
            return
        more = (0, classes - len(self.truths))
        self.answers = np.pad(self.answers, (more, (0, 0), (0, 0)))
        self.truths, self.pairs = np.pad(self.truths, more), np.pad(self.pairs, more)

    def add(self, scored: Array, weights: Array | float = 1.0) -> None:
        rows = scored[:, 0]
        truth, said = rows[:, TRUTH].astype(np.intp), rows[:, SAID].astype(np.intp)
        band = THRESHOLDS[1:].searchsorted(rows[:, SURENESS], side="right")
        # Flat indices are several times as fast, and this runs for every view.
        cells, pairs = (
            (said * len(THRESHOLDS) + band) * 2 + (truth == said),
            truth * len(self.pairs),
        )
        np.add.at(self.answers.reshape(-1), cells, weights)
        np.add.at(self.truths, truth, weights)
        np.add.at(self.pairs.reshape(-1), pairs + said, np.asarray(weights, np.float32))
        self.sums[0] -= np.sum(weights * np.log(np.maximum(rows[:, CHANCE], LEAST_CHANCE)))

    def move(self, source: int, into: int | None) -> None:
        """Merge a class's totals into another's, or drop them."""
        before, wrong = self.truths.sum(), self.answers[:, :, 0]
        # The totals do not say how confident a pair's mistakes were, so they are spread evenly.
        spread = wrong / np.maximum(wrong.sum(axis=1, keepdims=True), 1)
        if into is None:
            wrong -= self.pairs[source, :, None] * spread
            self.truths -= self.pairs[:, source]
        else:
            for truth, said in ((source, into), (into, source)):
                self.answers[said] += np.outer(self.pairs[truth, said] * spread[said], [-1, 1])
        for table in (self.answers, self.truths, self.pairs, self.pairs.T):
            if into is not None:
                table[into] += table[source]
            table[source] = 0
        self.sums *= self.truths.sum() / max(before, 1)

    def figures(self) -> dict[str, Any]:
        count, present = self.truths.sum(), self.truths > 1e-9 * self.truths.sum()
        truths, right = self.truths[present], self.right[present]
        return {
            "count": round(count),
            "accuracy": ratio(right.sum(), count),
            "balanced_accuracy": ratio((right / truths).sum(), len(truths)),
            "log_loss": ratio(max(self.sums[0], 0), count),
            "baseline_accuracy": ratio(truths.max(initial=0), count),
            "baseline_log_loss": ratio(truths @ np.log(count / truths), count),
        }

    def of_class(self, number: int) -> dict[str, Any]:
        overall = self.by_threshold(number)[0] if number < len(self.truths) else {}
        return {name: overall.get(name) for name in ("precision", "recall")}

    def by_threshold(self, number: int | None = None) -> list[dict[str, Any]]:
        """What acting only on answers of at least each confidence gives, for one class or all."""
        answers = self.answers.sum(axis=0) if number is None else self.answers[number]
        truths = self.truths.sum() if number is None else self.truths[number]
        at_least = answers[::-1].cumsum(axis=0)[::-1].clip(0)  # a merge only estimates the bands
        return [
            {
                "confidence": float(threshold),
                "answered": ratio(wrong + right, self.truths.sum()),
                "precision": ratio(right, wrong + right),
                "recall": ratio(right, truths),
            }
            for threshold, (wrong, right) in zip(THRESHOLDS, at_least, strict=True)
        ]

    def confusions(self) -> list[list[int]]:
        """The commonest mistakes as (true class, class said, count)."""
        truth, said = np.nonzero((self.pairs > 0.5) & ~np.eye(len(self.pairs), dtype=bool))
        order = np.argsort(-self.pairs[truth, said], kind="stable")[:COMMONEST_CONFUSIONS]
        counts = self.pairs[truth, said].round().clip(max=2**53).astype(np.int64)
        return np.column_stack([truth, said, counts])[order].tolist()

    def named_confusions(self, labels: Sequence[Any]) -> list[dict[str, Any]]:
        return [
            {"y": labels[truth], "predicted": labels[said], "count": count}
            for truth, said, count in self.confusions()
        ]


class NumberTotals:
    def __init__(self, outputs: int) -> None:
        self.origin = np.full(outputs, np.nan)  # keeps the variance of large targets exact
        self.sums = np.zeros((7, outputs))  # of the terms in `add`

    def add(self, scored: Array, weights: Array | float = 1.0) -> None:
        if not len(truth := scored[..., TRUTH]):
            return
        near = np.clip(scored[..., SAID].mean(axis=0), -1e38, 1e38).astype(np.float32)
        self.origin = np.where(np.isnan(self.origin), near, self.origin)
        error, offset = np.abs(truth - scored[..., SAID]), truth - self.origin
        covered, baseline = error <= scored[..., SURENESS], truth - scored[..., BASELINE]
        terms = [~np.isnan(truth), error, error**2, covered, np.abs(baseline), offset, offset**2]
        self.sums += np.nansum(np.array(terms) * np.reshape(weights, (-1, 1)), axis=1)

    def baseline_errors(self) -> Array:
        return self.sums[4] / np.maximum(self.sums[0], 1e-30)

    def by_output(self) -> list[dict[str, Any]]:
        outputs = []
        for count, error, squared, covered, baseline, total, squares in self.sums.T:
            unexplained = ratio(squared, squares - total**2 / max(count, 1e-30))
            outputs.append(
                {
                    "count": round(count),
                    "absolute_error": ratio(error, count),
                    "r2": None if unexplained is None else 1 - unexplained,
                    "interval_coverage": ratio(covered, count),
                    "baseline_absolute_error": ratio(max(baseline, 0), count),
                    "relative_error": ratio(error, baseline),
                }
            )
        return outputs

    def figures(self) -> dict[str, Any]:
        """The mean of each figure over the outputs. In `relative_error`, all count alike."""
        outputs, figures = self.by_output(), {}
        for name in outputs[0]:
            values = [output[name] for output in outputs if output[name] is not None]
            figures[name] = ratio(sum(values), len(values))
        return figures | {"count": round(self.sums[0].max())}
