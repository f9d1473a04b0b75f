"""The columns that `everlearn predict` adds: their names, and each prediction's cells."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from everlearn.answers import Prediction, Status
from everlearn.cli.reading import lists
from everlearn.cli.reading.text_table import spelled
from everlearn.cli.terminal import BadInput

AMOUNT, CHANCE = ".10g", ".4f"


class AddedColumns(NamedTuple):
    top: int = 1
    reasons: int = 0
    quantiles: Sequence[float] = ()
    precision: float | None = None


def levels(text: str) -> list[float]:
    """Parses `--quantiles`."""
    with suppress(ValueError):
        found = sorted(set(map(float, text.split(",")))) if text else []
        if all(0.005 <= level <= 0.995 for level in found):
            return found
    raise BadInput("--quantiles takes levels from 0.005 to 0.995, such as 0.1,0.5,0.9.")


def suited(wanted: AddedColumns, status: Status) -> AddedColumns:
    """Refuses options that do not suit the model's task, before the output file is opened."""
    if wanted.quantiles and status.task != "regression":
        raise BadInput(f"--quantiles is for regression, and this model's task is {status.task}.")
    if wanted.precision is not None and status.task != "classification":
        raise BadInput(
            f"--precision is for classification, and this model's task is {status.task}."
        )
    if wanted.precision is not None and not 0 < wanted.precision < 1:
        raise BadInput("--precision is a share between 0 and 1, such as 0.95.")
    top = min(wanted.top, len(status.classes))
    return wanted._replace(top=top if top > 1 else 0)  # the answer alone needs no probabilities


def names(status: Status, wanted: AddedColumns) -> list[str]:
    outputs = status.outputs or 1
    ends = [f"_{n}" for n in range(1, outputs + 1)] if outputs > 1 else [""]
    if status.task == "regression":
        each = ["prediction", "low", "high", *(f"q{level:g}" for level in wanted.quantiles)]
        found = [name + end for end in ends for name in each]
    else:
        found = ["prediction", "confidence"]
        is_set = status.task == "multilabel"
        pair = ("label", "probability") if is_set else ("prediction", "confidence")
        found += [f"{name}_{n}" for n in range(1 if is_set else 2, wanted.top + 1) for name in pair]
    found += ["abstain"] if wanted.precision else []
    for n in range(1, wanted.reasons + 1):
        found += [f"reason_{n}", *(f"effect_{n}{end}" for end in ends)]
    return found


def cells(found: Prediction, wanted: AddedColumns, mark: str | None) -> list[Any]:
    """Text with `mark` as its decimal mark or, if that is None, typed values for a workbook."""

    def number(value: float | None, style: str) -> str | float:
        text = format(value, style)
        return text.replace(".", mark) if mark else float(text)

    def label(y: Any) -> Any:
        if isinstance(y, list):
            return _joined(y)
        return y if mark is None and not (isinstance(y, int) and abs(y) >= 10**15) else spelled(y)

    if found.interval is not None:
        intervals = found.interval if isinstance(found.y, list) else [found.interval]
        quantiles = (_by_output(each.y) for each in found.quantiles)
        outputs = zip(_by_output(found.y), *zip(*intervals, strict=True), *quantiles, strict=True)
        row = [number(amount, AMOUNT) for output in outputs for amount in output]
        style, effects = ".6g", len(intervals)
    else:
        row = [label(found.y), number(found.confidence, CHANCE)]
        repeated = 0 if isinstance(found.y, list) else 1  # the likeliest class is the answer
        for each in found.probabilities[repeated:]:
            row += [label(each.y), number(each.p, CHANCE)]
        row += ["", ""] * (max(wanted.top, repeated) - max(len(found.probabilities), repeated))
        style, effects = CHANCE, 1
    row += [] if found.abstain is None else [label(found.abstain)]
    for reason in found.reasons:
        row.append(reason.field if reason.word is None else f"{reason.field}: {reason.word}")
        row += [number(effect, style) for effect in _by_output(reason.effect)]
    return row + [""] * (1 + effects) * (wanted.reasons - len(found.reasons))


def _joined(labels: list[Any]) -> str:
    """Several labels in one cell, written so that `teach` reads the same ones back."""
    text = ", ".join(words := list(map(spelled, labels)))
    return text if words and lists.split(text) == words else spelled(labels)


def _by_output(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
