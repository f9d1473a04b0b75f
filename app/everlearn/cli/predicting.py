"""`everlearn predict`: the file's columns, and the model's answers after them."""

import csv
import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from everlearn.cli.reading import files
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import FORMULA_STARTS
from everlearn.cli.reading.delimited import SEPARATORS
from everlearn.cli.reading.plan import Plan, expected_names
from everlearn.cli.reading.spellings import CURRENCIES
from everlearn.cli.reading.table import BadInput, Chunk, Table
from everlearn.cli.terminal import counted, progress, tell
from everlearn.client.answers import Prediction, Status
from everlearn.client.errors import EverlearnError
from everlearn.client.model import Model

# With no letter but an exponent's, and no bracket or operator, it can name and call nothing.
SIGNED_NUMBER = re.compile(
    rf"[+-][{CURRENCIES}]?[\d.,]*\d(?:[eE][+-]?\d+)?(?:[ \u00a0\u202f]?[{CURRENCIES}%])?"
)
# For a whole column at once, with a NUL on each side of each cell.
MAY_BE_FORMULA = re.compile(rf"\0(?=[\s=+@-])(?!{SIGNED_NUMBER.pattern}\0)")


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
        on_screen = not output and sys.stdout.isatty()  # where a bar would draw over the rows
        with _opened(output) as file, progress("Predicting", plan.rows, on_screen) as advance:
            separator = next((each for each in SEPARATORS if each == table.separator), ",")
            writer = csv.writer(file, delimiter=separator, lineterminator="\n")
            writer.writerow(guard([*_apart_from(table.names, added), *added]))
            for chunk, found in _answered(model, table, plan, top):
                blank = [""] * len(added)
                rows = [_cells(each, top, plan.decimal_mark) if each else blank for each in found]
                columns = [*chunk.columns, *zip(*rows, strict=True)]
                writer.writerows(zip(*map(guard, columns), strict=True))
                done, empty = done + len(rows), empty + found.count(None)
                advance(len(rows))
    tell([*table.notes.values(), *plan.notes])
    if empty:
        tell([f"No prediction for {counted(empty)} with no value that the model knows."])
    tell([f"Predicted {counted(done - empty)} in {time.monotonic() - began:.1f} s."])


def _answered(
    model: Model, table: Table, plan: Plan, top: int
) -> Iterator[tuple[Chunk, list[Prediction | None]]]:
    """The server works on one chunk while the one before is written and the next is read."""

    def ask(chunk: Chunk, x: list[Any], ids: list[Any] | None) -> list[Prediction | None]:
        asked = [n for n, each in enumerate(x) if each is not None]
        inputs, ids = [x[n] for n in asked], ids and [ids[n] for n in asked]
        try:
            found = iter(model.predictions(inputs, ids, top=top if top > 1 else 0))
        except EverlearnError as error:
            reason = (
                table.fault(chunk.lines[asked[error.row - 1]], error.reason) if error.row else error
            )
            raise BadInput(
                f"{reason} The output stops before {table.unit} {chunk.lines[0]}."
            ) from None
        return [None if each is None else next(found) for each in x]

    waiting: list[tuple[Chunk, Future[list[Prediction | None]]]] = []
    with ThreadPoolExecutor(1) as asker:
        for chunk in table.chunks():
            x, ids = plan.inputs(chunk), plan.ids(chunk)
            before = [(earlier, future.result()) for earlier, future in waiting]
            waiting = [(chunk, asker.submit(ask, chunk, x, ids))]
            yield from before
        yield from [(chunk, future.result()) for chunk, future in waiting]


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


def _cells(found: Prediction, top: int, mark: str) -> list[str]:
    def spelled(number: float | None, style: str = ".4f") -> str:
        return format(number, style).replace(".", mark)

    if found.interval is not None:
        is_many = isinstance(found.y, list)
        outputs = (
            zip(found.y, found.interval, strict=True) if is_many else [(found.y, found.interval)]
        )
        return [spelled(number, ".10g") for y, interval in outputs for number in (y, *interval)]
    if top <= 1:
        return [_label(found.y), spelled(found.confidence)]
    cells = [cell for each in found.probabilities for cell in (_label(each.y), spelled(each.p))]
    return cells + [""] * (2 * top - len(cells))


def _label(y: Any) -> str:
    return str(y).lower() if isinstance(y, bool) else str(y)


def _as_text(cells: Sequence[str]) -> Sequence[str]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    joined = "\0".join(["", *cells, ""])
    if joined.count("\0") == len(cells) + 1 and not MAY_BE_FORMULA.search(joined):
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
