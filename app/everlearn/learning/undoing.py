"""Takes back what a run of positions taught, and keeps everything else."""

from typing import NamedTuple

import numpy as np

from everlearn.learning import revising
from everlearn.learning.batch import Array
from everlearn.learning.correcting import limit_reach
from everlearn.learning.learner import Learner
from everlearn.learning.memory.corrections import FURTHEST, release
from everlearn.learning.mending import rebuild
from everlearn.learning.steps import Steps

# If a larger share of past rows has been evicted, retraining from the memory would forget them.
LITTLE_LOST = 0.1


class UndoCounts(NamedTuple):
    removed: int
    relabelled: int
    """Older rows that got back the label which an undone row had replaced."""
    woken: int
    rebuilt: bool


def undo(learner: Learner, first: int, last: int) -> Steps[UndoCounts]:
    table, marks = learner.table, learner.table.marks

    def among(positions: Array) -> Array:
        return (first <= positions) & (positions <= last)

    came = table.live & among(table.positions)
    came[table.corrected] &= among(marks["decided"][table.corrected])  # later corrections stay
    came &= ~_take_back_repeats(learner, first, last, came)
    is_theirs = came | (table.active & among(marks["decided"]) & ~among(table.positions))
    has_earlier = (marks["earlier_position"] > 0) & ~among(marks["earlier_position"])
    going, relabelled = np.flatnonzero(came & ~has_earlier), np.flatnonzero(is_theirs & has_earlier)
    retired = np.flatnonzero(marks["dormant"] & among(marks["decided"]) & ~came)
    overruled = among(marks["overruled"]) & (is_theirs | (marks["corrected"] == 0))
    overruled[going] = False

    if len(retired):
        revising.wake(learner, retired)
    release(table, np.flatnonzero(is_theirs))
    with table.changing(standing := np.flatnonzero(overruled)):
        marks["corrected"][standing], marks["reach"][standing] = first, FURTHEST
        marks["decided"][standing] = marks["overruled"][standing] = 0
    if len(leaving := np.concatenate([going, relabelled])):
        revising.retire(learner, leaving[table.active[leaving]], 0)
        learner.memory.discard(going)
    if len(relabelled):
        _give_labels_back(learner, relabelled)
    with table.changing(replacing := np.flatnonzero(among(marks["earlier_position"]))):
        marks["earlier_position"][replacing] = 0
    yield from limit_reach(learner, table.corrected[marks["corrected"][table.corrected] == first])
    learner.forget_newest()
    learner.drift.clear()
    learner.retirement.suspicion[:] = 0

    is_whole = learner.rehearsal.lost <= LITTLE_LOST
    if is_whole and learner.size:
        yield from rebuild(learner)
    elif table.class_sizes.any():
        learner.ensemble = yield from learner.rehearsal.replacement(learner.ensemble, afresh=False)
    return UndoCounts(len(going), len(relabelled), len(retired), is_whole)


def _take_back_repeats(learner: Learner, first: int, last: int, came: Array) -> Array:
    """Uncount the range's repeats. Returns its rows that were sent again later, and so stay."""
    table, marks, repeats = learner.table, learner.table.marks, learner.memory.repeats
    then, since = (
        repeats.between(*ends, table.positions) * table.live
        for ends in ((first, last), (last + 1, 2**62))
    )
    then = np.where(came & (since > 0), marks["count"] - since, then * ~came)
    with table.changing(slots := np.flatnonzero(then > 0)):
        marks["count"][slots] = np.maximum(marks["count"][slots] - then[slots], 1)
        marks["repeats"][slots] = np.maximum(marks["repeats"][slots] - then[slots], 0)
    repeats.forget(first, last)
    return came & (since > 0)


def _give_labels_back(learner: Learner, slots: Array) -> None:
    table, marks, targets = learner.table, learner.table.marks, learner.table.earlier[slots]
    with table.changing(slots):
        table.positions[slots], marks["earlier_position"][slots] = (
            marks["earlier_position"][slots],
            0,
        )
    slots = np.unique(learner.memory.relabel(slots, targets, learner.ensemble.head.rarest(targets)))
    revising.wake(learner, slots[marks["dormant"][slots]])
