"""Finds the header and rows of a CSV file or sheet, and skips titles, comments and totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from everlearn.cli.reading.spellings import DATES, NUMBERS, Shape, shape_of
from everlearn.cli.reading.text_table import MOST_COLUMNS, Empty, Row, TextTable, named
from everlearn.cli.terminal import shown

HEAD_ROWS = 100
MOST_FOOTNOTES = 30
NUMBERED = re.compile(r"column\d+")
TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class Grid(TextTable):
    """Rows of cells with a header somewhere near the top: a CSV file or a sheet."""

    def __init__(self, expected: Collection[str], unit: str, separator: str | None) -> None:
        super().__init__([], unit=unit, separator=separator)
        if not (head := list(islice(filter(_is_filled, self.cells(None)), HEAD_ROWS))):
            raise Empty
        header = _header_by_names(head, expected)
        line, self._header = header or _header_by_fullness(head)
        self.names, self.start = [cell.strip() for cell in self._header], line + 1
        self.names[0] = self.names[0].removeprefix("# ")  # as NumPy writes a header
        self._has_comments = any(_is_comment(cells) for n, cells in head if n < line)
        if not header and (_is_data(self.names) or any(map(NUMBERED.fullmatch, expected))):
            self.names = [f"column{n}" for n in range(1, len(self.names) + 1)]
            self._header, self.start = [], line
            self.notes["header"] = "The file has no header, so its columns are column1 and so on."
        if head[0][0] < line:
            self.notes["title"] = f"The table starts on {unit} {line}; what is above was left out."
        self.width = len(self.names)
        self.first_rows = [cells for n, cells in head if n >= self.start]
        self._first_cell = next((row[0].strip() for row in self.first_rows), "")

    def cells(self, start: int | None) -> Iterator[Row]:
        """Every row from line `start`, empty ones too. With None, all rows, parsed leniently."""
        raise NotImplementedError

    def check_width(self, line: int, cells: Sequence[str]) -> None:
        """Raises if a row with more or fewer cells than the header cannot be trusted."""

    def rows(self) -> Iterator[Row]:
        if twice := [name for name, count in Counter(self.names).items() if name and count > 1]:
            raise self.fault(
                self.start - 1, f"two columns are named {shown(twice[0])}. Rename one."
            )
        held: list[Row] = []  # the latest row and any footnotes, held in case they end the file
        for row in filter(_is_filled, self.cells(self.start)):
            line, cells = row
            if cells == self._header:
                self.notes["repeat"] = "Repeats of the header were left out."
            elif cells[0].startswith("#") and self._is_remark(cells):
                self.notes.setdefault("#", f"Comments were left out, from {self.unit} {line} on.")
            else:
                if len(cells) > MOST_COLUMNS:
                    raise self.fault(line, f"it has over {MOST_COLUMNS:,} cells.")
                if len(cells) != self.width:
                    self.check_width(line, cells)
                    self.names += [""] * (len(cells) - len(self.names))
                if not (0 < len(held) <= MOST_FOOTNOTES and _is_footnote(cells, held[0][1])):
                    yield from held
                    held = []
                held.append(row)
        if held[1:]:
            self.notes["foot"] = f"The notes from {self.unit} {held[1][0]} on were left out."
        if held and _is_total(held[0][1]):
            self.notes["total"] = f"The totals on {self.unit} {held[0][0]} were left out."
        else:
            yield from held[:1]

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """Whether a row that starts with # is a comment, and not a value such as `#fff`."""
        is_spaced, is_ragged = cells[0][1:2] in " #", len(cells) != self.width
        is_misfit = is_spaced and shape_of(self._first_cell) in NUMBERS | DATES
        return is_spaced + is_ragged + is_misfit + self._has_comments >= 2


def _header_by_names(head: list[Row], expected: Collection[str]) -> Row | None:
    """The header, found as the row with the most of the expected column names."""

    def merit(row: Row) -> tuple[int, bool, bool]:
        return named(row[1], expected), not _is_comment(row[1]), any(row[1][1:])

    line, cells = best = max(head, key=merit)
    above = dict(head).get(line - 1, ())
    # A single match right below a full row is more likely a value than a column's name.
    is_value = len(above) == len(cells) > 1 and all(above) and not _is_comment(above)
    return best if merit(best)[0] > is_value else None


def _header_by_fullness(head: list[Row]) -> Row:
    """The header, found as the first row with about as many filled cells as most rows have."""
    rows = [row for row in head if not _is_comment(row[1])] or head
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2]
    return next(row for row, count in zip(rows, filled, strict=True) if 3 * count >= 2 * usual)


def _is_filled(row: Row) -> bool:
    return any(map(str.strip, row[1]))


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith("#") and cells[0] != "#"


def _is_data(names: list[str]) -> bool:
    is_counting = names == [str(n) for n in range(len(names))]  # as pandas names an array's
    numbers = [shape for shape in map(shape_of, names) if shape in NUMBERS]
    has_fractions = 2 * len(numbers) > len(names) and set(numbers) != {Shape.WHOLE}
    return not is_counting and (has_fractions or len(numbers) == len(names))


def _is_footnote(cells: Sequence[str], above: Sequence[str]) -> bool:
    """Whether a row is only text in its first cell, below a number, a date or the totals."""
    if any(cells[1:]) or not any(above[1:]) or shape_of(cells[0].strip()) is not Shape.TEXT:
        return False
    return shape_of(above[0].strip()) in NUMBERS | DATES or _is_total(above)


def _is_total(cells: Sequence[str]) -> bool:
    first, *others = (cell.strip() for cell in cells if cell.strip())
    return bool(TOTAL.fullmatch(first) and others) and all(shape_of(c) in NUMBERS for c in others)
