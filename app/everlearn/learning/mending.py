"""An owner's changes: relabel or erase a row, merge or retire a class, or retrain."""

from dataclasses import replace

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.config import Settings
from everlearn.learning.correcting import correct
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.learner import CHUNK, SCALE_ROWS, Learner
from everlearn.learning.steps import Steps


def relabel(learner: Learner, slot: int, target: Array, position: int) -> Steps[None]:
    """Correct one remembered row, before the stream's `position`."""
    table, slots = learner.table, np.array([slot])
    targets = np.asarray(target, table.targets.dtype).reshape(1, *table.targets.shape[1:])
    held = table.held(slots)
    assert held is not None
    batch = replace(held.batch, targets=targets, positions=np.array([position]))
    yield from correct(learner, batch, slots)


def erase(learner: Learner, slots: Array) -> None:
    """`slots` may be empty: an evicted row can still be among the newest rows that are kept."""
    learner.forget_newest()
    learner.memory.discard(slots)


def merge(learner: Learner, source: int, into: int) -> Steps[None]:
    head = learner.ensemble.head
    if source < head.outputs:
        learner.make_room(head.targets_of(into))
        moved = _replace_class(learner, source, into)
        for ensemble in learner.ensembles:
            ensemble.head.merge(source, into)
        retire_class(learner, source)
        learner.rehearsal.note(learner.size)
        # The networks would otherwise still answer the moved rows with the class that is gone.
        some, steps = learner.rng.permutation(moved)[:CHUNK], learner.tuning.priority_steps
        yield from learner.rehearsal.train_until_right(learner.ensemble, some, steps, share=0.9)


def retire_class(learner: Learner, number: int) -> None:
    """Leave nothing of a class, since a new one may be given its number."""
    if number < learner.ensemble.head.outputs:
        _replace_class(learner, number, None)
        learner.retirement.forget(number)
        learner.forget_newest()
        learner.memory.dealer.dealt[number] = 0
        for ensemble in learner.ensembles:
            ensemble.head.forget(number)
            ensemble.layers[-1][..., number] = ensemble.average[-1][..., number] = 0


def _replace_class(learner: Learner, old: int, new: int | None) -> Array:
    """Change or drop a class, also in the targets kept for undoing. Returns the changed slots."""
    table, head = learner.table, learner.ensemble.head
    slots = np.flatnonzero(
        (table.marks["earlier_position"] > 0) & head.involves(table.earlier, old)
    )
    with table.changing(slots):
        if (earlier := head.replaced(table.earlier[slots], old, new)) is None:
            table.marks["earlier_position"][slots] = 0
        else:
            table.earlier[slots] = earlier
    slots = np.flatnonzero(table.live & head.involves(table.targets, old))
    if (targets := head.replaced(table.targets[slots], old, new)) is None:
        learner.memory.discard(slots)
        return slots[:0]
    return learner.memory.relabel(slots, targets, head.rarest(targets))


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
    fresh.head.observe(table.targets[slots], np.zeros(len(slots)), table.positions[slots])
    for number, some in enumerate(np.array_split(slots, len(slots) // (4 * SCALE_ROWS) + 1)):
        if not number or fresh.inputs.untaken(table.features(some)).any():
            fresh.follow(table.features(some), table.targets[some], learner.rng)
        yield
    learner.memory.deal_afresh()
    learner.ensemble = yield from rehearsal.replacement(fresh, afresh=True)
    learner.drift.clear()
    learner.forget_newest()
