"""Takes back what a run of positions taught, and keeps everything else."""

from typing import NamedTuple

import numpy as np

from everlearn.learning import revising
from everlearn.learning.batch import Array
from everlearn.learning.learner import Learner
from everlearn.learning.memory.corrections import release
from everlearn.learning.mending import rebuild
from everlearn.learning.steps import Steps

LITTLE_LOST = 0.1  # of all past rows; beyond that, the weights know much that the memory does not


class Undone(NamedTuple):
    removed: int
    relabelled: int
    """Rows that got back the label which one of those had replaced."""
    woken: int
    rebuilt: bool


def undo(learner: Learner, first: int, last: int) -> Steps[Undone]:
    table, marks = learner.table, learner.table.marks

    def among(positions: Array) -> Array:
        return (first <= positions) & (positions <= last)

    is_repeated_since = ~marks["dormant"] & (marks["count"] > 1) & (marks["decided"] > last)
    is_theirs = table.live & among(table.positions) & ~is_repeated_since
    is_theirs[table.corrected] = among(marks["decided"][table.corrected])
    has_earlier = (marks["earlier_position"] > 0) & ~among(marks["earlier_position"])
    going, relabelled = (np.flatnonzero(is_theirs & each) for each in (~has_earlier, has_earlier))
    retired = np.flatnonzero(marks["dormant"] & among(marks["decided"]) & ~is_theirs)

    if len(retired):
        revising.wake(learner, retired)
    if len(theirs := np.flatnonzero(is_theirs)):
        release(table, theirs)
        revising.retire(learner, theirs[table.active[theirs]], 0)
        table.remove(going)
        learner.memory.seen -= len(going)
    if len(relabelled):
        _give_labels_back(learner, relabelled)
    with table.changing(replacing := np.flatnonzero(among(marks["earlier_position"]))):
        marks["earlier_position"][replacing] = 0
    learner.forget_newest()
    learner.drift.clear()
    learner.retirement.suspicion[:] = 0

    is_whole = learner.rehearsal.lost <= LITTLE_LOST
    if is_whole and learner.size:
        yield from rebuild(learner)
    elif table.class_sizes.any():
        learner.ensemble = yield from learner.rehearsal.replacement(learner.ensemble, afresh=False)
    return Undone(len(going), len(relabelled), len(retired), is_whole)


def _give_labels_back(learner: Learner, slots: Array) -> None:
    table, marks, targets = learner.table, learner.table.marks, learner.table.earlier[slots]
    with table.changing(slots):
        table.positions[slots], marks["earlier_position"][slots] = (
            marks["earlier_position"][slots],
            0,
        )
    slots = np.unique(learner.memory.relabel(slots, targets, learner.ensemble.head.rarest(targets)))
    revising.wake(learner, slots[marks["dormant"][slots]])
