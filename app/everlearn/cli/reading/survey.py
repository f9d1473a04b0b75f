"""Profiles all of a column's cells before any is parsed, so that one format is used for all."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from everlearn.cli.reading import spellings
from everlearn.cli.reading.spellings import NUMBERS, Shape

PROSE = 1000  # with this many distinct texts in one chunk, a column is free text

_LEADING_ZERO = re.compile(r"0(?<![\d.,]0)")
_OUTLINE = str.maketrans("023456789\1", "1111111110")
_LIKE_DATE = re.compile(r"1{8}(\.1|1{4}|1{6})?")
_HUGE = re.compile(r"[eE]\+?[3-9]\d")
_CLOCK = re.compile(r"[ T](?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?")


class Cell(NamedTuple):
    line: int
    text: str


class Survey:
    """Each dictionary maps something seen in the column to the first cell that showed it."""

    def __init__(self, most_values: int = 32) -> None:
        self._most_values, self._is_prose = most_values, False
        self.counts = Counter[Shape]()
        self.examples: dict[Shape, Cell] = {}
        self.values: dict[str, Cell] = {}
        self.currencies: dict[str, Cell] = {}
        self.units: dict[str, Cell] = {}  # a bare number has the unit ""
        self.list_lengths: dict[int, Cell] = {}
        self.gaps: dict[str, Cell] = {}  # empty cells, and words such as NA

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        if room := self._most_values - len(self.values):
            new = (text for text in dict.fromkeys(cells) if text and text not in self.values)
            self.values |= {t: Cell(lines[cells.index(t)], t) for t in islice(new, room)}
        if self._is_prose:
            return
        outlines, row, texts = _outlines(cells), 0, 0
        for outline, count in Counter(outlines).items():  # in the order of their first cells
            row = outlines.index(outline, row)
            cell = Cell(lines[row], cells[row])
            shape, currency, unit = _look(outline)
            texts += shape is Shape.TEXT
            if shape is Shape.NO_VALUE:
                self.gaps.setdefault(outline, cell)
            elif shape is Shape.LIST:
                self.list_lengths.setdefault(len(spellings.numbers(outline) or ()), cell)
            elif shape in NUMBERS:
                self.units.setdefault(unit, cell)
                if currency:
                    self.currencies.setdefault(currency, cell)
            if outline:
                self.counts[shape] += count
                self.examples.setdefault(shape, cell)
        self._is_prose = texts > PROSE

    def share(self, shapes: Iterable[Shape]) -> float:
        """The share of the cells, not counting missing ones, that have one of these shapes."""
        total = self.counts.total() - self.counts[Shape.NO_VALUE]
        return sum(self.counts[shape] for shape in shapes) / max(total, 1)

    def first(self, shapes: Iterable[Shape]) -> Cell | None:
        return min((self.examples[each] for each in shapes if each in self.examples), default=None)


def _outlines(cells: Sequence[str]) -> Sequence[str]:
    """The cells with their digits masked, so that 52.70 and 13.95 both become 11.11.

    A column has few such outlines, so classifying each once is far faster than each cell. Cells
    whose digits matter, such as dates, are left as they are.
    """
    joined = "\0".join(cells)
    if len(joined) > spellings.LONGEST * len(cells) or "\1" in joined:
        return cells
    if ":" in joined:
        outlines = _CLOCK.sub(" 11:11", joined).split("\0")
        return outlines if len(outlines) == len(cells) else cells
    marked = _LEADING_ZERO.sub("\1", joined.replace("\x000", "\0\1"))  # `replace` is for speed
    outlines = marked.translate(_OUTLINE).split("\0")
    is_huge = ("e" in joined or "E" in joined) and _HUGE.search(joined)
    if is_huge or len(outlines) != len(cells):
        return cells
    kept = {o for o in set(outlines) if _look(o)[0] not in NUMBERS or _LIKE_DATE.fullmatch(o)}
    if kept <= {""}:
        return outlines
    return [cell if o in kept else o for cell, o in zip(cells, outlines, strict=True)]


def _look(text: str) -> tuple[Shape, str, str]:
    """A cell's shape, currency and unit."""
    is_short = len(text) <= spellings.LONGEST  # long ones would fill the cache with megabytes
    return _short_look(text) if is_short else (spellings.shape_of(text), "", "")


@lru_cache(4096)
def _short_look(text: str) -> tuple[Shape, str, str]:
    return spellings.shape_of(text), *spellings.measure(text)
