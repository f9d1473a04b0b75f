"""Which columns of a table a model is sent, and as what."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from everlearn.cli.reading import targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Columns, Reader, as_text
from everlearn.cli.reading.spellings import DATES, Shape
from everlearn.cli.reading.survey import Survey
from everlearn.cli.reading.table import BadInput, Chunk, Table, folded, listed, match, shown
from everlearn.client.answers import Status, Task

MOST_FIELDS = 1000  # the server's limit; more numbers than this go as one list
KIND_WORDS = {"string": "Text", "number": "Numbers", "boolean": "True or false", "list": "Lists"}


class Plan:
    """Making one reads the whole table, and raises `BadInput` if any of it cannot be used.

    A model's fields and classes fix how its columns are read. Only new ones go by their cells.
    """

    def __init__(
        self,
        table: Table,
        choices: Choices,
        status: Status | None,
        task: Task | None = None,
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        self._table, self.notes = table, list[str]()
        self._known = {field.name: field for field in status.fields} if status else {}
        self._width = status.width if status else None
        self._targets = [table.column(name) for name in choices.targets]
        self._id = None if choices.id is None else table.column(choices.id)
        taken = {*self._targets, self._id, *map(table.column, choices.ignore)}
        fields = self._fields(taken)
        if not choices.any_columns:
            self._check_fit(fields, len(table.names) - len(taken - {None}))
        surveys = {
            column: Survey(choices.missing, self._needs_values(column, fields.get(column)))
            for column in (*fields, *self._targets)
        }
        self.rows = last_line = 0
        for lines, cells in table.chunks():
            for column, survey in surveys.items():
                survey.add(lines, cells[column])
            self.rows, last_line = self.rows + len(lines), lines[-1]
            advance(len(lines))
        table.last_line = last_line
        if not self.rows and self._targets:
            raise BadInput("The file has no rows to teach.")
        columns = Columns(table, choices, surveys)
        self.decimal_mark = columns.usual_decimal_mark()
        self._read_ids = columns.each(as_text)
        self._readers = self._input_readers(columns, fields)
        self._names = [fields[column] for column in self._readers]
        if self._targets:
            self.task = (
                status.task if status else task or targets.implied_task(columns, self._targets)
            )
            self._answers = self._answer_readers(columns, status)

    def inputs(self, chunk: Chunk) -> list[Any]:
        """None for a row that has no value in any of the columns."""
        values = [read(chunk.columns[column]) for column, read in self._readers.items()]
        if self._width:
            is_listed = self._width > len(values)
            return values[0] if is_listed else list(zip(*values, strict=True))
        rows = list(zip(*values, strict=True))
        records: list[Any] = list(map(dict, map(zip, repeat(self._names), rows)))
        if all(None in column for column in values):
            empty = (None,) * len(values)
            return [None if row == empty else x for row, x in zip(rows, records, strict=True)]
        return records

    def answers(self, chunk: Chunk) -> list[Any]:
        values = [read(chunk.columns[column]) for column, read in self._answers.items()]
        if len(values) == 1:
            return values[0]
        return [None if set(row) == {None} else list(row) for row in zip(*values, strict=True)]

    def ids(self, chunk: Chunk) -> list[Any] | None:
        return None if self._id is None else self._read_ids(chunk.columns[self._id])

    def _fields(self, taken: set[int | None]) -> dict[int, str]:
        """The field that each input column is sent as."""
        names, known = self._table.names, self._known
        unclaimed = {folded(name): name for name in known.keys() - set(names)}
        fields, unused = {}, []
        for column, name in enumerate(names):
            if column in taken:
                continue
            field = name if name in known else unclaimed.pop(folded(name), None)
            # Row numbers and ids say nothing about the answer, and a network would learn them.
            is_input = folded(name) not in ("", "id", "unnamed: 0", "index level 0")
            if field is not None or (is_input and (self._targets or self._width)):
                fields[column] = name if field is None else field
            else:
                unused.append(name)
        if known and known.keys().isdisjoint(fields.values()):
            raise BadInput(
                f"The model's fields are {listed(known)}, but the columns are {listed(names)}. "
                "Rename the columns to match."
            )
        if not fields:
            raise BadInput(f"No column is left to learn from. The file has {listed(names)}.")
        if unused:
            self.notes.append(f"Not used: {listed(unused)}.")
        if absent := [name for name in known if name not in fields.values()]:
            self.notes.append(f"The model also knows {listed(absent)}, which these rows lack.")
        return fields

    def _check_fit(self, fields: dict[int, str], columns: int) -> None:
        """Refuses what is probably another model's file, or the wrong column of answers."""
        known, override = list(self._known), "or pass --any-columns if this is meant."
        for name in (self._table.names[column] for column in self._targets):
            if match(name, known):
                raise BadInput(
                    f"{shown(name)} is one of the model's inputs, so it is unlikely to hold the "
                    f"answers. Check --target, {override}"
                )
        shared = [name for name in fields.values() if name in self._known]
        if 2 * len(shared) < min(len(known), columns):
            raise BadInput(
                f"The file shares only {listed(shared)} with the model, whose fields are "
                f"{listed(known)}. Check the file and the model's name, {override}"
            )

    def _needs_values(self, column: int, field: str | None) -> bool:
        known = self._known.get(field or "")
        return column in self._targets or bool(known and known.kind == "boolean")

    def _input_readers(self, columns: Columns, fields: dict[int, str]) -> dict[int, Reader]:
        if self._width is None and not self._known and len(fields) > MOST_FIELDS:
            self._width = len(fields)
        if self._width:
            return self._vector_readers(columns, list(fields), self._width)
        readers, new = {}, dict[str, list[str]]()
        for column, name in fields.items():
            known = self._known.get(name)
            if kind := known.kind if known else columns.kind(column):
                readers[column] = columns.reader(column, kind, known=bool(known))
            if not known:
                words = KIND_WORDS.get(kind or "", "Empty, so not used")
                if columns.surveys[column].is_mostly(DATES) and not columns.chosen(column):
                    words = "Dates"
                new.setdefault(words, []).append(name)
        if not readers:
            raise BadInput(f"There are no values in {listed(fields.values())} to learn from.")
        prefix = "New columns. " if self._known else ""
        self.notes += [f"{prefix}{kind}: {listed(names)}." for kind, names in new.items()]
        return readers

    def _vector_readers(self, columns: Columns, given: list[int], width: int) -> dict[int, Reader]:
        """A model taught lists of numbers has no names to go by, so the file's order counts."""
        lists = [c for c in given if list(columns.surveys[c].list_lengths) == [width]]
        if len(lists) == 1 and width > 1:
            return {lists[0]: columns.reader(lists[0], "list", known=True)}
        if len(given) > width:
            given = [column for column in given if columns.kind(column) != "string"]
        names = listed(self._table.names[column] for column in given)
        if len(given) != width:
            raise BadInput(
                f"The model takes {width} numbers a row, but the file has {len(given)}: {names}. "
                "Leave out the target and any other extra column with --ignore."
            )
        for column in given:
            survey = columns.surveys[column]
            no_value = survey.first([Shape.NO_VALUE])
            if line := survey.first_gap or (no_value and no_value.line):
                name = shown(self._table.names[column])
                raise self._table.fault(
                    line, f"{name} has no value, and this model needs them all."
                )
        self.notes.append(f"The model takes a list of numbers, so order counts: {names}.")
        return {column: columns.reader(column, "number", known=True) for column in given}

    def _answer_readers(self, columns: Columns, status: Status | None) -> dict[int, Reader]:
        if not any(columns.surveys[column].examples for column in self._targets):
            raise BadInput(f"No row has a value for {listed(columns.choices.targets)}.")
        if self.task == "regression":
            return {column: targets.amounts(columns, column) for column in self._targets}
        column, *others = self._targets
        if others:
            raise BadInput("A model that classifies has one --target.")
        return {column: targets.labels(columns, column, status.classes if status else ())}


def expected_names(choices: Choices, status: Status | None) -> Sequence[str]:
    return [*choices.targets, *(field.name for field in (status.fields if status else ()))]
