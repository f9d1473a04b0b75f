"""`everlearn predict`: the file's columns, and the model's answers after them."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from everlearn.answers import Prediction
from everlearn.cli import answer_columns, writing
from everlearn.cli.answer_columns import AddedColumns
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.delimited import SEPARATORS
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.plan import Chunk, Plan, read
from everlearn.cli.terminal import BadInput, counted, progress, tell
from everlearn.client.errors import EverlearnError
from everlearn.client.model import Model

# Numbers that a spreadsheet can store without losing a leading zero or a digit.
PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


def predict(
    model: Model, path: Path, choices: Choices, wanted: AddedColumns, output: Path | None, raw: bool
) -> None:
    began, status, done, empty = time.monotonic(), model.status(), 0, 0
    if not status.position.learned:
        raise BadInput(f"Model {model.name} has learned nothing yet. Teach it first.")
    if output and output.exists() and path.exists() and output.samefile(path):
        raise BadInput("The output would overwrite the file that is being read. Name another.")
    wanted, is_workbook = answer_columns.suited(wanted, status), writing.is_workbook(output)
    abstained = 0
    with read(path, choices, KnownModel(model, status)) as plan:
        added = answer_columns.names(status, wanted)
        names = [*_apart_from(plan.table.names, added), *added]
        if output and is_workbook:
            opened, mark = writing.as_workbook(output, plan.rows, len(names)), None
        else:
            separator = next((each for each in SEPARATORS if each == plan.table.separator), ",")
            opened, mark = writing.as_csv(output, separator, raw), plan.decimal_mark
        on_screen = not output and sys.stdout.isatty()  # where a bar would draw over the rows
        with opened as write, progress("Predicting", plan.rows, on_screen) as advance:
            write([[name] for name in names])
            for chunk, found in _answered(model, plan, wanted):
                rows = [
                    answer_columns.cells(each, wanted, mark) if each else [""] * len(added)
                    for each in found
                ]
                given = chunk.columns
                if is_workbook:
                    given = [_typed(c) if n in plan.numeric else c for n, c in enumerate(given)]
                write([*given, *zip(*rows, strict=True)])
                done, empty = done + len(rows), empty + found.count(None)
                abstained += sum(bool(each and each.abstain) for each in found)
                advance(len(rows))
    tell(plan.notes)
    if empty:
        tell([f"No prediction for {counted(empty)} with no value that the model knows."])
    if wanted.precision:
        tell([f"The model abstains on {abstained:,} of {counted(done - empty)}."])
    tell([f"Predicted {counted(done - empty)} in {time.monotonic() - began:.1f} s."])


def _answered(
    model: Model, plan: Plan, wanted: AddedColumns
) -> Iterator[tuple[Chunk, list[Prediction | None]]]:
    """The server works on one chunk while the one before is written and the next is read."""

    def ask(chunk: Chunk) -> list[Prediction | None]:
        lines, table = chunk.lines, plan.table
        asked = [n for n, each in enumerate(chunk.x) if each is not None]
        inputs, ids = [chunk.x[n] for n in asked], chunk.ids and [chunk.ids[n] for n in asked]
        try:
            found = iter(model.predictions(inputs, ids, **wanted._asdict()))
        except EverlearnError as error:
            reason = table.fault(lines[asked[error.row - 1]], error.reason) if error.row else error
            raise BadInput(f"{reason} The output stops before {table.unit} {lines[0]}.") from None
        return [None if each is None else next(found) for each in chunk.x]

    waiting: list[tuple[Chunk, Future[list[Prediction | None]]]] = []
    with ThreadPoolExecutor(1) as asker:
        for chunk in plan.chunks():
            before = [(earlier, future.result()) for earlier, future in waiting]
            waiting = [(chunk, asker.submit(ask, chunk))]
            yield from before
        yield from [(chunk, future.result()) for chunk, future in waiting]


def _apart_from(names: list[str], added: list[str]) -> list[str]:
    """The file's column names, with `input_` before any that clashes with an added column."""
    taken, apart = {*names, *added}, []
    for name in names:
        if name in added:
            while name in taken:
                name = f"input_{name}"
        apart.append(name)
    return apart


def _typed(cells: Sequence[str]) -> Sequence[Any]:
    """Makes numbers of plain text cells. Cells read from a workbook keep their own values."""
    return [float(c) if type(c) is str and PLAIN_NUMBER.fullmatch(c) else c for c in cells]
