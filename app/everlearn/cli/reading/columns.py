"""Infers a column's type and format, and builds its parser or says why there can be none."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from statistics import median
from typing import Any

import msgspec

from everlearn.cli.reading import iso_dates, lists, spellings
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.known import ColumnFormat, KnownModel
from everlearn.cli.reading.spellings import DATES, NUMBERS, SCALES, WHOLES, Shape
from everlearn.cli.reading.survey import Cell, Survey
from everlearn.cli.reading.text_table import TextTable, folded
from everlearn.cli.terminal import BadInput, shown
from everlearn.limits import CLASSES
from everlearn.records import LONGEST_TEXT

Reader = Callable[[Sequence[str]], list[Any]]

MOST_VALUES = CLASSES + 1  # so that too many can be noticed
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Postcodes are always text, even in a file where all of them happen to look like numbers.
POSTCODE = re.compile(r"\b(zip|post ?code|postal|zipcode|plz)\b")
DATED = re.compile(r"\b(date(time)?|timestamp)\b|ed (at|on)$|^(created|updated|opened|day|datum)$")
SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # Excel's count of days, from 1954 to 2091
NO_FRACTION = re.compile(r"\.0+(?=,)")
AMOUNTS = NUMBERS | {Shape.CODE}
MARKS = {"point": Shape.POINT, "comma": Shape.COMMA}
ORDERS = {"day-first": Shape.DAY_FIRST, "month-first": Shape.MONTH_FIRST}


class Column:
    def __init__(
        self, table: TextTable, choices: Choices, known: KnownModel, place: int, role: str | int
    ) -> None:
        """`role` is an input's field name, or an answer's number, counting from 1."""
        self.table, self.choices, self.known = table, choices, known
        self.place, self.name, self.field = place, table.names[place], str(role)
        is_answer = isinstance(role, int)
        self.key = f"answer:{role}" if is_answer else f"field:{role}"
        self.saved = known.get(self.key, ColumnFormat)  # updated as it is decided
        self.survey = Survey(MOST_VALUES) if is_answer else Survey()
        self.is_known = (
            known.has_answers if is_answer else bool(role in known.fields or known.width)
        )
        self.evidence: set[Shape] = set()  # how numbers and dates are written across the file
        given = {"string": choices.text, "number": choices.number, "tags": choices.tags}
        kinds = {table.column(name): kind for kind in given for name in given[kind]}
        self.chosen, self.is_numeric = kinds.get(self.place), False

    def kind(self) -> str | None:
        """The type that the user chose or the cells suggest, or None if it has no values."""
        survey, types = self.survey, self.table.types.get(self.name)
        shapes, units = survey.examples.keys() - {Shape.NO_VALUE}, survey.units.keys() - {""}
        if self.chosen or not shapes:
            return self.chosen or ("string" if survey.examples and types == {str} else None)
        if lists.are_bracketed_words(survey.values.keys() - survey.gaps.keys()):
            return "tags"
        if POSTCODE.search(folded(self.name)) or self._has_digit_dates() or self._day_number():
            return "string"
        is_amount = survey.currencies or units <= {"%"} or _are_scales(units)
        if types == {str}:  # digits that JSON or Parquet stores as strings are often codes
            is_plain = shapes <= WHOLES and not units and not survey.currencies
            return "number" if shapes <= NUMBERS and is_amount and not is_plain else "string"
        # Also count distinct values, since one word such as "unknown" may fill most rows.
        words = (text for text in survey.values if spellings.shape_of(text) not in NUMBERS)
        if survey.share(AMOUNTS) >= 0.5 or (len(survey.values) > 20 and len(list(words)) <= 2):
            is_code = Shape.CODE in shapes and not shapes & (NUMBERS - WHOLES) and types != {int}
            is_named = len(units) > 1 and not is_amount  # 1st, 2nd, 12A
            return "string" if is_code or is_named else "number"
        if shapes == {Shape.BOOLEAN}:
            return "boolean"
        return "list" if survey.share([Shape.LIST]) >= 0.5 else "string"

    def reader(self, kind: str) -> Reader:
        """Raises unless every cell can be read as this kind."""
        if self.is_known and self.chosen not in (None, kind):
            taught = kind if kind == "tags" else f"a {kind}"
            raise BadInput(f"The model was taught {shown(self.name)} as {taught}, for good.")
        if kind == "string":
            return self._strings()
        if kind == "number":
            return self._numbers()
        if kind == "tags":
            return each(lambda text: lists.split(as_text(text)))
        if kind == "list":
            self._only({Shape.LIST}, "a list of numbers")
            self._one_of(self.survey.list_lengths.values(), "Make the lists equally long.")
            return each(spellings.numbers)
        for cell in self.survey.values.values():
            if cell.text.lower() not in spellings.BOOLEANS.keys() | spellings.NO_VALUES:
                raise self._misfit(cell, "true or false")
        return each(lambda text: spellings.BOOLEANS.get(text.lower()))

    def fault(self, cell: Cell, problem: str) -> BadInput:
        return self.table.fault(cell.line, f"{shown(self.name)} is {shown(cell.text)}, {problem}")

    def option(self, *flags: str) -> str:
        return " or ".join(f"--{flag} {_quoted(self.name)}" for flag in flags)

    def _numbers(self) -> Reader:
        self._only(AMOUNTS, "a number")
        self._settle_units()
        mark, gaps = self._decimal_mark(), dict.fromkeys(self.survey.gaps, "null")
        self.is_numeric = mark == "."
        one_by_one = each(lambda text: spellings.number(text, mark, self.saved.scaled))
        to_json = str.maketrans(f"{mark}\0", ".,", ",.".replace(mark, "") + "%$€£")

        def reader(cells: Sequence[str]) -> list[Any]:
            """Parses the cells as one JSON list where possible, which is far faster."""
            text = "\0".join([*(map(gaps.get, cells, cells) if gaps else cells), ""])
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(f"[{NO_FRACTION.sub('', text.translate(to_json))[:-1]}]")
            return one_by_one(cells)

        return reader

    def _settle_units(self) -> None:
        """Check that the units agree with each other and the model's, and if K or M multiply."""
        survey, saved = self.survey, self.saved
        units = {unit: cell for unit, cell in survey.units.items() if unit}
        self._one_of(survey.currencies.values(), "Use one unit.")
        for currency, cell in survey.currencies.items():
            if saved.currency not in ("", currency) and not self.chosen:
                raise self._other_unit(cell, saved.currency)
            saved.currency = saved.currency or currency
        if units and _are_scales(units) and not saved.unit:
            is_varied = len({unit.lower() for unit in survey.units}) > 1
            is_varied &= not (len(units) == 1 and units.keys() <= {"m", "t"})  # metres and tonnes
            is_clear = survey.currencies or (len(units) > 1 and {"k", "K"} & units.keys())
            saved.scaled |= is_varied if self.chosen else bool(is_clear)
            if saved.scaled:
                return
        self._one_of(units.values(), "Use one unit.")
        for unit, cell in units.items():
            if not (self.chosen or unit == saved.unit or (unit == "%" and not self.is_known)):
                raise self._other_unit(cell, saved.unit)
            saved.unit = saved.unit or unit
        texts = (text.replace(",", ".") for text in survey.values if not spellings.measure(text)[1])
        sizes = (abs(spellings.number(text, ".") or 0) for text in texts)
        if saved.unit == "%" and not self.chosen and median([*filter(None, sizes)] or [1]) < 1:
            advice = f"Write it with %, or pass {self.option('number')} if it is no fraction."
            raise self.fault(survey.units[""], f"but the column holds percentages. {advice}")

    def _other_unit(self, cell: Cell, taught: str) -> BadInput:
        problem = f"but the model was taught {taught}" if taught else "a number with a unit"
        other = "" if self.is_known else f", or {self.option('text')} to read it as text"
        return self.fault(cell, f"{problem}. Pass {self.option('number')} to take it{other}.")

    def _decimal_mark(self) -> str:
        """Raises if a number such as 1,234 is ambiguous and nothing else shows the mark."""
        separator, kept = self.table.separator or "", self.known.get("decimal", dict[str, str])
        if self.table.types.get(self.name, {str}) & {float, Decimal}:
            self._only(AMOUNTS - {Shape.COMMA}, "a number")
            return "."
        # 1.234 is taken to have a decimal point, unless the file looks European.
        is_continental = (
            separator == ";" or "comma" in kept.values() or Shape.COMMA in self.evidence
        )
        doubtful = [Shape.COMMA_OR_THOUSANDS]
        # Nor is that assumed of 450.000 typed on the command line, with no other rows to go by.
        if is_continental or "€" in self.survey.currencies or self.table.unit == "argument":
            doubtful.append(Shape.POINT_OR_THOUSANDS)
        is_torn = separator != ";" and self.survey.first(doubtful[1:])
        elsewhere = self.evidence - {Shape.COMMA} if is_torn else self.evidence
        way = self._way("decimal", MARKS, elsewhere, kept.get(separator))
        if not way and (cell := self.survey.first(doubtful)):
            readings = " or ".join(str(spellings.number(cell.text, mark)) for mark in ".,")
            advice = "Name the decimal mark: --decimal point or --decimal comma."
            raise self.fault(cell, f"which could be {readings}. {advice}")
        if way and separator:
            self.known.set("decimal", kept | {separator: way})
        return "," if way == "comma" else "."

    def _strings(self) -> Reader:
        survey, saved = self.survey, self.saved
        if self.chosen and not saved.holds:
            saved.holds = "text"
        if self.chosen or saved.holds == "text":
            return each(as_text)
        options = self.option("number", "text")
        if cell := self._day_number():
            advice = f"Format the column as dates, or pass {options}."
            raise self.fault(cell, f"which looks like a spreadsheet's day number. {advice}")
        if saved.holds or survey.share(DATES) >= 0.5 or self._has_digit_dates():
            return self._dates()
        is_open = not self.is_known and not POSTCODE.search(folded(self.name))
        if is_open and survey.share(WHOLES) == 1 and survey.units.keys() == {""}:
            raise self.fault(survey.units[""], f"a number stored as text. Pass {options}.")
        return each(as_text)

    def _dates(self) -> Reader:
        saved: Any = self.saved
        # If the field was taught through the API, send dates in the form that was used there.
        is_inherited = self.is_known and not saved.holds
        if is_inherited and self.known.has_no_dates(self.field):
            return each(as_text)
        is_unreadable = self.survey.share([Shape.WHOLE_OR_DATE, *DATES]) < 0.5
        if is_unreadable and (
            cell := self.survey.first([Shape.TEXT, *NUMBERS - {Shape.WHOLE_OR_DATE}])
        ):
            raise self._misfit(cell, "a date")
        order = self._way("dates", ORDERS, self.evidence, saved.order)
        if not order and (cell := self.survey.first([Shape.DAY_OR_MONTH_FIRST])):
            readings = " or ".join(str(iso_dates.iso(cell.text, first)) for first in (True, False))
            advice = "Pass --dates day-first or --dates month-first."
            raise self.fault(cell, f"which could be {readings}. {advice}")
        saved.holds, saved.order = "dates", order

        def read(text: str) -> str | None:
            if is_inherited and iso_dates.ISO.match(text):
                return str(text)
            found = len(text) <= spellings.LONGEST and iso_dates.iso(text, order == "day-first")
            return found or (None if text in self.survey.gaps else as_text(text))

        return each(read)

    def _has_digit_dates(self) -> bool:
        """Whether it holds dates written as 20240131."""
        share = self.survey.share([Shape.WHOLE_OR_DATE, *DATES])
        is_dated = share == 1 or (share >= 0.5 and DATED.search(folded(self.name)))
        return bool(is_dated) and Shape.WHOLE_OR_DATE in self.survey.examples

    def _day_number(self) -> Cell | None:
        """A cell such as 45322, if this is a column of dates that lost their format in Excel."""
        is_dated = self.saved.holds == "dates" or DATED.search(folded(self.name))
        cell = is_dated and self.survey.share(NUMBERS) >= 0.5 and self.survey.first(NUMBERS)
        return cell if cell and SERIAL_DATE.fullmatch(cell.text) else None

    def _way(
        self, flag: str, ways: dict[str, Shape], elsewhere: set[Shape], kept: str | None
    ) -> str | None:
        """The decimal mark or date order: by the option, this column, the others, or the model."""
        chosen, examples = getattr(self.choices, flag), self.survey.examples
        found = {way: examples[shape] for way, shape in ways.items() if shape in examples}
        for way, cell in found.items():
            if chosen not in (None, way):
                raise self.fault(cell, f"which does not fit --{flag} {chosen}.")
        self._one_of(found.values(), "Write them one way.")
        others = [way for way, shape in ways.items() if shape in elsewhere]
        return chosen or next(iter(found), others[0] if len(others) == 1 else kept)

    def _one_of(self, cells: Iterable[Cell], advice: str) -> None:
        """Each cell shows a different way of writing. Raises if there is more than one."""
        if len(found := sorted(cells)) > 1:
            where = f"{self.table.unit} {found[0].line}"
            raise self.fault(found[1], f"but on {where} it is {shown(found[0].text)}. {advice}")

    def _only(self, shapes: set[Shape], kind: str) -> None:
        if cell := self.survey.first(set(Shape) - {*shapes, Shape.NO_VALUE}):
            raise self._misfit(cell, kind)

    def _misfit(self, cell: Cell, kind: str) -> BadInput:
        advice = f"Correct it, or pass --missing {_quoted(cell.text)} if it means no value"
        if self.is_known:
            return self.fault(cell, f"but the model takes {kind} there. {advice}.")
        advice += f", or {self.option('text')} to read the column as text"
        return self.fault(cell, f"but should be {kind} like the others. {advice}.")


def each(read: Callable[[str], Any]) -> Reader:
    """A reader that parses each distinct cell once, and gives None for an empty one."""

    def reader(cells: Sequence[str]) -> list[Any]:
        values = {text: read(text) if text else None for text in set(cells)}
        return list(map(values.__getitem__, cells))

    return reader


def as_text(text: str) -> str:
    """Normalised text, less any apostrophe that was added to stop it running as a formula."""
    if text[0] == "'" and text[1:].startswith(FORMULA_STARTS):
        text = text[1:]
    return unicodedata.normalize("NFC", str(text))[:LONGEST_TEXT]


def _are_scales(units: Iterable[str]) -> bool:
    return all(unit.lower() in SCALES for unit in units)


def _quoted(word: str) -> str:
    return shlex.quote(word) if word.isprintable() and len(word) <= 60 else "VALUE"
