"""One look at every cell of a file, so that no part of it is read differently from another."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from everlearn.cli.reading import spellings
from everlearn.cli.reading.spellings import NUMBERS, Shape

MOST_UNITS = 20

_LEADING_ZERO = re.compile(r"0(?<![\d.,]0)")
_OUTLINE = str.maketrans("023456789\1", "1111111110")
_LIKE_DATE = re.compile(r"1{8}(\.1|1{4}|1{6})?")
_HUGE = re.compile(r"[eE]\+?[3-9]\d")


class Cell(NamedTuple):
    line: int
    text: str


@dataclass
class Survey:
    """What the cells of one column look like. Each dictionary gives the first cell of its sort."""

    most_values: int = 64
    counts: Counter[Shape] = field(default_factory=Counter)
    examples: dict[Shape, Cell] = field(default_factory=dict)
    values: dict[str, Cell] = field(default_factory=dict)
    currencies: dict[str, Cell] = field(default_factory=dict)
    units: dict[str, Cell] = field(default_factory=dict)
    """A bare number has the unit ""."""
    list_lengths: dict[int, Cell] = field(default_factory=dict)
    gaps: dict[str, Cell] = field(default_factory=dict)
    """The ways in which it has no value, if it holds numbers."""

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for line, text in zip(lines, cells, strict=True):
            if len(self.values) == self.most_values:
                break
            if text and text not in self.values:
                self.values[text] = Cell(line, text)
        outlines = _outlines(cells)
        row = 0
        for outline, count in Counter(outlines).items():  # in the order of their first cells
            row = outlines.index(outline, row)
            cell, shape = Cell(lines[row], cells[row]), _shape(outline)
            if not outline or shape is Shape.NO_VALUE:
                self.gaps.setdefault(outline, cell)
            if not outline:
                continue
            self.counts[shape] += count
            self.examples.setdefault(shape, cell)
            if shape is Shape.LIST:
                self.list_lengths.setdefault(len(spellings.numbers(outline) or ()), cell)
            elif shape in NUMBERS and len(self.units) + len(self.currencies) < MOST_UNITS:
                currency, unit = spellings.measure(outline)
                self.units.setdefault(unit, cell)
                if currency:
                    self.currencies.setdefault(currency, cell)

    def share(self, shapes: Iterable[Shape]) -> float:
        """Of the cells that have a value."""
        total = self.counts.total() - self.counts[Shape.NO_VALUE]
        return sum(self.counts[shape] for shape in shapes) / max(total, 1)

    def first(self, shapes: Iterable[Shape]) -> Cell | None:
        return min((self.examples[each] for each in shapes if each in self.examples), default=None)


def _outlines(cells: Sequence[str]) -> Sequence[str]:
    """The cells, with each number's digits made alike: 52.70 and 13.95 both become 11.11.

    A column of numbers has few outlines, so a wide file needs no look at each cell in Python.
    """
    joined = "\0".join(cells)
    is_odd = len(joined) > spellings.LONGEST * len(cells) or "\1" in joined
    if is_odd or (("e" in joined or "E" in joined) and _HUGE.search(joined)):
        return cells
    outlines = _LEADING_ZERO.sub("\1", joined).translate(_OUTLINE).split("\0")
    if len(outlines) != len(cells):
        return cells
    others = {outline for outline in set(outlines) if not _stands_for_all(outline)}
    if not others:
        return outlines
    return [cell if o in others else o for cell, o in zip(cells, outlines, strict=True)]


@lru_cache(4096)
def _stands_for_all(outline: str) -> bool:
    could_be_date = _LIKE_DATE.fullmatch(outline)
    return not outline or (spellings.shape_of(outline) in NUMBERS and not could_be_date)


def _shape(text: str) -> Shape:
    return _short_shape(text) if len(text) <= spellings.LONGEST else spellings.shape_of(text)


_short_shape = lru_cache(4096)(spellings.shape_of)
