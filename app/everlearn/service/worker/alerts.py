"""The alerts that a model's own state gives grounds for.

Each says what to do, in words that suit the dashboard and the command line as well as HTTP.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from everlearn import limits
from everlearn.learning.evidence.quality import RECENT_ROWS
from everlearn.learning.evidence.ranking import rarest
from everlearn.learning.evidence.scores import ClassTotals, NumberTotals
from everlearn.service.errors import shown
from everlearn.service.model.state import State
from everlearn.service.model.watch import Finding
from everlearn.service.worker import forgetting

PICK = "look among the model's uploads for a bad one, and undo it."
RETIRED_SHARE, RETIRED_ROWS, RETIRED_SPAN = 0.1, 50, 5000
"""It is an alert if this share of the memory, and this many rows, are retired within this span."""
USUAL_ROWS = 5000  # that the usual error is a moving mean of
# In each pair, the first level raises an alert and the second keeps it, so it does not flicker.
FALL = 1.5, 1.3  # times the usual error
USELESS = 0.99, 0.97  # times the baseline's error
LEAST_FALL = 0.08  # in accuracy or F1
CHANCE_AREA = 0.56  # a ROC area below this may be chance


def findings(state: State, time: float, rows: int) -> Iterator[Finding]:
    """`rows` have come since the last look."""
    yield from _set_aside(state, time)
    yield from _contradictions(state)
    yield from _twins(state)
    yield from _slips(state)
    yield from _quality(state, rows)


def _set_aside(state: State, time: float) -> Iterator[Finding]:
    progress = state.progress
    failures = [
        each
        for each in progress.set_aside
        if each.first > each.last or not progress.rows.undone_among(each.first, each.last)
    ]
    if failures and time < state.watch.set_aside_at + limits.DAY:
        last = failures[-1]
        what = f"Rows {last.first} to {last.last}" if last.first <= last.last else "A change"
        yield Finding(
            "set-aside",
            "",
            f"{what} could not be applied, for the reason given with the model's set-aside "
            "entries. Download any rows from there, mend them and send them again.",
        )


def _contradictions(state: State) -> Iterator[Finding]:
    for kind, agreement in state.watch.agreements.items():
        if dispute := agreement.dispute:
            rows, share = (dispute.first, dispute.last), f"as little as {dispute.agreement:.0%}"
            for upload in state.watch.uploads:  # give the figure that the list of uploads gives
                if (upload.first, upload.last) == rows and upload.agreement is not None:
                    share = f"{upload.agreement:.0%}"
            yield Finding(
                "contradiction",
                kind,
                f"Rows {dispute.first} to {dispute.last} agreed with the model {share} of the "
                f"time, where {dispute.usual:.0%} is usual"
                f"{_disputed(state, *rows)}. If those labels are wrong, "
                f"{PICK}",
            )
    if not state.learner.retired or state.progress.learned < RECENT_ROWS:
        return
    table, since = state.learner.table, max(state.progress.learned - RETIRED_SPAN, 0)
    slots = np.flatnonzero(table.live & table.marks["dormant"] & (table.marks["decided"] > since))
    if len(slots) >= max(RETIRED_ROWS, RETIRED_SHARE * len(table)):
        whose = ""
        if state.spec.task == "classification":
            whose = f", most of them {_name(state, np.bincount(table.labels[slots]).argmax())},"
        yield Finding(
            "contradiction",
            "memory",
            f"{len(slots):,} remembered exemplars{whose} were retired, because rows from about "
            f"{table.marks['decided'][slots].min()} on contradict them. If the world has changed, "
            f"do nothing. If not, {PICK}",
        )


def _disputed(state: State, first: int, last: int) -> str:
    totals = state.quality.between(first, last)
    if not (isinstance(totals, ClassTotals) and (confusions := totals.confusions())):
        return ""
    truth, said, _ = confusions[0]
    return f"; most often it answered {_name(state, said)} for {_name(state, truth)}"


def _twins(state: State) -> Iterator[Finding]:
    spellings: dict[str, list[str]] = {}
    for label in state.schema.numbers:
        if isinstance(label, str):
            spellings.setdefault(label.casefold(), []).append(label)
    # Single letters, and a closed list's labels, differ in case on purpose.
    for folded, labels in spellings.items() if state.spec.classes is None else ():
        if len(labels) > 1 and len(folded) > 1:
            yield Finding(
                "class",
                f"case of {folded}",
                f"The labels {shown(labels)} differ only in case. Merge the classes, "
                "and mend the sender. If they should differ, list them in the spec's classes.",
            )


def _slips(state: State) -> Iterator[Finding]:
    details = dict.fromkeys(
        forgetting.lost(state),
        "is lost: its exemplars were retired, as newer rows label such inputs otherwise",
    )
    for slip in state.watch.slips:
        slipped = f"has slipped from {slip.best:.0%} right to {slip.now:.0%}"
        details.setdefault(slip.number, slipped)
    for number, what in details.items():
        if number in state.schema.numbers.values():
            yield Finding(
                "class",
                str(state.schema.labels[number]),
                f"Class {_name(state, number)} {what}. If that is meant, merge or retire it. "
                f"If not, teach it again, or {PICK}",
            )


def _quality(state: State, rows: int) -> Iterator[Finding]:
    """Alerts for a fall, and for answers no better than the baseline. Updates `watch.errors`."""
    watch, quality = state.watch, state.quality
    if len(quality.window) < RECENT_ROWS or state.progress.learned < 2 * RECENT_ROWS:
        return
    totals, raised = quality.recent(), {a.subject for a in watch.alerts if a.kind == "quality"}
    outputs = totals.by_output() if isinstance(totals, NumberTotals) else [totals.figures()]
    errors = list(map(_errors, outputs))
    watch.errors = watch.errors if len(watch.errors) == len(errors) else errors
    for number, (figures, (error, baseline)) in enumerate(zip(outputs, errors, strict=True)):
        usual, usual_baseline = watch.errors[number]
        name = f"Output {number + 1}'s" if len(outputs) > 1 else "The"
        fall, useless = f"fall {number}", f"baseline {number}"
        times, least = FALL[fall in raised], 0 if quality.outputs else LEAST_FALL
        # It must also have risen against the baseline's, or harder rows would pass for a fall.
        has_fallen = (
            error > max(times * usual, usual + least)
            and error * usual_baseline > times * usual * baseline
        )
        if has_fallen:
            yield Finding(
                "quality",
                fall,
                f"{name} recent error is {error:.3g}, where {usual:.3g} is usual. "
                f"If the newest labels or inputs are wrong, {PICK}",
            )
        elif _is_useless(state, figures, USELESS[useless in raised]):
            yield Finding(
                "quality",
                useless,
                f"{name} recent answers are no better than the baseline, which ignores the inputs. "
                "Check that the labels are right, and send fields that bear on them.",
            )
        pace = 1 - math.exp(-rows / USUAL_ROWS / (4 if has_fallen else 1))
        watch.errors[number] = (
            usual + pace * (error - usual),
            usual_baseline + pace * (baseline - usual_baseline),
        )


def _errors(figures: dict[str, Any]) -> tuple[float, float]:
    if "absolute_error" in figures:
        return figures["absolute_error"] or 0.0, figures["baseline_absolute_error"] or 0.0
    name = "f1" if "f1" in figures else "accuracy"
    return 1 - (figures[name] or 0.0), 1 - (figures[f"baseline_{name}"] or 0.0)


def _is_useless(state: State, figures: dict[str, Any], share: float) -> bool:
    error, baseline = _errors(figures)
    if not (baseline > 0 and error >= share * baseline):
        return False
    if state.spec.task != "classification":
        return True
    if figures["log_loss"] < share * figures["baseline_log_loss"]:
        return False
    # A model may never answer a rare class and still rank it well, which the ROC area shows.
    number = rarest(state.quality.seen)
    rare = None if number is None else state.quality.ranking.figures(number)
    return not rare or (rare["positives"] >= 50 and rare["roc_area"] < CHANCE_AREA)


def _name(state: State, number: Any) -> str:
    return shown(state.schema.labels[int(number)])
