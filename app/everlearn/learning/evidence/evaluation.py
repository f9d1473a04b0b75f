"""The figures of /quality for any answers whose truth is known. It needs no server."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.checkpoint import grown
from everlearn.learning.evidence.ranking import MOST_CLASSES, ranked, rarest
from everlearn.learning.evidence.scores import (
    BASELINE,
    ClassTotals,
    NumberTotals,
    mean_truth,
    score,
)
from everlearn.learning.evidence.sets import SetTotals, score_sets

WEIGHTS = 1e-30, 1e30  # a row's least and most, so that no sum of them overflows


class Marked(NamedTuple):
    """Some rows' answers, beside the truth."""

    said: Forecast
    decided: Array
    """What `Head.decided` makes of the answers."""
    targets: Array
    weights: Array


class Marks:
    """Takes answers a part at a time, and keeps only what their figures need."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._totals = SetTotals(0) if task == "multilabel" else ClassTotals(0)
        self._kept: list[tuple[Array, ...]] = []  # for the figures that need every row at once

    def add(self, part: Marked, classes: int) -> None:
        """`classes` is how many there are so far. The answers may lack the last of them."""
        said, decided, targets, weights = part
        if self._task == "regression":
            self._kept.append((score(said, targets), weights))
            return
        self._totals.grow(classes)
        if self._task == "multilabel":
            self._totals.add(score_sets(decided, targets), weights)
            return
        self._totals.add(score(said, targets), weights)
        if said.values.shape[1] <= MOST_CLASSES:
            self._kept.append((said.values, targets, weights))

    def figures(self, labels: Sequence[Any]) -> dict[str, Any]:
        """`labels` are by class number, with None for a number that is not in use."""
        if self._task == "regression":
            return self._amounts()
        if isinstance(totals := self._totals, SetTotals):
            return totals.figures() | {"classes": _each(totals, totals.labels[:, 0], labels)}
        return totals.figures() | {
            "classes": _each(totals, totals.truths, labels),
            "thresholds": totals.by_threshold(),
            "confusions": totals.named_confusions(labels),
            "rare_class": self._rare_class(labels) if self._kept else None,
        }

    def _amounts(self) -> dict[str, Any]:
        scored, weights = map(np.concatenate, zip(*self._kept, strict=True))
        scored[..., BASELINE], totals = mean_truth(scored, weights), NumberTotals(scored.shape[1])
        totals.add(scored, weights)
        return totals.figures() | {"outputs": totals.by_output()}

    def _rare_class(self, labels: Sequence[Any]) -> dict[str, Any] | None:
        chances, *others = zip(*self._kept, strict=True)
        targets, weights = map(np.concatenate, others)
        if (number := rarest(np.bincount(targets)[:MOST_CLASSES])) is None:
            return None
        theirs = [grown(part, MOST_CLASSES, axis=1)[:, number].copy() for part in chances]
        rare = ranked(np.concatenate(theirs), targets == number, weights)
        return rare and {"y": labels[number]} | rare


def evaluate(task: str, parts: Iterable[Marked], labels: Sequence[Any] = ()) -> dict[str, Any]:
    marks = Marks(task)
    for part in parts:
        marks.add(part, len(labels))
    return marks.figures(labels)


def _each(totals: ClassTotals | SetTotals, counts: Array, labels: Sequence[Any]) -> list[Any]:
    return [
        {"y": label, "count": round(counts[number])} | totals.of_class(number)
        for number, label in enumerate(labels)
        if label is not None
    ]
