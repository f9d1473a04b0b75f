"""`everlearn predict`: the file's columns, and the model's answers after them."""

import csv
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from everlearn.cli.reading import files
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import FORMULA_STARTS
from everlearn.cli.reading.plan import Plan, expected_names
from everlearn.cli.reading.table import BadInput, Chunk, Table
from everlearn.cli.terminal import counted, progress, tell
from everlearn.client.answers import Prediction, Status
from everlearn.client.errors import EverlearnError
from everlearn.client.model import Model

SIGNED_NUMBER = re.compile(r"[+-][\d.,]*\d([eE][+-]?\d+)?")
MAY_BE_FORMULA = re.compile(r"\0[\s=+@-]")


def predict(
    model: Model, path: Path, choices: Choices, top: int, output: Path | None, raw: bool
) -> None:
    began, status, done, empty = time.monotonic(), model.status(), 0, 0
    if not status.position.learned:
        raise BadInput(f"Model {model.name} has learned nothing yet. Teach it first.")
    if output and output.exists() and path.exists() and output.samefile(path):
        raise BadInput("The output would overwrite the file that is being read. Name another.")
    top = min(top, len(status.classes))
    guard = (lambda cells: cells) if raw else _as_text
    with files.opened(path, expected_names(choices, status), choices) as table:
        with progress("Checking") as advance:
            plan = Plan(table, choices, status, advance=advance)
        added = _added_names(status, top)
        with _opened(output) as file, progress("Predicting", plan.rows) as advance:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(guard([*_apart_from(table.names, added), *added]))
            for chunk in table.chunks():
                found = _ask(model, table, plan, chunk, top, done)
                blank = [""] * len(added)
                rows = [_cells(each, top) if each else blank for each in found]
                columns = [*chunk.columns, *zip(*rows, strict=True)]
                writer.writerows(zip(*map(guard, columns), strict=True))
                done, empty = done + len(rows), empty + found.count(None)
                advance(len(rows))
    tell([*table.notes.values(), *plan.notes])
    if empty:
        tell([f"No prediction for {counted(empty)} with no value that the model knows."])
    tell([f"Predicted {counted(done - empty)} in {time.monotonic() - began:.1f} s."])


def _ask(
    model: Model, table: Table, plan: Plan, chunk: Chunk, top: int, done: int
) -> list[Prediction | None]:
    x, ids = plan.inputs(chunk), plan.ids(chunk)
    asked = [n for n, each in enumerate(x) if each is not None]
    try:
        found = iter(
            model.predictions(
                [x[n] for n in asked], ids and [ids[n] for n in asked], top=top * (top > 1)
            )
        )
    except EverlearnError as error:
        reason = (
            table.fault(chunk.lines[asked[error.row - 1]], error.reason) if error.row else error
        )
        raise BadInput(f"{reason} The output stops after {counted(done)}.") from None
    return [None if each is None else next(found) for each in x]


def _added_names(status: Status, top: int) -> list[str]:
    if status.task == "classification":
        names, ends = ("prediction", "confidence"), ["", *(f"_{n}" for n in range(2, top + 1))]
        return [name + end for end in ends for name in names]
    outputs = status.outputs or 1
    ends = [f"_{n}" for n in range(1, outputs + 1)] if outputs > 1 else [""]
    return [name + end for end in ends for name in ("prediction", "low", "high")]


def _apart_from(names: list[str], added: list[str]) -> list[str]:
    """The file's names, changed where one would be mistaken for the model's answer."""
    taken, apart = {*names, *added}, []
    for name in names:
        if name in added:
            while name in taken:
                name = f"input_{name}"
        apart.append(name)
    return apart


def _cells(found: Prediction, top: int) -> list[str]:
    if found.interval is not None:
        is_many = isinstance(found.y, list)
        outputs = (
            zip(found.y, found.interval, strict=True) if is_many else [(found.y, found.interval)]
        )
        return [f"{number:.10g}" for y, interval in outputs for number in (y, *interval)]
    if top <= 1:
        return [_label(found.y), f"{found.confidence:.4f}"]
    cells = [cell for each in found.probabilities for cell in (_label(each.y), f"{each.p:.4f}")]
    return cells + [""] * (2 * top - len(cells))


def _label(y: Any) -> str:
    return str(y).lower() if isinstance(y, bool) else str(y)


def _as_text(cells: Sequence[str]) -> Sequence[str]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if not MAY_BE_FORMULA.search("\0" + "\0".join(cells)):
        return cells
    return [f"'{cell}" if _is_formula(cell) else cell for cell in cells]


def _is_formula(cell: str) -> bool:
    is_marked = cell.startswith(FORMULA_STARTS) or cell.lstrip().startswith(FORMULA_STARTS)
    return is_marked and not SIGNED_NUMBER.fullmatch(cell)


@contextmanager
def _opened(output: Path | None) -> Iterator[TextIO]:
    # Excel takes a file as UTF-8 only if it starts with a byte-order mark.
    target, encoding = (output, "utf-8-sig") if output else (sys.stdout.fileno(), "utf-8")
    with open(target, "w", encoding=encoding, newline="", closefd=bool(output)) as file:
        yield file
