"""What each journal entry does to a model's state. No clock and no database enter here."""

from typing import Any

import numpy as np

from everlearn.answers import UploadKind
from everlearn.learning import correcting, mending, undoing
from everlearn.learning.batch import Array, Batch, Forecast
from everlearn.learning.evidence.quality import TAUGHT, UPLOADED
from everlearn.learning.evidence.scores import IS_FIRST_LABEL, score
from everlearn.learning.evidence.sets import score_sets
from everlearn.learning.learner import CHUNK, Answered, Learner
from everlearn.learning.steps import Steps
from everlearn.service.model.entries import (
    TALLIED,
    Address,
    Assumed,
    Command,
    Correct,
    CorrectRows,
    Erase,
    Merge,
    PinSnapshot,
    Rebuild,
    Reconfigure,
    Retire,
    Teach,
    Undo,
    all_tallies,
)
from everlearn.service.model.exemplars import rows_from
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import Progress, State
from everlearn.service.model.tally import Tally, restoring
from everlearn.service.worker import pinning, watching

Outcome = dict[str, Any]

HISTORY_ROWS, HISTORY_SECONDS = 100, 1.0
NEWCOMER_ROWS = 50  # a class with fewer rows is new, so missing it is no sign of bad labels
DISORDER_ROWS = 200  # after each late label that overtakes another, rows count as out of order


def teach(state: State, entry: Teach, time: float) -> Steps[None]:
    progress, quality = state.progress, state.quality
    positions = np.arange(progress.learned + 1, progress.learned + len(entry.targets) + 1)
    is_new_class = state.spec.task == "classification" and (
        entry.targets.max() >= len(quality.seen) or not quality.seen[entry.targets].all()
    )
    # Record how good the old classes are before a new one can make them be forgotten.
    # An audit costs more with many classes, so it is then done less often.
    if is_new_class and progress.learned - progress.audited >= HISTORY_ROWS + 2 * len(quality.seen):
        watching.audit(state, progress.learned)
    inputs = entry.inputs()
    features = inputs.features(state.schema.fields)
    batch = Batch(features, entry.targets, positions, entry.ids, entry.raw, entry.weights)
    in_order = _is_in_order(progress, entry)
    steady = _steady_answers(state, entry, batch)
    answered = yield from state.learner.learning(batch, in_order=in_order)
    answered = yield from pinning.judge(state, inputs, entry.targets, answered)
    pinning.follow(state, int(positions[-1]))

    progress.rehearsal_failed = False
    is_familiar = _are_familiar(state, entry.targets)
    rows, agreed = _score(state, entry, answered, positions)
    if steady is not None and len(rows):
        agreed = quality.agreement(steady[rows])
    # Labels sent only for one outcome, such as chargebacks, say nothing of agreement.
    is_picked = not in_order and bool((entry.targets == entry.targets[0]).all())
    judged = None if is_picked else np.array([positions[rows], agreed])[:, is_familiar[rows]]
    kind: UploadKind = "labels" if entry.served else "exemplars"
    kind = "assumed" if isinstance(entry, Assumed) else kind
    watching.note_upload(state, kind, entry, len(positions), time, judged)

    position = int(positions[-1])
    last_position, last_time = quality.history[-1, :2] if len(quality.history) else (0, 0)
    if (
        position - last_position >= min(HISTORY_ROWS, last_position)
        or abs(time - last_time) >= HISTORY_SECONDS
    ):
        quality.mark_history(position, time)
    watching.audit_if_due(state, position)


def correct(state: State, entry: CorrectRows, time: float) -> Steps[None]:
    """A row whose exemplar has been erased or evicted since it was sent is left out."""
    table, stored = state.learner.table, list(entry.inputs)
    watching.note_upload(state, "corrections", entry, len(stored), time)
    for row, id in enumerate(entry.ids):
        if stored[row] is None and id and (slot := find(state, id)) is not None:
            stored[row] = rows_from(table.held(np.array([slot])))[0].x
    rows, kept = np.flatnonzero(list(map(bool, stored))), [x for x in stored if x]
    if not kept or not table.capacity:
        return
    are_records, ids = state.schema.takes_records, [entry.ids[row] for row in rows]
    features = RawInputs.from_stored(kept, are_records).features(state.schema.fields)
    positions, raw = state.progress.learned + 1 + rows, kept if are_records else None
    batch = Batch(features, entry.targets[rows], positions, ids if any(ids) else None, raw)
    yield from correcting.correct(state.learner, batch)
    state.progress.count(TALLIED[Correct.kind()], len(rows))


def rehearse(state: State) -> Steps[None]:
    if state.learner.owes_rehearsal:
        yield from state.learner.rehearsing()
        if not state.learner.owes_rehearsal:
            watching.audit(state, state.progress.learned)


