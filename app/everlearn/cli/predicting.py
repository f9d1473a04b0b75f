"""`everlearn predict`: the file's columns, and the model's answers after them."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from everlearn.cli import writing
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.delimited import SEPARATORS
from everlearn.cli.reading.known import Known
from everlearn.cli.reading.plan import Batch, Plan, read
from everlearn.cli.reading.table import BadInput
from everlearn.cli.terminal import counted, progress, tell
from everlearn.client.answers import Prediction, Status
from everlearn.client.errors import EverlearnError
from everlearn.client.model import Model

# A spreadsheet shows these as they are written: they have no digit that it would drop.
PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)


def predict(
    model: Model, path: Path, choices: Choices, top: int, output: Path | None, raw: bool
) -> None:
    began, status, done, empty = time.monotonic(), model.status(), 0, 0
    if not status.position.learned:
        raise BadInput(f"Model {model.name} has learned nothing yet. Teach it first.")
    if output and output.exists() and path.exists() and output.samefile(path):
        raise BadInput("The output would overwrite the file that is being read. Name another.")
    top, is_workbook = min(top, len(status.classes)), writing.is_workbook(output)
    with read(path, choices, Known(model, status)) as plan:
        added = _added_names(status, top)
        names = [*_apart_from(plan.table.names, added), *added]
        if output and is_workbook:
            opened, mark = writing.as_workbook(output, plan.rows, len(names)), None
        else:
            separator = next((each for each in SEPARATORS if each == plan.table.separator), ",")
            opened, mark = writing.as_csv(output, separator, raw), plan.decimal_mark
        on_screen = not output and sys.stdout.isatty()  # where a bar would draw over the rows
        with opened as write, progress("Predicting", plan.rows, on_screen) as advance:
            write([[name] for name in names])
            for batch, found in _answered(model, plan, top):
                rows = [_cells(each, top, mark) if each else [""] * len(added) for each in found]
                given = batch.columns
                if is_workbook:
                    given = [_typed(c) if n in plan.numeric else c for n, c in enumerate(given)]
                write([*given, *zip(*rows, strict=True)])
                done, empty = done + len(rows), empty + found.count(None)
                advance(len(rows))
    tell(plan.notes)
    if empty:
        tell([f"No prediction for {counted(empty)} with no value that the model knows."])
    tell([f"Predicted {counted(done - empty)} in {time.monotonic() - began:.1f} s."])


def _answered(
    model: Model, plan: Plan, top: int
) -> Iterator[tuple[Batch, list[Prediction | None]]]:
    """The server works on one batch while the one before is written and the next is read."""

    def ask(batch: Batch) -> list[Prediction | None]:
        lines, table = batch.lines, plan.table
        asked = [n for n, each in enumerate(batch.x) if each is not None]
        inputs, ids = [batch.x[n] for n in asked], batch.ids and [batch.ids[n] for n in asked]
        try:
            found = iter(model.predictions(inputs, ids, top=top if top > 1 else 0))
        except EverlearnError as error:
            reason = table.fault(lines[asked[error.row - 1]], error.reason) if error.row else error
            raise BadInput(f"{reason} The output stops before {table.unit} {lines[0]}.") from None
        return [None if each is None else next(found) for each in batch.x]

    waiting: list[tuple[Batch, Future[list[Prediction | None]]]] = []
    with ThreadPoolExecutor(1) as asker:
        for batch in plan.batches():
            before = [(earlier, future.result()) for earlier, future in waiting]
            waiting = [(batch, asker.submit(ask, batch))]
            yield from before
        yield from [(batch, future.result()) for batch, future in waiting]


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


def _typed(cells: Sequence[str]) -> Sequence[Any]:
    """A column of numbers for a workbook. Those that came from one keep their own format."""
    return [float(c) if type(c) is str and PLAIN_NUMBER.fullmatch(c) else c for c in cells]


def _cells(found: Prediction, top: int, mark: str | None) -> list[Any]:
    """As text with this decimal mark or, with none, as a workbook's values."""

    def spelled(number: float | None, style: str = ".4f") -> str | float:
        text = format(number, style)
        return text.replace(".", mark) if mark else float(text)

    def label(y: Any) -> Any:
        if mark is None and not (isinstance(y, int) and abs(y) >= 10**15):
            return y
        return str(y).lower() if isinstance(y, bool) else str(y)

    if found.interval is not None:
        is_many = isinstance(found.y, list)
        outputs = (
            zip(found.y, found.interval, strict=True) if is_many else [(found.y, found.interval)]
        )
        return [spelled(number, ".10g") for y, interval in outputs for number in (y, *interval)]
    if top <= 1:
        return [label(found.y), spelled(found.confidence)]
    cells = [cell for each in found.probabilities for cell in (label(each.y), spelled(each.p))]
    return cells + [""] * (2 * top - len(cells))
