"""What an owner is told of a learner's memory, its units and what it has forgotten."""

from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.held_out import held_out
from everlearn.learning.heads import Classification
from everlearn.learning.learner import Learner
from everlearn.learning.network.layers import idle_units


def recalls(learner: Learner) -> tuple[Array, Array]:
    """Each class's accuracy on its held-out rows (NaN if it cannot be told), and their number."""
    head = learner.ensemble.head
    if not isinstance(head, Classification) or not learner.table.held_out:
        return np.full(head.outputs, np.nan), np.zeros(head.outputs, np.int64)
    held = held_out(learner.ensemble, learner.replay, learner.drift.level, effort=0.25)
    labels, weights = held.sample.targets, held.sample.weights * held.sample.shares
    right, total = (
        np.bincount(labels, w, head.outputs) for w in (weights * head.recall(held), weights)
    )
    # A class's only row is judged by a member that has never met the class.
    return np.where((total > 0) & (head.counts > 1), right / (total + 1e-30), np.nan), np.bincount(
        labels, minlength=head.outputs
    )


def contents(learner: Learner) -> dict[str, Any]:
    table, ensemble, slots = learner.table, learner.ensemble, learner.table.slots()
    units = []
    if len(slots):
        given = ensemble.predictor().run(table.features(slots[:: len(slots) // 512 + 1])).given
        units = idle_units(ensemble.average, learner.settings.activation, given)
    return {
        "held": np.bincount(table.labels[slots]),
        "retired": learner.retirement.retired,
        "dormant": int(table.marks["dormant"].sum()),
        "held_out": table.held_out,
        "units": units,
    }
