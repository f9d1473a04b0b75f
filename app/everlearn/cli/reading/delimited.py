"""Reads CSV and TSV, and catches the stray quotes and separators that would shift cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import dropwhile, islice

from everlearn.cli.reading.grid import Grid
from everlearn.cli.reading.spellings import NUMBERS, shape_of
from everlearn.cli.reading.text_table import Row, named
from everlearn.cli.terminal import shown

SEPARATORS = ["\t", ";", ",", "|"]  # by priority: commas also occur in numbers and lists
NO_SEPARATOR = "\x1f"  # for a file of one column, whose commas are only text
LONGEST_CELL = 2**24
HEAD_LINES = 50
ENOUGH_ROWS = 10  # to conclude that the last column is never empty
QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Delimited(Grid):
    separator: str

    def __init__(
        self, lines: Callable[[], Iterator[str]], expected: Collection[str], quotes: bool | None
    ) -> None:
        csv.field_size_limit(LONGEST_CELL)
        self._lines, self._quotes = lines, quotes
        separator = _separator(head := list(islice(lines(), HEAD_LINES)), expected)
        # A comma before a space or a line's end is prose, unless the file has no other commas.
        has_prose = separator != "\t" and re.search(rf"[{separator}]\S", "".join(head))
        self._parting = f"[{separator}]" + (r"(?! |\r?$)" if has_prose else "")
        self._is_by_line = separator == "\t" and quotes is None and _is_even(lines())
        super().__init__(expected, "line", separator)
        if self.width == 1:
            self.separator = NO_SEPARATOR
        rows = (row for row in self.first_rows if len(row) <= self.width)
        self._last_cells = Counter(_likeness("".join(row[self.width - 1 :])) for row in rows)

    def cells(self, start: int | None) -> Iterator[Row]:
        line = first = start or 1
        lines = islice(self._lines(), first - 1, None)
        if self._is_by_line:
            for number, text in enumerate(lines, first):
                cells = text.rstrip("\r\n").split("\t")
                yield number, [_unquoted(cell) for cell in cells] if '"' in text else cells
            return
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=True,
            strict=start is not None,
            quoting=csv.QUOTE_NONE if self._quotes is False else csv.QUOTE_MINIMAL,
        )
        try:
            for cells in reader:
                after = first + reader.line_num
                if start and after > line + 1 and not self._quotes:
                    self._check_swallowed(line, after - 1, cells)
                yield line, cells
                line = after
        except csv.Error as error:
            raise self.fault(
                line,
                f"a cell opens with a quote and does not close with one, or is over "
                f'{LONGEST_CELL:,} characters ({error}). Write a quote in a cell as "", or pass '
                "--no-quotes if quotes are only text in this file.",
            ) from None

    def check_width(self, line: int, cells: Sequence[str]) -> None:
        """Ignore extra cells, unless an unquoted separator seems to have shifted the row."""
        if len(cells) < self.width:
            self.notes.setdefault("short", f"Rows such as line {line} lack their last cells.")
            return
        last, *extra = (cell.strip() for cell in cells[self.width - 1 :])
        seen = self._last_cells
        is_pushed, is_in_place = _likeness(extra[-1]) in seen, last and _likeness(last) in seen
        if any(extra):
            is_stray = not is_pushed and (is_in_place or not extra[0])
        else:  # of the separators, only commas often occur in values
            is_usual = self.separator != "," or not seen
            is_stray = is_usual or (not is_pushed and (is_in_place or seen.total() >= ENOUGH_ROWS))
        if not is_stray:
            raise self.fault(
                line,
                f"the header has {self.width} cells, but {shown(self.separator.join(cells))} has "
                f"{len(cells)}. Put quotes around a value that holds the separator, or add "
                "separators to the header.",
            )

    def _check_swallowed(self, first: int, last: int, cells: Sequence[str]) -> None:
        """Refuse a quoted cell that spans lines if each of those looks like a row of its own."""
        text = self.separator.join(cells)
        needed = sum(map(bool, text.splitlines())) * (self.width - 1)
        if len(re.findall(self._parting, text, re.M)) > max(0.8 * needed, self.width - 1):
            raise self.fault(
                first,
                f"a quote opens here and closes on line {last}, but these lines look like "
                "rows. Pass --no-quotes if quotes are only text, or --quotes if they are one cell.",
            )


def _separator(head: list[str], expected: Collection[str]) -> str:
    """The one that best splits the header. `csv.Sniffer` is misled by titles and short rows."""

    def merit(separator: str) -> tuple[int, bool, bool]:
        rows = [line.replace('"', "").split(separator) for line in head] or [[]]
        header = max(rows, key=lambda row: named(row, expected))
        is_usual = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        return (names := named(header, expected)), names > 0 and len(header) > 1, is_usual

    return max(SEPARATORS, key=merit)


def _is_even(lines: Iterator[str]) -> bool:
    """Whether all lines below any title have equally many tabs, so that each must be a row."""
    counts = (line.count("\t") for line in lines if line.strip("\r\n"))
    return len(set(dropwhile(lambda tabs: not tabs, counts))) == 1


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def _likeness(cell: str) -> str:
    """A key for comparing cells, under which all numbers are equal."""
    return "0" if shape_of(cell.strip()) in NUMBERS else cell.strip()