def erase(state: State, command: Erase) -> dict[Address, bool]:
    """Whether the memory held each address."""
    slots = {address: find(state, address) for address in command.addresses}
    held = [slot for slot in slots.values() if slot is not None]
    mending.erase(state.learner, np.array(held, np.int64))
    state.quality = state.quality.without_amounts()
    state.progress.erased_since_rebuild = True  # even an evicted row has shaped the weights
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
            watching.audit(state, state.progress.learned)
        case Retire(number):
            mending.retire_class(learner, number)
            state.quality.move_class(number, None)
            watching.audit(state, state.progress.learned)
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
    after = before.without(first, last)
    outcome = {"undone": after.undone_beyond(before), "undo": progress.entry}
    if not outcome["undone"]:  # a retry must not cost another retraining
        return undoing.UndoCounts(0, 0, 0, rebuilt=False)._asdict() | outcome
    undone = yield from undoing.undo(state.learner, first, last)
    if undone.rebuilt and not state.learner.size:
        state.learner = Learner(state.spec.settings())
    progress.undone = after.undone
    pinning.replace_champion(state)
    progress.served_since = progress.learned
    state.quality.undo(first, last)
    watching.note_undo(state, first, last)
    watching.audit(state, progress.learned)
    return undone._asdict() | outcome


def restore(now: State, then: State, position: int) -> Outcome:
    """Make the snapshot `then` the successor of `now`. Positions, spec and history carry on."""
    after, outcome = restoring(
        all_tallies(Tally(position, now.progress.undone), now.progress.tallies),
        all_tallies(then.progress.rows, then.progress.tallies),
    )
    then.progress.tallies = {name: after[name] for name in TALLIED.values()}
    then.progress.undone, then.progress.set_aside = after["rows"].undone, now.progress.set_aside
    pinning.carry_over(now, then)
    mending.reconfigure(then.learner, now.spec.settings())
    if len(now.quality.history):
        then.quality.history = now.quality.history
    then.watch.uploads, then.watch.alerts = now.watch.uploads, now.watch.alerts
    then.watch.reviewed, then.watch.set_aside_at = position, now.watch.set_aside_at
    return dict(outcome)


def find(state: State, address: Address) -> int | None:
    if isinstance(address, str):
        return state.learner.table.locate(address, None)
    return state.learner.table.locate(None, address)


def _score(state: State, entry: Teach, answered: Answered, positions: Array) -> tuple[Array, Array]:
    """Only rows that the weights had not been trained on are `answered`, and so scored.

    Returns the rows that got their first label, and how well their answers agreed with it.
    """
    quality, weights = state.quality, _capped(state, entry.weights, len(positions))
    quality.count(entry.targets)
    if (old := entry.withdrawn) and len(old.keys):
        quality.withdraw(old.scored, old.keys, _capped(state, old.weights, len(old.keys)))
    if served := entry.served:
        first = np.flatnonzero(served.scored[:, 0, IS_FIRST_LABEL])
        if answered:  # a correction repeats its row too, but takes the first label's place
            quality.note_first_labels(served.keys[first], np.isin(first, answered[0]))
        quality.add(served.scored, served.keys, positions, weights, served.chances)
        return first, quality.agreement(served.scored[first])
    if not (answered and len(answered[0])):
        return positions[:0], weights[:0]
    (rows, said), kind = answered, UPLOADED if len(entry.targets) > CHUNK else TAUGHT
    scored = _scored(state, said, entry.targets[rows])
    chances = said.values if state.spec.task == "classification" else None
    quality.add(scored, kind, positions[rows], weights[rows], chances)
    return rows, quality.agreement(scored)


def _scored(state: State, said: Forecast, targets: Array) -> Array:
    if state.quality.has_sets:
        return score_sets(state.learner.ensemble.head.decided(said), targets)
    return score(said, targets)


def _steady_answers(state: State, entry: Teach, batch: Batch) -> Array | None:
    """While rows contradict the model, their scores under its slow, averaged weights.

    The served answers adapt to wrong labels within a few rows, and would hide the rest of them.
    """
    agreement, learner = state.watch.agreements.get("exemplars"), state.learner
    if entry.served or not (agreement and agreement.dispute and learner.predictor()):
        return None
    return _scored(state, learner.ensemble.predictor().predict(batch.features), batch.targets)


def _capped(state: State, weights: Array | None, rows: int) -> Array:
    """A weight counts for no more in the figures than in learning."""
    importance = state.learner.memory.importance
    if weights is None:
        return np.ones(rows)
    return importance.unit * importance.capped(weights.astype(float))


def _are_familiar(state: State, targets: Array) -> Array:
    if state.spec.task != "classification":
        return np.ones(len(targets), bool)
    seen = state.quality.seen
    rows = np.append(seen, 0)[np.minimum(targets, len(seen))]
    if (is_common := rows >= NEWCOMER_ROWS).all():
        return is_common
    return is_common | ((rows > 0) & ~state.learner.ensemble.head.is_newcomer(targets))


def _is_in_order(progress: Progress, entry: Teach) -> bool:
    """Whether the rows come in the order they happened, so that the newest show the present.

    Late labels may not: chargebacks, say, come sorted by their answer. It updates `progress`.
    """
    if entry.served is None:
        return True
    if isinstance(entry, Assumed):  # old rows with one answer, which overtake nothing
        return False
    keys = np.append(progress.last_labelled, entry.served.keys)
    overtaken = int((keys[1:] <= np.maximum.accumulate(keys)[:-1]).sum())
    until = max(progress.disordered_until, progress.learned) + DISORDER_ROWS * overtaken
    progress.disordered_until = min(until, progress.learned + 100 * DISORDER_ROWS)
    progress.last_labelled = int(keys.max())
    is_selection = len(keys) > 8 and (np.diff(keys) > 1).any()
    is_one_answer = is_selection and (entry.targets == entry.targets[0]).all()
    return progress.learned >= progress.disordered_until and not is_one_answer
