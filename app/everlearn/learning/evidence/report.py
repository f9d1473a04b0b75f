"""What an owner is told of a learner's memory, its units and what it has forgotten."""

from dataclasses import replace
from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.quality import RECENT, Quality
from everlearn.learning.evidence.scores import TRUTH, ClassTotals, score
from everlearn.learning.heads.classification import Classification
from everlearn.learning.heads.multilabel import Multilabel, unpacked
from everlearn.learning.learner import Learner
from everlearn.learning.network.layers import idle_units

FEWEST_OF_A_CLASS = 10  # rows that are tested, if it has them, however many classes there are


def audit(learner: Learner, most: int, *, served: bool = True) -> tuple[ClassTotals, Array, Array]:
    """Test a classifier on about `most` held-out rows, weighted to the stream's class rates.

    With `served`, the newest rows correct the answers as they do for callers, which flatters them.
    Returns the totals, each class's recall (NaN if it cannot be told), and its number of rows.
    """
    table, head = learner.table, learner.ensemble.head
    if not (isinstance(head, Classification) and (predictor := learner.predictor())):
        return ClassTotals(0), np.zeros(0), np.zeros(0, np.int64)
    slots = learner.replay.held_out(most, FEWEST_OF_A_CLASS)
    labels, weights = table.labels[slots], table.marks["weight"][slots] * table.shares(slots)
    weights *= table.marks["importance"][slots]
    weights = weights * head.counts.clip(1)[labels] / np.bincount(labels, weights)[labels]
    totals, rows = ClassTotals(head.outputs), np.bincount(labels, minlength=head.outputs)
    predictor = predictor if served else replace(predictor, recent=None)
    for part in (slice(start, start + 1024) for start in range(0, len(slots), 1024)):
        said = predictor.answer_held_out(table.sample(slots[part]))
        totals.add(score(said, labels[part]), weights[part])
    # A class's only row is judged by a member that has never met the class.
    can_tell = (rows > 0) & (np.maximum(rows, head.counts) > 1)
    return totals, np.minimum(totals.right / np.where(can_tell, totals.truths, np.nan), 1), rows


def lost_classes(learner: Learner, quality: Quality) -> list[int]:
    """Those that retirement has left few exemplars of, and that have all but stopped arriving."""
    retired = learner.retirement.retired
    if not (retired.any() and isinstance(learner.ensemble.head, Classification)):
        return []
    left, truths = learner.table.class_sizes[: len(retired)], quality.window[RECENT, 0, TRUTH]
    shares = quality.seen / max(quality.seen.sum(), 1)
    return [
        number
        for number in np.flatnonzero((retired > 0) & (left <= retired / 4)).tolist()
        if not left[number] or (truths == number).sum() < shares[number] * len(truths) / 4
    ]


def contents(learner: Learner) -> dict[str, Any]:
    table, ensemble, slots = learner.table, learner.ensemble, learner.table.slots()
    units, held = [], np.bincount(table.labels[slots])
    if isinstance(ensemble.head, Multilabel):
        parts = np.array_split(slots, len(slots) // 4096 + 1)
        held = np.sum([unpacked(table.targets[part]).sum(axis=0) for part in parts], axis=0)
    if len(slots):
        given = ensemble.predictor().run(table.features(slots[:: len(slots) // 512 + 1])).given
        units = idle_units(ensemble.average, learner.settings.activation, given)
    return {
        "held": held,
        "retired": learner.retirement.retired,
        "dormant": int(table.marks["dormant"].sum()),
        "held_out": table.held_out,
        "units": units,
    }
