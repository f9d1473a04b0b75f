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


def evaluate(task: str, parts: Iterable[Marked], labels: Sequence[Any] = ()) -> dict[str, Any]:
    """`labels` are by class number, with None for a free one. The answers may lack the last."""
    if task == "regression":
        return _amounts(list(parts))
    return _sets(parts, labels) if task == "multilabel" else _classes(parts, labels)


def _amounts(parts: list[Marked]) -> dict[str, Any]:
    scored = np.concatenate([score(part.said, part.targets) for part in parts])
    weights, totals = np.concatenate([p.weights for p in parts]), NumberTotals(scored.shape[1])
    scored[..., BASELINE] = mean_truth(scored, weights)
    totals.add(scored, weights)
    return totals.figures() | {"outputs": totals.by_output()}


def _sets(parts: Iterable[Marked], labels: Sequence[Any]) -> dict[str, Any]:
    totals = SetTotals(len(labels))
    for part in parts:
        totals.add(score_sets(part.decided, part.targets), part.weights)
    return totals.figures() | {"classes": _each(totals, totals.labels[:, 0], labels)}


def _classes(parts: Iterable[Marked], labels: Sequence[Any]) -> dict[str, Any]:
    totals, kept = ClassTotals(len(labels)), []
    for said, _, targets, weights in parts:
        totals.add(score(said, targets), weights)
        if said.values.shape[1] <= MOST_CLASSES:
            kept.append((grown(said.values, MOST_CLASSES, axis=1), targets, weights))
    rare = None
    if kept:
        chances, targets, weights = map(np.concatenate, zip(*kept, strict=True))
        if (number := rarest(np.bincount(targets)[:MOST_CLASSES])) is not None:
            rare = ranked(chances[:, number], targets == number, weights)
            rare = rare and {"y": labels[number]} | rare
    return totals.figures() | {
        "classes": _each(totals, totals.truths, labels),
        "thresholds": totals.by_threshold(),
        "confusions": totals.named_confusions(labels),
        "rare_class": rare,
    }


def _each(totals: ClassTotals | SetTotals, counts: Array, labels: Sequence[Any]) -> list[Any]:
    return [
        {"y": label, "count": round(counts[number])} | totals.of_class(number)
        for number, label in enumerate(labels)
        if label is not None
    ]
