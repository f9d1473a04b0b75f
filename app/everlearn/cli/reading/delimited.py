"""CSV and TSV, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from everlearn.cli.reading.spellings import NUMBERS, Shape, shape_of
from everlearn.cli.reading.table import BadInput, Row, Table, folded, shown

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for one column, in which a comma is only text
HEAD_LINES = 50
LONGEST_CELL = 2**20
NUMBERED = re.compile(r"column\d+")
TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Header(NamedTuple):
    separator: str
    line: int
    cells: list[str]


class Delimited(Table):
    def __init__(
        self, open_text: Callable[[], TextIO], expected: Collection[str], quotes: bool
    ) -> None:
        """`expected` names columns that the header probably has."""
        csv.field_size_limit(LONGEST_CELL)
        self._open, self._quotes = open_text, quotes
        with open_text() as file:
            head = list(islice(file, HEAD_LINES))
        if not "".join(head).strip():
            raise BadInput("The file is empty.")
        parsed = {separator: self._head(head, separator) for separator in SEPARATORS}
        named = _naming(parsed, {folded(name) for name in expected})
        separator, line, cells = named or _likeliest(parsed)
        super().__init__([cell.strip() for cell in cells], separator=separator)
        self._header, self._start = cells, line + 1
        while not self.names[-1]:
            self.names.pop()
        if len(cells) == 1:
            self.separator = NO_SEPARATOR
        if not named and (_is_data(self.names) or any(map(NUMBERED.fullmatch, expected))):
            self.names = [f"column{n}" for n in range(1, len(cells) + 1)]
            self._header, self._start = [], line
            self.notes["header"] = "The file has no header, so its columns are column1 and so on."
        if parsed[separator][0][0] < line:
            self.notes["title"] = f"The table starts on line {line}; what is above was left out."
        for name, count in Counter(self.names).items():
            if name and count > 1:
                raise self.fault(line, f"two columns are named {shown(name)}. Rename one.")

    def rows(self) -> Iterator[Row]:
        width, padded, last = len(self.names), None, None
        with self._open() as file:
            for row in self._parse(
                file, self.separator or NO_SEPARATOR, strict=True, start=self._start
            ):
                line, cells = row
                if cells == self._header:
                    self.notes["repeat"] = "Repeats of the header were left out."
                    continue
                padded = padded or len(cells)
                if len(cells) != width:
                    # Empty cells at the end are harmless, unless only some rows have them.
                    if len(cells) < width or len(cells) != padded or "".join(cells[width:]).strip():
                        raise self._ragged(line, cells)
                    row = line, cells[:width]
                if last:
                    yield last
                last = row
        if last and _is_total(last[1]):
            self.notes["total"] = f"Line {last[0]} holds totals, and was left out."
        elif last:
            yield last

    def _head(self, lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
        return list(self._parse(lines, separator, strict=False))

    def _parse(
        self, lines: Iterable[str], separator: str, strict: bool, start: int = 1
    ) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty."""
        reader = csv.reader(
            islice(lines, start - 1, None),
            delimiter=separator,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE,
        )
        line = start
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield line, cells
                line = start + reader.line_num
        except csv.Error as error:
            raise BadInput(
                f"Line {line}: a cell opens with a quote and does not close with one, or is over "
                f'{LONGEST_CELL:,} characters ({error}). Write a quote in a cell as "", or pass '
                "--no-quotes if quotes are only text in this file."
            ) from None

    def _ragged(self, line: int, cells: list[str]) -> BadInput:
        advice = (
            "Put quotes around a value that holds the separator, and name every column."
            if len(cells) > len(self.names)
            else "Add the missing separators, or remove the line."
        )
        text = shown((self.separator or "").join(cells))
        return self.fault(
            line, f"the header has {len(self.names)} cells, but {text} has {len(cells)}. {advice}"
        )


def _naming(parsed: dict[str, list[tuple[int, list[str]]]], expected: set[str]) -> Header | None:
    """The row, under any separator, that holds the most of the expected names."""

    def merit(header: Header) -> tuple[int, bool, int]:
        names = {folded(cell) for cell in header.cells} - {""}
        return len(names & expected), len(names) > 1, -header.line

    rows = (Header(separator, *row) for separator, rows in parsed.items() for row in rows)
    best = max(rows, key=merit)
    # Right below a full row, the name is more likely a value than a column's.
    for line, cells in parsed[best.separator]:
        if line == best.line - 1 and len(cells) == len(best.cells) > 1 and all(cells):
            return None
    return best if merit(best)[0] else None


def _likeliest(parsed: dict[str, list[tuple[int, list[str]]]]) -> Header:
    """The first well-filled row of the usual width, under the separator that fits most rows."""

    def usual(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for _, cells in parsed[separator] if len(cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    # Where both fit, the commas are decimal ones.
    separator = max(SEPARATORS, key=lambda each: (usual(each)[0], each != ",", bool(parsed[each])))
    width = usual(separator)[1]
    for line, cells in parsed[separator]:
        if len(cells) == width and 2 * sum(bool(cell.strip()) for cell in cells) > width:
            return Header(separator, line, cells)
    return Header(separator, *parsed[separator][0])


def _is_data(names: list[str]) -> bool:
    is_counting = names == [str(n) for n in range(len(names))]  # as pandas names an array's
    numbers = [shape for shape in map(shape_of, names) if shape in NUMBERS]
    has_fractions = 2 * len(numbers) > len(names) and set(numbers) != {Shape.WHOLE}
    return not is_counting and (has_fractions or len(numbers) == len(names))


def _is_total(cells: Iterable[str]) -> bool:
    first, *others = (cell.strip() for cell in cells if cell.strip())
    return bool(TOTAL.fullmatch(first) and others) and all(shape_of(c) in NUMBERS for c in others)
