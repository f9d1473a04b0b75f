"""The server's answers in words."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from everlearn.cli.reading.table import listed, shown
from everlearn.cli.terminal import counted
from everlearn.client.answers import Erased, Exemplar, Label, Snapshot, Status, Unlabelled

FEWEST_SCORED = 50  # rows; a figure from fewer is mostly chance
FIGURES = (
    ("f1", "F1", ".2f"),
    ("accuracy", "accuracy", ".1%"),
    ("absolute_error", "mean error", ",.6g"),
)


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))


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
    return _table(rows)


def snapshots(kept: Sequence[Snapshot]) -> str:
    rows = [("snapshot", "taken", "learned", "kind", "note")]
    for each in kept:
        taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created_at))
        note = each.note and shown(each.note)
        rows.append((str(each.id), taken, f"{each.position:,}", each.kind, note))
    return _table(rows) if kept else "There are no snapshots yet."


def restored(name: str, answer: dict[str, Any]) -> str:
    def tally(counts: dict[str, int]) -> str:
        nouns = ((kind[:-1].replace("_", " "), count) for kind, count in counts.items())
        return ", ".join(counted(count, noun) for noun, count in nouns if count)

    lines = [f"Restored snapshot {answer['restored']}."]
    lines.append(f"That undid {tally(answer['reversed']) or 'nothing'}.")
    if back := tally(answer["reinstated"]):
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
        "quality": _quality(quality),
        "set aside": "; ".join(f"{each['first']} to {each['last']}" for each in status.set_aside),
        "fault": status.fault,
    }
    return "\n".join(f"{name:<10} {fact}" for name, fact in facts.items() if fact)


def summary(status: Status, quality: dict[str, Any]) -> str:
    classes = f" in {counted(len(status.classes), 'class')}" if status.classes else ""
    text = f"It has learned {counted(status.position.learned, 'exemplar')}{classes}."
    return f"{text} Quality: {figures}." if (figures := _quality(quality)) else text


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _state(status: Status) -> str:
    if status.fault:
        return "faulty"
    if backlog := status.position.stored - status.position.learned:
        return f"{backlog:,} to learn"
    return "settled" if status.settled else "rehearsing"


def _quality(quality: dict[str, Any]) -> str:
    recent = quality.get("recent", {})
    for name, words, style in FIGURES:
        if recent.get(name) is not None and (recent.get("count") or 0) >= FEWEST_SCORED:
            guess = recent.get(f"baseline_{name}")
            against = "" if guess is None else f", against {guess:{style}} for a guess,"
            return (
                f"{words} {recent[name]:{style}}{against} on the last {recent['count']:,.0f} rows "
                "before they were learned"
            )
    return ""
