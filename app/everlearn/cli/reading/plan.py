"""Which columns of a table a model is sent, and as what."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from everlearn.cli.reading import files, targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Column, Reader, as_text, each
from everlearn.cli.reading.grid import NUMBERED
from everlearn.cli.reading.known import Known
from everlearn.cli.reading.spellings import DATES, NUMBERS, Shape
from everlearn.cli.reading.survey import Survey
from everlearn.cli.reading.table import BadInput, Chunk, Table, folded, listed, match, shown
from everlearn.cli.terminal import progress
from everlearn.client.answers import Task

MOST_FIELDS = 1000  # the server's limit; more numbers than this go as one list
MOST_FAULTS = 50
KIND_WORDS = {"string": "Text", "number": "Numbers", "boolean": "True or false", "list": "Lists"}


class Batch(NamedTuple):
    """Some rows. An `x` or `y` is None where the row has no value for it."""

    lines: Sequence[int]
    x: list[Any]
    y: list[Any]
    ids: list[Any] | None
    columns: list[Sequence[str]]
    """The cells as the file has them."""


@contextmanager
def read(
    path: Path, choices: Choices, known: Known, task: Task | None = None, start: int = 1
) -> Iterator["Plan"]:
    """Checks a whole file for a model, and gives the plan whose `batches` are its rows."""
    with files.opened(path, [*choices.targets, *known.fields], choices) as table:
        table.first_line = start
        with progress("Checking") as advance:
            plan = Plan(table, choices, known, task, advance)
        yield plan


class Plan:
    """Making one reads the whole table, and raises `BadInput` for all that cannot be used.

    A model's fields and classes fix how its columns are read. Only new ones go by their cells.
    """

    def __init__(
        self,
        table: Table,
        choices: Choices,
        known: Known,
        task: Task | None = None,
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        self.table, self._choices, self._known, self._width = table, choices, known, known.width
        self._notes, self._faults = list[str](), list[str]()
        self._missing = missing_words(choices, known)
        self._id = None if choices.id is None else table.column(choices.id)
        answers = [table.column(name) for name in choices.targets]
        self._fields = self._input_fields({*answers, self._id, *map(table.column, choices.ignore)})
        inputs = [
            Column(table, choices, known, place, f"field:{name}", Survey(), self._has(name))
            for place, name in self._fields.items()
        ]
        outputs = [answer_column(table, choices, known, p, n) for n, p in enumerate(answers, 1)]
        self._survey(inputs + outputs, advance)
        self._inputs = self._input_readers(inputs)
        self._answers: dict[int, Reader] = {}
        if outputs:
            self._read_answers(outputs, known.status.task if known.status else task)
        if self._faults:
            more = len(self._faults[MOST_FAULTS:])
            rest = [f"Another {more:,} columns are in doubt."] * bool(more)
            raise BadInput("\n".join(self._faults[:MOST_FAULTS] + rest))
        self.numeric = {column.place for column in inputs if column.is_numeric}
        for column in inputs + outputs:
            known.set(column.key, column.habit)

    @property
    def notes(self) -> list[str]:
        return [*self.table.notes.values(), *self._notes]

    def batches(self) -> Iterator[Batch]:
        for chunk in self.table.chunks():
            x, y = (
                [read(self._cells(chunk, place)) for place, read in readers.items()]
                for readers in (self._inputs, self._answers)
            )
            if len(y) > 1:
                y = [[None if set(row) == {None} else list(row) for row in zip(*y, strict=True)]]
            ids = None if self._id is None else each(as_text)(self._cells(chunk, self._id))
            yield Batch(chunk.lines, self._records(x), y[0] if y else [], ids, chunk.columns)

    def _records(self, values: list[list[Any]]) -> list[Any]:
        if self._width and self._width > len(values):  # one column of lists
            return values[0]
        rows = list(zip(*values, strict=True))
        if self._width:
            return rows
        names, empty = [self._fields[place] for place in self._inputs], (None,) * len(values)
        records = map(dict, map(zip, repeat(names), rows))
        return [None if row == empty else x for row, x in zip(rows, records, strict=True)]

    def _cells(self, chunk: Chunk, place: int) -> list[str]:
        cells = list(map(str.strip, chunk.columns[place]))
        if self._missing and not self._missing.isdisjoint(cells):
            return ["" if cell in self._missing else cell for cell in cells]
        return cells

    def _has(self, field: str) -> bool:
        return field in self._known.fields or bool(self._known.width)

    def _survey(self, columns: list[Column], advance: Callable[[int], None]) -> None:
        self.rows = last_line = 0
        for chunk in self.table.chunks():
            for column in columns:
                column.survey.add(chunk.lines, self._cells(chunk, column.place))
            self.rows, last_line = self.rows + len(chunk.lines), chunk.lines[-1]
            advance(len(chunk.lines))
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
        """The field that each input column is sent as."""
        names, known, choices = self.table.names, self._known.fields, self._choices
        unclaimed = {folded(name): name for name in known.keys() - set(names)}
        left_out = {*self._known.get("ignore", list[str])}
        left_out -= {*map(folded, choices.text), *map(folded, choices.number)}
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
        """So that one message names every column in doubt."""
        try:
            yield
        except BadInput as fault:
            self._faults.append(str(fault))

    def _input_readers(self, columns: list[Column]) -> dict[int, Reader]:
        if not (self._width or self._known.fields) and len(columns) > MOST_FIELDS:
            self._width = len(columns)
        if self._width:
            return self._vector_readers(columns, self._width)
        readers, new = {}, dict[str, list[str]]()
        for column in columns:
            name = self._fields[column.place]
            if kind := self._known.fields.get(name) or column.kind():
                with self._noting_fault():
                    readers[column.place] = column.reader(kind)
            if not column.is_known:
                words = KIND_WORDS.get(kind or "", "Empty, so not used")
                new.setdefault("Dates" if column.habit.holds == "dates" else words, []).append(name)
        if not readers and not self._faults:
            raise BadInput(f"There are no values in {listed(self._fields.values())} to learn from.")
        prefix = "New columns. " if self._known.fields else ""
        self._notes += [f"{prefix}{kind}: {listed(names)}." for kind, names in new.items()]
        return readers

    def _vector_readers(self, columns: list[Column], width: int) -> dict[int, Reader]:
        """A model taught lists of numbers has no names to go by, so the file's order counts."""
        lists = [column for column in columns if list(column.survey.list_lengths) == [width]]
        if len(lists) == 1 and width > 1:
            return {lists[0].place: lists[0].reader("list")}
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
                readers[column.place] = column.reader("number")
        self._notes.append(f"The model takes a list of numbers, so order counts: {names}.")
        return readers

    def _read_answers(self, columns: list[Column], task: Task | None) -> None:
        if not any(column.survey.examples for column in columns):
            raise BadInput(f"No row has a value for {listed(self._choices.targets)}.")
        if task == "classification" and columns[1:]:
            raise BadInput("A model that classifies has one --target.")
        classes = self._known.status.classes if self._known.status else ()
        for column in columns:
            with self._noting_fault():
                self.task: Task = task or targets.implied_task(columns)
                is_amount = self.task == "regression"
                read = targets.amounts(column) if is_amount else targets.labels(column, classes)
                self._answers[column.place] = read


def answer_column(table: Table, choices: Choices, known: Known, place: int, number: int) -> Column:
    is_known = bool(known.status and (known.status.classes or known.status.outputs))
    survey = Survey(targets.MOST_VALUES)
    return Column(table, choices, known, place, f"answer:{number}", survey, is_known)


def missing_words(choices: Choices, known: Known) -> set[str]:
    """Those given now or before. -999 stands for -999.0 too, as other programs would save it."""
    words = sorted({*known.get("missing", list[str]), *choices.missing})
    known.set("missing", words)
    return {*words, *_spellings_of_wholes(words)}


def _spellings_of_wholes(words: Iterable[str]) -> Iterator[str]:
    for found in filter(None, (re.fullmatch(r"(-?\d+)([.,]0+)?", word) for word in words)):
        yield found[1]
        yield from (f"{found[1]}{mark}{'0' * zeros}" for mark in ".," for zeros in (1, 2, 4, 5, 6))
