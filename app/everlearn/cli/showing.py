"""The server's answers in words."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from everlearn.answers import (
    Alert,
    Erased,
    Exemplar,
    Label,
    RestorePreview,
    Snapshot,
    Status,
    Undone,
    Unlabelled,
    Upload,
)
from everlearn.cli.terminal import counted, listed, shown

FEWEST_SCORED = 50  # rows; a figure from fewer is mostly chance
HEADLINES = "f1", "accuracy", "absolute_error"
FIGURES = {
    "roc_area": ("ROC area", ".3f"),
    "precision_recall_area": ("precision-recall area", ".3f"),
    "f1": ("F1", ".2f"),
    "precision": ("precision", ".1%"),
    "recall": ("recall", ".1%"),
    "accuracy": ("accuracy", ".1%"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "log_loss": ("log loss", ".4f"),
    "absolute_error": ("mean error", ",.6g"),
    "relative_error": ("relative error", ".1%"),
    "r2": ("R squared", ".3f"),
    "interval_coverage": ("within the 90% interval", ".1%"),
}
"""Each one's name in words and its format, in the order of a table."""


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))


def figure(name: str, value: float | None) -> str:
    return "-" if value is None else format(value, FIGURES[name][1])


def answer(y: Any) -> str:
    """In full, since long names may differ only at their ends."""
    if isinstance(y, list):
        return f"[{', '.join(map(answer, y))}]"
    return "nothing" if y is None else f"{y:.6g}" if isinstance(y, float) else repr(y)


def row(each: Exemplar | Unlabelled) -> str:
    """Its name and answer, and below them its whole input."""
    if isinstance(each, Unlabelled):
        sure = "" if each.confidence is None else f" ({each.confidence:.0%})"
        head = f"{each.id}  predicted {answer(each.y)}{sure}"
    else:
        head = f"{each.id or f'#{each.position}'}  {answer(each.y)}"
        head += " (a correction)" if each.corrected else ""
        head += "" if each.weight == 1 else f" (weight {each.weight:g})"
        head += "" if each.suggestion is None else f", but looks like {answer(each.suggestion)}"
    fields = each.x.items() if isinstance(each.x, dict) else [("x", each.x)]
    return "\n".join([head, *(f"    {repr(name)[1:-1]}: {value!r}" for name, value in fields)])


def class_changes(before: Sequence[Label], after: Sequence[Label]) -> list[str]:
    new = [f"{y!r} is a new class." for y in after if y not in before]
    return new + [f"{y!r} has no exemplars left, and is gone." for y in before if y not in after]


def empty_classes(name: str, quality: dict[str, Any]) -> list[str]:
    empty = [each["y"] for each in quality.get("classes", ()) if each.get("held") == 0]
    if not empty or not quality["memory"]["capacity"]:
        return []
    advice = f"To stop predicting a class, run `everlearn retire {name} CLASS`."
    return [f"The memory holds no exemplar of {listed(empty)}. {advice}"]


def overview(statuses: Sequence[Status]) -> str:
    if not statuses:
        return "There are no models yet. `everlearn teach` makes one from a file."
    rows = [("model", "task", "learned", "memory", "state")] + [
        (s.name, s.task, f"{s.position.learned:,}", f"{s.memory.size:,}", _state(s))
        for s in statuses
    ]
    alerts = [f"{s.name}: {_alert(alert)}" for s in statuses for alert in s.alerts[:1]]
    if any(s.alerts[1:] for s in statuses):
        alerts.append("These are the gravest. `everlearn status MODEL` gives all of a model's.")
    if alerts:
        counts = ["alerts", *(str(len(s.alerts) or "") for s in statuses)]
        return "\n".join([table([(*r, n) for r, n in zip(rows, counts, strict=True)]), "", *alerts])
    return table(rows)


def uploads(recent: Sequence[Upload]) -> str:
    rows: list[Sequence[str]] = [
        ("from", "to", "rows", "when", "kind", "sender", "agreement", "usual", "")
    ]
    for each in recent:
        shares = ("" if share is None else f"{share:.0%}" for share in (each.agreement, each.usual))
        undone = "undone" if each.undone else each.undone_rows and f"{each.undone_rows:,} undone"
        marks = ", ".join(mark for mark in (each.suspect and "suspect", undone) if mark)
        about = f"{each.rows:,}", _time(each.when), each.kind, _printable(each.sender or "")
        rows.append((str(each.first), str(each.last), *about, *shares, marks))
    return table(rows) if recent else "There are no uploads yet."


def undone(name: str, answer: Undone) -> str:
    return (
        f"Took back {counted(answer.undone)}. In the memory, that removed "
        f"{counted(answer.removed, 'exemplar')}, relabelled {answer.relabelled:,} and woke "
        f"{answer.woken:,}. To reverse it, run `everlearn restore {name} {answer.undo}`."
    )


def serving(status: Status) -> str:
    chosen, at = status.spec.get("serving", "live"), status.pinned_at
    if chosen == "live":
        return "the newest weights"
    which = "the last weights to prove better" if chosen == "if-better" else None
    learned = "" if at is None else f", which had learned {counted(at)}"
    return (which or f"snapshot {chosen['snapshot']}") + learned


