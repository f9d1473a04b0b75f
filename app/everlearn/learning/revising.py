"""What a learner does when new rows contradict what it remembers."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from everlearn.learning.batch import Array, Batch
from everlearn.learning.checkpoint import grown
from everlearn.learning.memory.bad_batches import bad_batch
from everlearn.learning.memory.comparison import Describe
from everlearn.learning.memory.corrections import release
from everlearn.learning.memory.distances import points, usual_square
from everlearn.learning.memory.index import reading_keys
from everlearn.learning.memory.marks import NO_FOLD
from everlearn.learning.memory.recurring import MOST_DISPUTES, RUNS
from everlearn.learning.memory.table import NO_SLOTS

if TYPE_CHECKING:
    from everlearn.learning.learner import FirstAnswers, Learner


def retire(
    learner: "Learner", slots: Array, decided: Array | int, output: int | None = None
) -> None:
    """Stop replaying rows that the row at position `decided` has shown to be no longer true.

    If the `output` that changed is given, later rows are checked to see if it has changed back.
    """
    table, marks = learner.table, learner.table.marks
    with table.changing(slots):
        marks["dormant"][slots], marks["decided"][slots] = True, decided
        marks["may_wake"][slots], marks["changed_output"][slots] = output is not None, output or 0
    for ensemble in learner.ensembles:
        ensemble.head.withdraw(table.targets[slots], table.class_sizes)
    learner.rehearsal.note(len(slots))


def wake(learner: "Learner", slots: Array) -> None:
    """Replay retired rows again."""
    table = learner.table
    masses = table.marks["weight"][slots] * table.marks["importance"][slots]
    for ensemble in learner.ensembles:
        ensemble.head.reinstate(table.targets[slots], masses, table.class_sizes)
    with table.changing(slots):
        table.marks["dormant"][slots], table.marks["decided"][slots] = False, 0
    learner.rehearsal.note(len(slots))


def revise(learner: "Learner", rows: int, *, quiet: bool) -> None:
    """After `rows` more rows: if it is time, look for stale rows, and recheck retired ones."""
    retirement, table, head = learner.retirement, learner.table, learner.ensemble.head
    if (suspect := retirement.due(rows, quiet=quiet)) is not None:
        own = head.involves(table.targets, suspect)
        stale, decided = retirement.find_stale(suspect, own, _describer(learner, suspect))
        if len(stale):
            retire(learner, stale, decided, suspect)
    if (slot := retirement.due_for_recheck()) is not None:
        # A class's number can change in a merge, so a row's own label is surer than its mark.
        changed = table.targets if table.targets.ndim == 1 else table.marks["changed_output"]
        suspect = min(int(changed[slot]), head.outputs - 1)
        if not (own := head.involves(table.targets, suspect))[slot]:
            return
        # One member judges all rows here. The newest are mostly in one fold, so a difference
        # between members would look like a difference between old rows and new.
        describe = _describer(learner, suspect, by_one_member=True)
        if len(true := retirement.recheck(slot, suspect, own, describe)):
            wake(learner, true)


def retire_bad_batch(learner: "Learner") -> None:
    """Retire any run of wrong labels that has ended, before rehearsal can learn it by heart, and
    wake the rows that it retired."""
    if learner.settings.task != "classification":
        return
    table, marks, predictor = learner.table, learner.table.marks, learner.ensemble.predictor()
    slots = np.flatnonzero(table.active & (marks["fold"] != NO_FOLD))
    slots = slots[np.argsort(-table.positions[slots])[: learner.tuning.bad_batch_rows][::-1]]
    if not len(slots):
        return
    chances = predictor.head.expected(predictor.held_out(table.sample(slots)).through)
    if len(bad := slots[bad_batch(chances, table.labels[slots])]):
        first, last = table.positions[bad[[0, -1]]]
        is_victim = marks["dormant"] & (first <= marks["decided"]) & (marks["decided"] <= last)
        retire(learner, bad, table.positions[bad])
        learner.retirement.in_bad_batches += len(bad)
        wake(learner, np.flatnonzero(is_victim & (table.positions < first)))


def _describer(learner: "Learner", suspect: int, *, by_one_member: bool = False) -> Describe:
    head, predictor = learner.ensemble.head, learner.ensemble.predictor()

    def describe(slots: Array) -> tuple[Array, Array, Array]:
        sample = learner.table.sample(slots)
        sample = replace(sample, folds=0 * sample.folds) if by_one_member else sample
        expected = head.expected(predictor.held_out(sample).through)
        said = head.observed(sample.targets, expected, suspect)
        return points(sample.features, predictor.inputs), said, expected[:, suspect]

    return describe


def overrule_corrections(learner: "Learner", new: Batch) -> Array:
    """End the corrections that new rows contradict. Returns which rows those are."""
    if (corrections := learner.corrections) is None:
        return NO_SLOTS
    corrections.make_way_for(new.features, new.targets, learner.ensemble.inputs, learner.table)
    rows, slots = corrections.contradicted(new.features, new.targets)
    if len(slots):
        ending = dict(
            zip(reading_keys(new.features)[rows].tolist(), new.positions[rows], strict=True)
        )
        positions = np.array([ending[key] for key in learner.table.readings[slots].tolist()])
        release(learner.table, slots, positions)
        retire(learner, slots, positions)
    return rows


def follow_recurring(learner: "Learner", new: Batch, first: "FirstAnswers") -> Array:
    """If a recurring input has a new answer, retire its old rows. Returns its newest slots."""
    table, recurring = learner.table, learner.recurring
    head, inputs = learner.ensemble.head, learner.ensemble.inputs
    rows, _, wrong = head.mistakes(first.own, new.targets)
    wrong = np.unique(rows[wrong])[-MOST_DISPUTES:]
    if not (len(wrong) or recurring.runs.any()):
        return NO_SLOTS

    def describe(slots: Array) -> tuple[Array, Array]:
        return points(table.features(slots), inputs), head.encoded(table.targets[slots])

    places, targets = points(new.features, inputs), head.encoded(new.targets)
    said, unit = grown(first.expected, head.outputs, axis=1), usual_square(new.features, inputs)
    found = [NO_SLOTS]
    for dispute in recurring.observe(places, targets, said, wrong, new.positions, unit):
        stale, fresh = recurring.examine(dispute, table, describe, unit, learner.rng)
        if len(stale):
            label = int(table.labels[stale[0]])
            moved = int(np.ptp(recurring.answers[dispute], axis=0).argmax())
            output = label if table.targets.ndim == 1 else moved
            # A recheck samples the whole class, so it can only judge a large part of one.
            is_large = len(stale) > table.class_sizes[label] / 4
            retire(learner, stale, int(recurring.onsets[dispute]), output if is_large else None)
            learner.retirement.retired[output] += len(stale)
            if len(true_again := fresh[~table.active[fresh]]):
                wake(learner, true_again)
            found.append(fresh[np.argsort(table.positions[fresh])[-RUNS[-1] :]])
    return np.concatenate(found)
