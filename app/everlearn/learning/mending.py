"""What an owner can do to a learner by hand."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.config import Settings
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.heads import Classification
from everlearn.learning.learner import SCALE_ROWS, Learner
from everlearn.learning.steps import Steps


def correct(learner: Learner, slot: int, target: Array) -> None:
    table = learner.table
    targets = np.asarray(target, table.targets.dtype).reshape(1, *table.targets.shape[1:])
    withdrawn = table.targets[[slot]]
    learner.make_room(targets)
    slots = learner.memory.relabel(np.array([slot]), targets)
    with table.changing(slots):
        table.marks["dormant"][slots] = False
    for ensemble in learner.ensembles:
        ensemble.head.observe(targets, np.ones(1))
        ensemble.head.withdraw(withdrawn, table.class_sizes)
    learner.recent.clear()
    learner.replay.note(slots)
    learner.rehearsal.stress(slots)


def erase(learner: Learner, slot: int | Array | None) -> None:
    """One slot or several. With none, the row has left the memory, but may be among the newest."""
    learner.recent.clear()
    if slot is not None:
        learner.table.remove(np.atleast_1d(slot))


def merge(learner: Learner, source: int, into: int) -> None:
    if source < learner.ensemble.head.outputs:
        learner.make_room(np.array([into], np.int32))
        slots = _members(learner, source)
        learner.memory.relabel(slots, np.full(len(slots), into, np.int32))
        for ensemble in learner.ensembles:
            assert isinstance(ensemble.head, Classification)
            ensemble.head.merge(source, into)
        retire(learner, source)
        learner.rehearsal.note(learner.size)


def retire(learner: Learner, number: int) -> None:
    """Leave nothing of a class, since a new one may be given its number."""
    if number < learner.ensemble.head.outputs:
        learner.table.remove(_members(learner, number))
        learner.retirement.forget(number)
        learner.recent.clear()
        learner.memory.dealt[number] = 0
        for ensemble in learner.ensembles:
            assert isinstance(ensemble.head, Classification)
            ensemble.head.forget(number)
            ensemble.layers[-1][..., number] = ensemble.average[-1][..., number] = 0


def reconfigure(learner: Learner, settings: Settings) -> None:
    learner.settings = settings
    learner.memory.resize(settings)
    if not settings.idle:
        learner.rehearsal.stop()


def rebuild(learner: Learner) -> Steps[None]:
    """Train new weights and scales from the memory alone. The old ones serve meanwhile."""
    table, rehearsal = learner.table, learner.rehearsal
    slots = learner.rng.permutation(table.slots())
    if not table.class_sizes.any():  # retired rows are better than none
        with table.changing(slots):
            table.marks["dormant"][slots] = False
    fresh = Ensemble(learner.settings)
    fresh.head = learner.ensemble.head.for_rebuild(learner.settings, table.class_sizes)
    fresh.make_room(table.targets[slots])
    fresh.head.observe(table.targets[slots], np.zeros(len(slots)))
    for number, some in enumerate(np.array_split(slots, len(slots) // (4 * SCALE_ROWS) + 1)):
        if not number or fresh.inputs.untaken(table.features(some)).any():
            fresh.follow(table.features(some), table.targets[some], learner.rng)
        yield
    learner.memory.deal_afresh()
    learner.ensemble = yield from rehearsal.from_scratch(fresh)
    learner.drift.clear()
    learner.recent.clear()


def _members(learner: Learner, number: int) -> Array:
    return np.flatnonzero(learner.table.live & (learner.table.labels == number))
