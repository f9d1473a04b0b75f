"""Decides what kind each column is and how its cells are spelled, or says why it cannot."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from everlearn.cli.reading import spellings
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.spellings import DATES, NUMBERS, Shape
from everlearn.cli.reading.survey import Cell, Survey
from everlearn.cli.reading.table import BadInput, Table, folded, shown

Reader = Callable[[Sequence[str]], list[Any]]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Whether some postcodes have a leading zero or a letter is an accident of the file.
POSTCODE = re.compile(r"\b(zip|post ?code|postal|zipcode|plz)\b")
DATED = re.compile(r"\b(date|datetime|timestamp)\b|ed (at|on)$|^(created|updated|opened)$")
SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")
AMOUNTS = NUMBERS | {Shape.CODE}


@dataclass
class Columns:
    """The surveyed columns of a table, by their place in it."""

    table: Table
    choices: Choices
    surveys: dict[int, Survey]

    def __post_init__(self) -> None:
        self._chosen = {self.table.column(name): "string" for name in self.choices.text}
        self._chosen |= {self.table.column(name): "number" for name in self.choices.number}
        self._evidence = {
            shape
            for survey in self.surveys.values()
            for family in (NUMBERS, DATES)
            if survey.is_mostly(family)
            for shape in family & survey.examples.keys()
        }

    def chosen(self, column: int) -> str | None:
        return self._chosen.get(column)

    def usual_decimal_mark(self) -> str:
        """The file's as a whole, for writing numbers beside its own."""
        if self.choices.decimal:
            return "," if self.choices.decimal == "comma" else "."
        if Shape.POINT in self._evidence:
            return "."
        return "," if Shape.COMMA in self._evidence or self.table.separator == ";" else "."

    def kind(self, column: int) -> str | None:
        """For a column that the model does not know; None while it has shown no value."""
        survey, name = self.surveys[column], self.table.names[column]
        if chosen := self.chosen(column):
            return chosen
        declared = self.table.kinds.get(name)
        if survey.examples and POSTCODE.search(folded(name)):
            return "string"
        if survey.examples and declared == "string":
            is_amount = _is_all_numbers(survey) and survey.first(NUMBERS - {Shape.WHOLE})
            return "number" if is_amount else "string"
        if not survey.examples.keys() - {Shape.NO_VALUE}:
            return None
        if declared in ("number", "boolean"):
            return declared
        if survey.is_mostly(AMOUNTS):
            is_code = Shape.CODE in survey.examples and not survey.first(NUMBERS - {Shape.WHOLE})
            is_named = len(survey.units.keys() - set(spellings.CURRENCIES)) > 1  # 1st, 2nd, 12A
            return "string" if is_code or is_named or self._day_number(column) else "number"
        if survey.examples.keys() <= {Shape.BOOLEAN, Shape.NO_VALUE}:
            return "boolean"
        return "list" if survey.is_mostly([Shape.LIST]) else "string"

    def reader(self, column: int, kind: str, known: bool) -> Reader:
        """Raises unless every cell can be read as this kind. `known`: the model has fixed it."""
        if known and self.chosen(column) not in (None, kind):
            name = shown(self.table.names[column])
            raise BadInput(f"The model was taught {name} as a {kind}, and that cannot change.")
        if kind == "string":
            return self._strings(column, known)
        if kind == "number":
            return self._numbers(column, known)
        survey = self.surveys[column]
        if kind == "list":
            self._only(column, {Shape.LIST}, "list of numbers", known)
            if len(survey.list_lengths) > 1:
                first, other, *_ = survey.list_lengths.values()
                raise self.fault(column, other, f"which is not as long as on line {first.line}.")
            return self.each(spellings.numbers)
        for cell in survey.values.values():
            if cell.text.lower() not in spellings.BOOLEANS.keys() | spellings.NO_VALUES:
                raise self._misfit(column, cell, "true or false", known)
        return self.each(lambda text: spellings.BOOLEANS.get(text.lower()))

    def each(self, read: Callable[[str], Any]) -> Reader:
        """A reader that works out each different cell once."""
        blank = {"", *self.choices.missing}

        def reader(cells: Sequence[str]) -> list[Any]:
            values = {
                raw: None if (text := raw.strip()) in blank else read(text) for raw in set(cells)
            }
            return list(map(values.__getitem__, cells))

        return reader

    def fault(self, column: int, cell: Cell, problem: str) -> BadInput:
        name = shown(self.table.names[column])
        return self.table.fault(cell.line, f"{name} is {shown(cell.text)}, {problem}")

    def option(self, flag: str, column: int) -> str:
        return f"--{flag} {_quoted(self.table.names[column])}"

    def _numbers(self, column: int, known: bool) -> Reader:
        survey = self.surveys[column]
        self._only(column, AMOUNTS, "number", known)
        if len(survey.units) > 1:
            first, other, *_ = survey.units.values()
            problem = f"but on line {first.line} it is {shown(first.text)}. Use one unit."
            raise self.fault(column, other, problem)
        for unit, cell in survey.units.items():
            if unit not in spellings.CURRENCIES and not self.chosen(column):
                as_text = "" if known else f", or {self.option('text', column)} to read it as text"
                advice = f"Pass {self.option('number', column)} to drop the unit{as_text}."
                raise self.fault(column, cell, f"a number with a unit. {advice}")
        mark = self._decimal_mark(column)
        if survey.is_plain and mark == ".":
            return lambda cells: msgspec.json.decode(f"[{','.join([c or 'null' for c in cells])}]")
        return self.each(lambda text: spellings.number(text, mark))

    def _decimal_mark(self, column: int) -> str:
        if self.table.kinds.get(self.table.names[column]) == "number":
            return "."
        marks = {"point": Shape.POINT, "comma": Shape.COMMA}
        if mark := self._convention(column, marks, self.choices.decimal, "decimal"):
            return "." if mark == "point" else ","
        elsewhere, survey = self._evidence & set(marks.values()), self.surveys[column]
        if elsewhere == {Shape.POINT}:
            return "."
        # Points are decimal unless the file has a sign of the lands where they part thousands.
        is_continental = self.table.separator == ";"
        if elsewhere == {Shape.COMMA} and (
            is_continental or not survey.first([Shape.POINT_OR_THOUSANDS])
        ):
            return ","
        doubtful = [Shape.COMMA_OR_THOUSANDS]
        if is_continental or Shape.COMMA in elsewhere:
            doubtful.append(Shape.POINT_OR_THOUSANDS)
        if cell := survey.first(doubtful):
            readings = " or ".join(str(spellings.number(cell.text, mark)) for mark in ".,")
            advice = "Name the decimal mark: --decimal point or --decimal comma."
            raise self.fault(column, cell, f"which could be {readings}. {advice}")
        return "."

    def _strings(self, column: int, known: bool) -> Reader:
        survey = self.surveys[column]
        if self.chosen(column):
            return self.each(as_text)
        options = " or ".join(self.option(flag, column) for flag in ("number", "text"))
        if cell := self._day_number(column):
            advice = f"Format the column as dates, or pass {options}."
            raise self.fault(column, cell, f"which looks like a spreadsheet's day number. {advice}")
        is_open = not known and not POSTCODE.search(folded(self.table.names[column]))
        if is_open and _is_all_numbers(survey) and (cell := survey.first(NUMBERS)):
            raise self.fault(column, cell, f"a number stored as text. Pass {options}.")
        if not survey.is_mostly(DATES):
            return self.each(as_text)
        orders = {"day-first": Shape.DAY_FIRST, "month-first": Shape.MONTH_FIRST}
        order = self._convention(column, orders, self.choices.dates, "dates")
        elsewhere = [name for name, shape in orders.items() if shape in self._evidence]
        if not order and len(elsewhere) == 1:
            order = elsewhere[0]
        if not order and (cell := survey.first([Shape.DAY_OR_MONTH_FIRST])):
            readings = " or ".join(str(spellings.date(cell.text, each)) for each in (True, False))
            advice = "Pass --dates day-first or --dates month-first."
            raise self.fault(column, cell, f"which could be {readings}. {advice}")
        return self.each(lambda text: spellings.date(text, order == "day-first") or as_text(text))

    def _day_number(self, column: int) -> Cell | None:
        survey = self.surveys[column]
        if DATED.search(folded(self.table.names[column])) and survey.is_mostly(NUMBERS):
            cell = survey.first(NUMBERS)
            return cell if cell and SERIAL_DATE.fullmatch(cell.text) else None
        return None

    def _convention(
        self, column: int, shapes: dict[str, Shape], chosen: str | None, flag: str
    ) -> str | None:
        """Which of two ways of writing the column follows, if the option or its cells tell."""
        examples = self.surveys[column].examples
        found = sorted(
            (examples[shape], name) for name, shape in shapes.items() if shape in examples
        )
        for cell, name in found:
            if chosen not in (None, name):
                raise self.fault(column, cell, f"which does not fit --{flag} {chosen}.")
        if len(found) > 1:
            (first, _), (other, _) = found
            problem = f"but on line {first.line} it is {shown(first.text)}. Write them one way."
            raise self.fault(column, other, problem)
        return chosen or (found[0][1] if found else None)

    def _only(self, column: int, shapes: Iterable[Shape], kind: str, known: bool) -> None:
        if cell := self.surveys[column].first(set(Shape) - {*shapes, Shape.NO_VALUE}):
            raise self._misfit(column, cell, f"a {kind}", known)

    def _misfit(self, column: int, cell: Cell, kind: str, known: bool) -> BadInput:
        advice = f"Correct it, or pass --missing {_quoted(cell.text)} if it means no value"
        if known:
            return self.fault(column, cell, f"but the model takes {kind} there. {advice}.")
        advice += f", or {self.option('text', column)} to read the column as text"
        return self.fault(column, cell, f"but should be {kind} like the others. {advice}.")


def _is_all_numbers(survey: Survey) -> bool:
    return survey.examples.keys() <= NUMBERS | {Shape.NO_VALUE} and not survey.units


def as_text(text: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it as a formula."""
    if text[0] == "'" and text[1:].startswith(FORMULA_STARTS):
        text = text[1:]
    return unicodedata.normalize("NFC", text)


def _quoted(word: str) -> str:
    return shlex.quote(word) if word.isprintable() and len(word) <= 60 else "VALUE"
