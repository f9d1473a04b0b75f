"""What a multilabel learner has forgotten, label by label. `report` tells it for classes."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.quality import RECENT, Quality
from everlearn.learning.evidence.scores import TRUTH
from everlearn.learning.heads.multilabel import unpacked
from everlearn.learning.learner import Learner


def audit_labels(learner: Learner, most: int, labels: int) -> tuple[Array, Array]:
    """Test about `most` held-out rows, on the first so many `labels`.

    Returns each label's recall (NaN if it cannot be told), and how many of the rows have it.
    """
    rows, found = np.zeros((2, labels), np.int64)
    if (predictor := learner.predictor()) and len(slots := learner.replay.held_out(most)):
        sample = learner.table.sample(slots)
        said, has = predictor.answer_held_out(sample), unpacked(sample.targets, labels)
        rows, found = has.sum(0), (has & unpacked(predictor.head.decided(said), labels)).sum(0)
    # A label's only row is judged by a member that has never met the label.
    return found / np.where(rows > 1, rows, np.nan), rows


def still_replayed(learner: Learner, label: int) -> int:
    """How many exemplars have the label, and have not been retired."""
    table = learner.table
    return int((table.active & learner.ensemble.head.involves(table.targets, label)).sum())


def lost_labels(learner: Learner, quality: Quality, rows: int) -> list[int]:
    """Those that are mostly retired, and far rarer lately than among all the `rows` learned."""
    retired, lost = learner.retirement.retired, []
    for label in np.flatnonzero(retired[: len(quality.seen)]).tolist():
        if (left := still_replayed(learner, label)) <= retired[label] / 4:
            lately = learner.ensemble.head.involves(quality.window[RECENT, :, TRUTH], label)
            if not left or lately.sum() < quality.seen[label] / rows * len(lately) / 4:
                lost.append(label)
    return lost