def snapshots(kept: Sequence[Snapshot]) -> str:
    rows: list[Sequence[str]] = [
        ("snapshot", "taken", "learned", "memory", "classes", "quality", "alerts", "kind", "note")
    ]
    for each in kept:
        counts = (f"{n:,}" if n else "" for n in (each.position, each.exemplars, each.classes))
        health = _headline(each.quality or {}), ", ".join(each.alerts)
        note = each.note and shown(each.note)
        rows.append((str(each.id), _time(each.created_at), *counts, *health, each.kind, note))
    return table(rows) if kept else "There are no snapshots yet."


def restore_preview(preview: RestorePreview) -> str:
    lines = [f"Restoring snapshot {preview.id} would undo {_tally(preview.reversed) or 'nothing'}."]
    if back := _tally(preview.reinstated):
        lines.append(f"It would bring back {back}.")
    for verb, classes in ("lose", preview.classes_lost), ("regain", preview.classes_regained):
        if classes:
            lines.append(f"The model would {verb} {listed(classes)}.")
    return " ".join(lines)


def restored(name: str, answer: dict[str, Any]) -> str:
    lines = [f"Restored snapshot {answer['restored']}."]
    lines.append(f"That undid {_tally(answer['reversed']) or 'nothing'}.")
    if back := _tally(answer["reinstated"]):
        lines.append(f"It brought back {back}.")
    if answer["left_out"]:
        lines.append(f"It left out {counted(answer['left_out'], 'damaged exemplar')}.")
    if answer["undo"] is not None:
        lines.append(f"To undo it, run `everlearn restore {name} {answer['undo']}`.")
    return " ".join(lines)


def erased(answer: Erased) -> str:
    missing = f" Nothing was held under {listed(answer.missing)}." if answer.missing else ""
    return f"Erased {counted(len(answer.erased), 'id')}.{missing} {answer.note}"


def details(status: Status, quality: dict[str, Any]) -> str:
    fields = ", ".join(f"{shown(field.name)} ({field.kind})" for field in status.fields)
    facts = {
        "model": f"{status.name} ({status.task})",
        "state": _state(status),
        "exemplars": f"{status.position.stored:,} stored, {status.position.learned:,} learned",
        "memory": f"{status.memory.size:,} of {status.memory.capacity:,}",
        "input": f"a list of {status.width} numbers" if status.width else fields,
        "classes": listed(status.classes, 30),
        "allowed": listed(status.allowed or (), 30),
        "serving": status.spec.get("serving", "live") != "live" and serving(status),
        "quality": _quality(quality),
        "set aside": "; ".join(f"{each['first']} to {each['last']}" for each in status.set_aside),
        "fault": status.fault,
    }
    lines = [*facts.items(), *(("alert", _alert(alert)) for alert in status.alerts)]
    if any("uploads" in alert.detail for alert in status.alerts):
        lines.append(("uploads", f"To list them, run `everlearn uploads {status.name}`."))
    return "\n".join(f"{name:<10} {fact}" for name, fact in lines if fact)


def summary(status: Status, quality: dict[str, Any]) -> str:
    classes = f" in {counted(len(status.classes), 'class')}" if status.classes else ""
    text = f"It has learned {counted(status.position.learned, 'exemplar')}{classes}."
    return f"{text} Quality: {figures}." if (figures := _quality(quality)) else text


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _printable(text: str) -> str:
    """Whoever sends rows chooses the names in it, and must not control the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _alert(alert: Alert) -> str:
    return f"{_printable(alert.detail)} ({alert.kind}, since {_time(alert.since)})"


def _tally(counts: dict[str, int]) -> str:
    nouns = ((kind[:-1].replace("_", " "), count) for kind, count in counts.items())
    return ", ".join(counted(count, noun) for noun, count in nouns if count)


def _state(status: Status) -> str:
    if status.fault:
        return "faulty"
    if backlog := status.position.stored - status.position.learned:
        return f"{backlog:,} to learn"
    return "settled" if status.settled else "rehearsing"


def _quality(quality: dict[str, Any]) -> str:
    recent = quality.get("recent", {})
    if not (name := _leading(recent)) or (recent.get("count") or 0) < FEWEST_SCORED:
        return ""
    if len(quality.get("outputs", ())) > 1 and recent.get("relative_error") is not None:
        name = "relative_error"  # a mean of their errors would follow only the largest
    guess = 1 if name == "relative_error" else recent.get(f"baseline_{name}")
    against = "" if guess is None else f", against {figure(name, guess)} for a guess,"
    return (
        f"{FIGURES[name][0]} {figure(name, recent[name])}{against} on the last "
        f"{recent['count']:,.0f} rows before they were learned"
    )


def _leading(figures: dict[str, Any]) -> str | None:
    return next((name for name in HEADLINES if figures.get(name) is not None), None)


def _headline(figures: dict[str, Any]) -> str:
    name = _leading(figures)
    return f"{FIGURES[name][0]} {figure(name, figures[name])}" if name else ""
