"""Decides which columns are a model's inputs and answers, and yields the parsed rows."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from everlearn.answers import Task
from everlearn.cli.reading import formats, targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Column, Reader, as_text, each
from everlearn.cli.reading.grid import NUMBERED
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.spellings import DATES, NUMBERS, Shape
from everlearn.cli.reading.survey import Cell
from everlearn.cli.reading.text_table import TextTable, folded, match
from everlearn.cli.terminal import BadInput, counted, listed, progress, shown
from everlearn.client.errors import EverlearnError

MOST_FIELDS = 1000  # the server's limit; more numbers than this go as one list
KIND_WORDS = {"string": "Text", "number": "Numbers", "boolean": "True or false"}
KIND_WORDS |= {"list": "Lists", "tags": "Tags"}


class Chunk(NamedTuple):
    """Parsed rows. An `x` or `y` is None where the row has no value for it."""

    lines: Sequence[int]
    x: list[Any]
    y: list[Any]
    ids: list[Any] | None
    columns: list[Sequence[str]]
    """The cells as the file has them."""
    weights: list[float | None] | None = None

    def labelled(self) -> "Chunk":
        """The rows that have both an input and an answer, without their cells."""
        kept = [n for n, x in enumerate(self.x) if x is not None and self.y[n] is not None]
        lines, x, y = ([part[n] for n in kept] for part in (self.lines, self.x, self.y))
        ids, weights = (part and [part[n] for n in kept] for part in (self.ids, self.weights))
        return Chunk(lines, x, y, ids, [], weights)


@contextmanager
def read(
    path: Path, choices: Choices, known: KnownModel, task: Task | None = None, start: int = 1
) -> Iterator["Plan"]:
    """Checks the whole file, and yields the plan by which its rows are then read."""
    gc.set_threshold(50_000)  # by default, garbage collection keeps rescanning the cells
    with formats.opened(path, choices, known) as table:
        table.first_line = start
        yield Plan(table, choices, known, task)


class Plan:
    """Surveys the whole table, and raises one `BadInput` that names every unusable column.

    Columns that the model knows are read as it was taught them. New ones are inferred.
    """

    def __init__(
        self, table: TextTable, choices: Choices, known: KnownModel, task: Task | None = None
    ) -> None:
        self.table, self._choices, self._known, self._width = table, choices, known, known.width
        self._notes, self._faults = list[str](), list[str]()
        self._missing = known.missing(choices.missing)
        self._id = None if choices.id is None else table.column(choices.id)
        answers = [table.column(name) for name in choices.targets]
        weight = None if choices.weight is None else table.column(choices.weight)
        taken = {*answers, self._id, weight, *map(table.column, choices.ignore)}
        column_at = partial(Column, table, choices, known)
        inputs = [column_at(place, name) for place, name in self._input_fields(taken).items()]
        outputs = [column_at(place, n) for n, place in enumerate(answers, 1)]
        weights = [] if weight is None else [column_at(weight, table.names[weight])]
        self._survey(inputs + outputs + weights)
        self._weights = {column: self._weight_reader(column) for column in weights}
        self._inputs = self._input_readers(inputs)
        self._answers = self._answer_readers(outputs, known.status.task if known.status else task)
        if self._faults:
            raise BadInput("\n".join(self._faults))
        self.numeric = {column.place for column in inputs if column.is_numeric}
        for column in inputs + outputs:
            known.set(column.key, column.saved)

    @property
    def notes(self) -> list[str]:
        return [*self.table.notes.values(), *self._notes]

    def chunks(self) -> Iterator[Chunk]:
        for lines, cells in self.table.chunks():
            x, y, weights = (
                [read(self._tidy(cells[column.place])) for column, read in readers.items()]
                for readers in (self._inputs, self._answers, self._weights)
            )
            if len(y) > 1:
                y = [[None if set(row) == {None} else list(row) for row in zip(*y, strict=True)]]
            ids = None if self._id is None else each(as_text)(self._tidy(cells[self._id]))
            yield Chunk(lines, self._records(x), y[0] if y else [], ids, cells, *weights)

    def labelled(self) -> Chunk:
        """Every row that has an input and an answer, all in memory. A note counts the others."""
        parts = [chunk.labelled() for chunk in self.chunks()]
        lines, x, y, ids, _, weights = (
            [value for part in column for value in part or ()]
            for column in zip(*parts, strict=True)
        )
        if not lines:
            raise BadInput("No row has both an input and an answer.")
        if left_out := self.rows - len(lines):
            self._notes.append(f"Left out {counted(left_out)} with no answer or no input.")
        return Chunk(lines, x, y, ids or None, [], weights or None)

    @contextmanager
    def naming_lines(self, rows: Chunk) -> Iterator[None]:
        """Turns an error about one of these rows into one about its line in the file."""
        try:
            yield
        except EverlearnError as error:
            if not error.row:
                raise
            raise self.table.fault(rows.lines[error.row - 1], error.reason) from None

    def _records(self, values: list[list[Any]]) -> list[Any]:
        if self._width and self._width > len(values):  # one column of lists
            return values[0]
        rows = list(zip(*values, strict=True))
        if self._width:
            return rows
        names, empty = [column.field for column in self._inputs], (None,) * len(values)
        records = map(dict, map(zip, repeat(names), rows))
        return [None if row == empty else x for row, x in zip(rows, records, strict=True)]

    def _tidy(self, cells: Sequence[str]) -> Sequence[str]:
        """Strips the cells, and empties those that hold a `--missing` word."""
        stripped = list(map(str.strip, cells))
        if self._missing.isdisjoint(stripped):
            return stripped
        return ["" if cell in self._missing else cell for cell in stripped]

    def _survey(self, columns: list[Column]) -> None:
        self.rows = last_line = 0
        with progress("Checking") as advance:
            for lines, cells in self.table.chunks():
                for column in columns:
                    column.survey.add(lines, self._tidy(cells[column.place]))
                self.rows, last_line = self.rows + len(lines), lines[-1]
                advance(len(lines))
        self.table.last_line = last_line
        if not self.rows and self._choices.targets:
            raise BadInput("The file has no rows to teach.")
        evidence: set[Shape] = set()
        for column in columns:
            column.evidence = evidence
            for family in (NUMBERS, DATES):
                if column.survey.share(family) >= 0.5:
                    evidence |= family & column.survey.examples.keys()
        is_comma = Shape.COMMA in evidence or self.table.separator == ";"
        usual = "comma" if is_comma and Shape.POINT not in evidence else "point"
        self.decimal_mark = "," if (self._choices.decimal or usual) == "comma" else "."

    def _input_fields(self, taken: set[int | None]) -> dict[int, str]:
        """Maps each input column's index to its field. `taken` are columns with other uses."""
        names, known, choices = self.table.names, self._known.fields, self._choices
        unclaimed = {folded(name): name for name in known.keys() - set(names)}
        left_out = {*self._known.get("ignore", list[str])}
        left_out -= set(map(folded, [*choices.text, *choices.number, *choices.tags]))
        # Row numbers and ids say nothing about the answer, and a network would learn them.
        no_inputs = {"", "id", "unnamed: 0", "index level 0", *left_out}
        left_out |= {folded(names[place]) for place in taken if place is not None}
        self._known.set("ignore", sorted(name for name in left_out if not NUMBERED.fullmatch(name)))
        fields, unused = {}, []
        for place, name in enumerate(names):
            if place in taken:
                continue
            field = name if name in known else unclaimed.pop(folded(name), None)
            is_new_input = folded(name) not in no_inputs and (choices.targets or self._width)
            if field is not None or is_new_input:
                fields[place] = name if field is None else field
            else:
                unused.append(name)
        shared = [name for name in fields.values() if name in known]
        if known and not shared:
            raise BadInput(
                f"The model's fields are {listed(known)}, but the columns are {listed(names)}. "
                "Rename the columns to match."
            )
        if not fields:
            raise BadInput(f"No column is left to learn from. The file has {listed(names)}.")
        if not choices.any_columns:
            self._check_fit(shared, len(fields) + len(list(filter(None, unused))))
        if unused:
            self._notes.append(f"Not used: {listed(unused)}.")
        if absent := [name for name in known if name not in shared]:
            self._notes.append(f"The model also knows {listed(absent)}, which these rows lack.")
        return fields

    def _check_fit(self, shared: list[str], columns: int) -> None:
        """Refuses what is probably another model's file, or the wrong column of answers."""
        known, override = list(self._known.fields), "or pass --any-columns if this is meant."
        for name in (self.table.names[self.table.column(given)] for given in self._choices.targets):
            if match(name, known):
                raise BadInput(
                    f"{shown(name)} is one of the model's inputs, so it is unlikely to hold the "
                    f"answers. Check --target, {override}"
                )
        if 2 * len(shared) < min(len(known), columns):
            raise BadInput(
                f"The file shares only {listed(shared)} with the model, whose fields are "
                f"{listed(known)}. Check the file and the model's name, {override}"
            )

    @contextmanager
    def _noting_fault(self) -> Iterator[None]:
        """Collects the error and goes on, so that one message can name every bad column."""
        try:
            yield
        except BadInput as fault:
            self._faults.append(str(fault))

    def _input_readers(self, columns: list[Column]) -> dict[Column, Reader]:
        if not (self._width or self._known.fields) and len(columns) > MOST_FIELDS:
            self._width = len(columns)
        if self._width:
            return self._vector_readers(columns, self._width)
        readers, new = {}, dict[str, list[str]]()
        for column in columns:
            if kind := self._known.fields.get(name := column.field) or column.kind():
                with self._noting_fault():
                    readers[column] = column.reader(kind)
            if not column.is_known:
                words = KIND_WORDS.get(kind or "", "Empty, so not used")
                new.setdefault("Dates" if column.saved.holds == "dates" else words, []).append(name)
        if not readers and not self._faults:
            raise BadInput(f"There are no values in {listed(c.name for c in columns)} to use.")
        prefix = "New columns. " if self._known.fields else ""
        self._notes += [f"{prefix}{kind}: {listed(names)}." for kind, names in new.items()]
        return readers

    def _vector_readers(self, columns: list[Column], width: int) -> dict[Column, Reader]:
        """For a model that takes a list of numbers: it has no field names, so order counts."""
        lists = [column for column in columns if list(column.survey.list_lengths) == [width]]
        if len(lists) == 1 and width > 1:
            return {lists[0]: lists[0].reader("list")}
        if len(columns) > width:
            columns = [column for column in columns if column.kind() != "string"]
        names, readers = listed(column.name for column in columns), {}
        if len(columns) != width:
            raise BadInput(
                f"The model takes {width} numbers a row, but the file has {len(columns)}: {names}. "
                "Leave out the target and any other extra column with --ignore."
            )
        for column in columns:
            with self._noting_fault():
                if gaps := column.survey.gaps:
                    problem = f"{shown(column.name)} has no value, and this model needs them all."
                    raise self.table.fault(min(gaps.values()).line, problem)
                readers[column] = column.reader("number")
        self._notes.append(f"The model takes a list of numbers, so order counts: {names}.")
        return readers

    def _weight_reader(self, column: Column) -> Reader:
        read = column.reader("number")
        for lines, cells in self.table.chunks():
            texts = self._tidy(cells[column.place])
            for line, text, weight in zip(lines, texts, read(texts), strict=True):
                if weight is not None and weight <= 0:
                    raise column.fault(Cell(line, text), "but a weight must be above 0.")
        return read

    def _answer_readers(self, columns: list[Column], task: Task | None) -> dict[Column, Reader]:
        if columns and not any(column.survey.examples for column in columns):
            raise BadInput(f"No row has a value for {listed(self._choices.targets)}.")
        if task in ("classification", "multilabel") and columns[1:]:
            raise BadInput("A model that classifies has one --target.")
        readers = {}
        for column in columns:
            with self._noting_fault():
                self.task: Task = task or targets.implied_task(columns)
                readers[column] = targets.reader(column, self.task)
        return readers
