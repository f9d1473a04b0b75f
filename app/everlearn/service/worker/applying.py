"""What each journal entry does to a model's state. No clock and no database enter here."""

from typing import Any

import numpy as np

from everlearn.learning import correcting, mending, undoing
from everlearn.learning.batch import Batch
from everlearn.learning.evidence.quality import TAUGHT, UPLOADED, Quality
from everlearn.learning.evidence.report import audit
from everlearn.learning.evidence.scores import IS_FIRST_LABEL, score
from everlearn.learning.learner import CHUNK, Answered, Learner
from everlearn.learning.steps import Steps
from everlearn.service.model.entries import (
    TALLIED,
    Address,
    Command,
    Correct,
    Corrections,
    Erase,
    Merge,
    PinSnapshot,
    Rebuild,
    Reconfigure,
    Retire,
    Teach,
    Undo,
)
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.rows import rows_from
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import Progress, State
from everlearn.service.model.tally import Tally
from everlearn.service.worker import pinning

Outcome = dict[str, Any]

HISTORY_ROWS, HISTORY_SECONDS = 100, 1.0
AUDIT_ROWS = 2000
"""Both the new rows between audits, and about how many held-out rows one tests."""
DISORDER_ROWS = 200  # for which the order is distrusted, after each label that is out of it


def teach(state: State, entry: Teach, time: float) -> Steps[None]:
    progress, quality = state.progress, state.quality
    positions = np.arange(progress.learned + 1, progress.learned + len(entry.targets) + 1)
    is_new_class = state.spec.task == "classification" and (
        entry.targets.max() >= len(quality.seen) or not quality.seen[entry.targets].all()
    )
    # The old classes are often at their best just now. An audit costs more with many of them.
    if is_new_class and progress.learned - progress.audited >= HISTORY_ROWS + 2 * len(quality.seen):
        _audit(state, progress.learned)
    inputs = entry.inputs()
    features = inputs.features(state.schema.fields)
    batch = Batch(features, entry.targets, positions, entry.ids, entry.raw, entry.weights)
    answered = yield from state.learner.learning(batch, in_order=_is_in_order(progress, entry))
    answered = yield from pinning.judge(state, inputs, entry.targets, answered)
    pinning.follow(state, int(positions[-1]))

    progress.rehearsal_failed = False
    if not state.schema.has_sets:
        _score(quality, entry, answered)

    position = int(positions[-1])
    last_position, last_time = quality.history[-1, :2] if len(quality.history) else (0, 0)
    if (
        position - last_position >= min(HISTORY_ROWS, last_position)
        or abs(time - last_time) >= HISTORY_SECONDS
    ):
        quality.mark_history(position, time)
    if position - progress.audited >= AUDIT_ROWS:
        _audit(state, position)


def correct(state: State, entry: Corrections) -> Steps[None]:
    """A row whose exemplar has been erased or evicted since it was sent is left out."""
    table, stored = state.learner.table, list(entry.inputs)
    for row, id in enumerate(entry.ids):
        if stored[row] is None and id and (slot := find(state, id)) is not None:
            stored[row] = rows_from(table.held(np.array([slot])))[0].x
    rows, kept = np.flatnonzero(list(map(bool, stored))), [x for x in stored if x]
    if not kept or not table.capacity:
        return
    are_records, ids = state.schema.takes_records, [entry.ids[row] for row in rows]
    features = Inputs.from_stored(kept, are_records).features(state.schema.fields)
    positions, raw = state.progress.learned + 1 + rows, kept if are_records else None
    batch = Batch(features, entry.targets[rows], positions, ids if any(ids) else None, raw)
    yield from correcting.correct(state.learner, batch)
    state.progress.count(TALLIED[Correct.kind()], len(rows))


def rehearse(state: State) -> Steps[None]:
    if state.learner.owes_rehearsal:
        yield from state.learner.rehearsing()
        if not state.learner.owes_rehearsal:
            _audit(state, state.progress.learned)


def erase(state: State, command: Erase) -> dict[Address, bool]:
    """Whether the memory held each address."""
    slots = {address: find(state, address) for address in command.addresses}
    held = [slot for slot in slots.values() if slot is not None]
    mending.erase(state.learner, np.array(held, np.int64))
    state.quality = state.quality.without_amounts()
    state.progress.erased_since_rebuild = True  # an evicted row has left its mark too
    return {address: slot is not None for address, slot in slots.items()}


