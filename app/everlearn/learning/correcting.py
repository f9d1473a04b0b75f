"""A person's corrections: kept in the memory, trained on, and served in the networks' place."""

from dataclasses import replace

import numpy as np

from everlearn.learning.batch import Array, Batch, Held
from everlearn.learning.learner import CHUNK, Learner
from everlearn.learning.memory.admission import Arrivals
from everlearn.learning.memory.corrections import (
    FURTHEST,
    Corrections,
    release,
    release_oldest,
)
from everlearn.learning.memory.index import reading_keys
from everlearn.learning.memory.marks import NO_FOLD, new_marks
from everlearn.learning.memory.neighbours import spread
from everlearn.learning.memory.table import NO_SLOTS, Table
from everlearn.learning.rehearsal import SMALL_MEMORY
from everlearn.learning.steps import Steps


def correct(learner: Learner, batch: Batch, slots: Array | None = None) -> Steps[None]:
    """Each row relabels the exemplars that it names, or else is added. A later row overrules an
    earlier one. `slots` names exemplars where the rows themselves could not."""
    learner.table.widen(batch.features, batch.targets)
    learner.make_room(batch.targets)
    if learner.predictor() is None:
        learner.start(batch)
    for rows in np.array_split(np.arange(len(batch)), -(-len(batch) // CHUNK)):
        yield from _correct_some(learner, batch.pick(rows), None if slots is None else slots[rows])
    table = learner.table
    release_oldest(table)
    is_new = table.marks["corrected"][table.corrected] >= batch.positions[0]
    yield from limit_reach(learner, table.corrected[is_new])


def limit_reach(learner: Learner, slots: Array) -> Steps[None]:
    """Have new corrections stop short of the remembered rows that have other answers."""
    table, inputs = learner.table, learner.ensemble.inputs
    if len(slots):
        corrections = Corrections(table, slots, inputs)
        remembered = spread(table, np.flatnonzero(table.active))
        for some in np.array_split(remembered, 1 + len(slots) // 16):
            corrections.make_way_for(table.features(some), table.targets[some], inputs, table)
            yield


def _correct_some(learner: Learner, batch: Batch, slots: Array | None) -> Steps[None]:
    table, keys = learner.table, reading_keys(batch.features)
    if earlier := learner.corrections:
        earlier.make_way_for(batch.features, batch.targets, learner.ensemble.inputs, table)
    ones = [batch.pick(np.array([row])) for row in range(len(batch))]
    if slots is None:
        _make_way(learner, ones, keys)
    withdrawn, placed = [batch.targets[:0]], []
    for row, one in enumerate(ones):
        named = _named(table, one, keys[row]) if slots is None else slots[[row]]
        withdrawn.append(table.targets[named[table.active[named]]])
        position = int(one.positions[0])
        is_held = len(named) and table.readings[named[0]] == keys[row]
        standing = table.corrected[table.readings[table.corrected] == keys[row]]
        if np.isin(standing, named).any() and (table.targets[named] == one.targets).all():
            release(table, standing)  # a retry ends nothing, and keeps the label saved for undoing
            held = named
        else:
            release(table, standing, position)
            held = _relabel(learner, named, one.targets) if is_held else _add(learner, named, one)
        _mark(table, held, position, position if slots is None else 0)
        placed += held.tolist()
    held = np.unique(placed)
    held = held[table.active[held]]
    new = table.held(held)
    assert new is not None
    sample = replace(table.sample(held), shares=np.ones(len(held), np.float32))
    each, taken_back = np.arange(len(held)), np.concatenate(withdrawn)
    arrivals = Arrivals(each < 0, held, each, sample.weights, held, sample, NO_SLOTS, taken_back)
    learner.forget_newest()
    has_few_shot = learner.take_in(new.batch, arrivals)
    # Training is left to rehearsal, where held-out rows check that it harms no other answer.
    learner.rehearsal.note(learner.tuning.correction_worth * len(held))
    if learner.memory.seen <= SMALL_MEMORY or learner.predictor() is None:
        yield from learner.train(arrivals, len(held))
    if has_few_shot:
        yield from learner.train_few_shot()


def _make_way(learner: Learner, ones: list[Batch], keys: Array) -> None:
    """Evict for all the new inputs at once, since each eviction takes a pass over the memory."""
    named = [_named(learner.table, one, key) for one, key in zip(ones, keys, strict=True)]
    new = {
        (one.ids or [None])[0] or key
        for one, key, at in zip(ones, keys, named, strict=True)
        if not len(at)
    }
    learner.memory.make_way(len(new), np.concatenate(named))


def _named(table: Table, one: Batch, key: np.uint64) -> Array:
    """The slot with the row's id or, if it has no id, the slots with the same input."""
    if one.ids and one.ids[0]:
        slot = table.locate(one.ids[0], None)
        return NO_SLOTS if slot is None else np.array([slot])
    return np.flatnonzero(table.live & (table.readings == key))


def _relabel(learner: Learner, slots: Array, target: Array) -> Array:
    """The old targets are saved for undoing. An output that `target` leaves out stays as it is."""
    table, old = learner.table, learner.table.targets[slots]
    table.earlier[slots], table.marks["earlier_position"][slots] = old, table.positions[slots]
    targets = np.where(np.isnan(target), old, target)
    return np.unique(learner.memory.relabel(slots, targets, learner.ensemble.head.rarest(targets)))


def _add(learner: Learner, replaced: Array, one: Batch) -> Array:
    """Store a new input, in the `replaced` slot if its id had another input before."""
    memory, marks = learner.memory, new_marks(1)
    slots = replaced if len(replaced) else memory.make_way(1, NO_SLOTS)
    marks["rarest"] = learner.ensemble.head.rarest(one.targets)
    marks["importance"] = memory.importance.mean
    learner.table.put_held(Held(slots, one, marks))
    memory.seen += not len(replaced)
    return slots


def _mark(table: Table, slots: Array, position: int, decided: int) -> None:
    """Make the newest of these rows the correction. Every member trains on all of them."""
    marks, newest = table.marks, slots[table.positions[slots].argmax()]
    with table.changing(slots):
        marks["dormant"][slots], marks["fold"][slots] = False, NO_FOLD
        marks["weight"][slots] = np.maximum(marks["weight"][slots], 1)
        marks["decided"][slots] = decided
        marks["corrected"][newest], marks["reach"][newest] = position, FURTHEST
