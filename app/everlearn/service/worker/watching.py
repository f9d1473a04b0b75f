"""Keeps a model's `Watch` up to date as entries are applied."""

import numpy as np

from everlearn.answers import UploadKind
from everlearn.learning.batch import Array
from everlearn.service.model import uploads
from everlearn.service.model.entries import CorrectRows, Teach
from everlearn.service.model.exemplars import columns_of, rows_from
from everlearn.service.model.profile import as_records, profile_of, sample_of
from everlearn.service.model.state import State
from everlearn.service.model.uploads import FEW, UploadStats
from everlearn.service.model.watch import Agreement, Slip, standing
from everlearn.service.worker import alerts, forgetting

AUDIT_ROWS = 2000
"""Both the new rows between audits, and about how many held-out rows one tests."""
TROUBLED_AUDIT_ROWS = 200  # between audits while a class has slipped, or rows are being retired
PROFILE_ROWS = 400, 4000  # the fewest that a profile is made from, and the most between two
MOST_SORTED = 65_536  # of a larger memory, a profile is made from an even sample
BLOCK = 128  # rows of a large upload that are judged together
SLIP, GOOD = 0.3, 0.6  # a class has slipped if its recall was GOOD, and has fallen by SLIP


def note_upload(
    state: State,
    kind: UploadKind,
    entry: Teach | CorrectRows,
    rows: int,
    time: float,
    agreed: Array | None = None,
) -> None:
    """`agreed` has the position and the agreement of each row that can be judged."""
    watch, first = state.watch, state.progress.learned + 1
    usual, count, total = watch.usual(kind), 0, 0.0
    if usual is None and kind == "labels" and not state.spec.late_labels.assume:
        usual = watch.usual("exemplars")
    if agreed is not None and (count := agreed.shape[1]):
        agreement, total = watch.agreements.setdefault(kind, Agreement()), float(agreed[1].sum())
        for positions, values in (
            np.array_split(agreed, count // BLOCK, 1) if count > BLOCK else [agreed]
        ):
            agreement.observe(positions, values, usual)
    new = UploadStats(first, first + rows - 1, time, time, kind, entry.sender, count, total, usual)
    uploads.note(watch.uploads, new)


def note_undo(state: State, first: int, last: int) -> None:
    """End any dispute over these rows, or over those just after them, which disagreed with the
    model only because it had learned the bad ones."""
    for agreement in state.watch.agreements.values():
        dispute, agreement.waiting = agreement.dispute, (0, 0, 0)
        if dispute and first <= dispute.last and last >= dispute.first - BLOCK:
            agreement.dispute = None
    profile(state)


def audit(state: State, position: int) -> None:
    """Test each class on its held-out rows."""
    state.progress.audited, state.watch.retired = position, state.learner.retired
    if state.spec.task != "regression":
        recalls, rows = forgetting.recalls(state, AUDIT_ROWS)
        state.quality.note_audit(recalls, rows)
        best = state.quality.best[: len(rows)]
        has_slipped = (best >= GOOD) & (best - recalls > SLIP + np.maximum(rows, 1) ** -0.5)
        numbers = np.flatnonzero(has_slipped).tolist()
        state.watch.slips = [Slip(n, float(recalls[n]), float(best[n])) for n in numbers]


def audit_if_due(state: State, position: int) -> None:
    watch = state.watch
    is_troubled = watch.slips or watch.retired != state.learner.retired
    if position - state.progress.audited >= (TROUBLED_AUDIT_ROWS if is_troubled else AUDIT_ROWS):
        audit(state, position)


def review(state: State, time: float, *, at_once: bool) -> None:
    """Raise and clear alerts. Unless `at_once`, single rows wait until there are several."""
    watch, position = state.watch, state.progress.learned
    if not (at_once or position - watch.reviewed >= FEW):
        return
    found = alerts.findings(state, time, max(position - watch.reviewed, 0))
    watch.alerts, watch.reviewed = standing(found, watch.alerts, time), position
    if position - watch.profiled >= min(watch.profiled // 2, PROFILE_ROWS[1]):
        profile(state)


def profile(state: State) -> None:
    table, watch = state.learner.table, state.watch
    watch.profile, watch.profiled = {}, state.progress.learned
    if len(slots := table.slots()) >= PROFILE_ROWS[0]:
        slots = slots[:: len(slots) // MOST_SORTED + 1]
        slots = slots[table.positions[slots].argsort(kind="stable")][sample_of(len(slots))]
        distinct, rows = np.unique(slots, return_inverse=True)
        inputs = columns_of(rows_from(table.held(distinct)), state.schema)[0]
        watch.profile = profile_of(list(as_records(inputs, rows.tolist())))