def mend(state: State, command: Command) -> Steps[Outcome]:
    learner, size = state.learner, state.learner.size
    match command:
        case Correct(address, target):
            if (slot := find(state, address)) is None:
                return {"applied": False}
            yield from mending.relabel(learner, slot, target[0], state.progress.learned + 1)
        case Merge(source, into):
            yield from mending.merge(learner, source, into)
            state.quality.move_class(source, into)
        case Retire(number):
            mending.retire(learner, number)
            state.quality.move_class(number, None)
        case Reconfigure(spec):
            before, state.spec = state.spec.serving, read_spec(spec)
            if state.spec.serving != before and not isinstance(command, PinSnapshot):
                pinning.start(state)
            mending.reconfigure(learner, state.spec.settings())
        case Rebuild():
            if not size:
                return {"applied": False}
            yield from mending.rebuild(learner)
            pinning.replace_champion(state)
            state.progress.erased_since_rebuild &= state.spec.pinned_snapshot is not None
        case Undo(first, last):
            return (yield from _undo(state, first, last))
    if name := TALLIED.get(command.kind()):
        state.progress.count(name)
    return {"applied": True, "held": learner.size, "dropped": size - learner.size}


def _undo(state: State, first: int, last: int) -> Steps[Outcome]:
    progress, before = state.progress, state.progress.rows
    undone = yield from undoing.undo(state.learner, first, last)
    if undone.rebuilt and not state.learner.size:
        state.learner = Learner(state.spec.settings())
    progress.undone = before.without(first, last).undone
    pinning.replace_champion(state)
    _audit(state, progress.learned)
    return undone._asdict() | {
        "undone": progress.rows.undone_beyond(before),
        "undo": progress.entry,
    }


def restore(now: State, then: State, position: int) -> Outcome:
    """Make the snapshot `then` the successor of `now`. Positions, spec and history carry on."""
    before = {"rows": Tally(position, now.progress.undone)}
    before |= {name: now.progress.tallies.get(name, Tally()) for name in TALLIED.values()}
    kept = then.progress.tallies | {"rows": then.progress.rows}
    after = {name: kept.get(name, Tally()).restored_at(before[name].total) for name in before}
    then.progress.tallies = {name: after[name] for name in TALLIED.values()}
    then.progress.undone, then.progress.set_aside = after["rows"].undone, now.progress.set_aside
    then.spec = now.spec
    mending.reconfigure(then.learner, now.spec.settings())
    then.serving = now.serving
    pinning.replace_champion(then)
    if len(now.quality.history):
        then.quality.history = now.quality.history
    return {
        "reversed": {name: after[name].undone_beyond(before[name]) for name in before},
        "reinstated": {name: before[name].undone_beyond(after[name]) for name in before},
    }


def find(state: State, address: Address) -> int | None:
    if isinstance(address, str):
        return state.learner.table.locate(address, None)
    return state.learner.table.locate(None, address)


def _score(quality: Quality, entry: Teach, answered: Answered) -> None:
    """Only rows that the weights had not been trained on are `answered`, and so scored."""
    quality.count(entry.targets)
    if entry.withdrawn and len(entry.withdrawn.keys):
        quality.withdraw(entry.withdrawn.scored, entry.withdrawn.keys)
    if served := entry.served:
        if answered:  # a correction repeats its row too, but takes the first label's place
            first = np.flatnonzero(served.scored[:, 0, IS_FIRST_LABEL])
            quality.note_first_labels(served.keys[first], np.isin(first, answered[0]))
        quality.add(served.scored, served.keys)
    elif answered and len(answered[0]):
        rows, forecast = answered
        kind = UPLOADED if len(entry.targets) > CHUNK else TAUGHT
        quality.add(score(forecast, entry.targets[rows]), kind)


def _is_in_order(progress: Progress, entry: Teach) -> bool:
    """Late labels that overtake one another, as chargebacks do, come sorted by their answers."""
    if entry.served is None:
        return True
    keys = np.append(progress.last_labelled, entry.served.keys)
    overtaken = int((keys[1:] <= np.maximum.accumulate(keys)[:-1]).sum())
    until = max(progress.disordered_until, progress.learned) + DISORDER_ROWS * overtaken
    progress.disordered_until = min(until, progress.learned + 100 * DISORDER_ROWS)
    progress.last_labelled = int(keys.max())
    is_selection = len(keys) > 8 and (np.diff(keys) > 1).any()
    is_one_answer = is_selection and (entry.targets == entry.targets[0]).all()
    return progress.learned >= progress.disordered_until and not is_one_answer


def _audit(state: State, position: int) -> None:
    state.progress.audited = position
    if state.spec.task == "classification":
        _, recalls, rows = audit(state.learner, AUDIT_ROWS)
        state.quality.note_audit(recalls, rows)
