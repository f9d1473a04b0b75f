"""One look at every cell of a file, so that no part of it is read differently from another."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from everlearn.cli.reading import spellings
from everlearn.cli.reading.spellings import NUMBERS, Shape

MOST_VALUES = 1001  # one more than the classes that a model may have
MOST_UNITS = 3

# Lines that are empty or hold a number as JSON spells it, well within the server's range.
_PLAIN = re.compile(
    r"(?:(?:-?(?:0|[1-9]\d{0,14}+)(?:\.\d++)?(?:[eE]-\d\d?|[eE]\+?[01]?\d)?)?\n)*+", re.ASCII
)
_TELLING = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (r"^(?!-?[1-9]\d{0,2}\.\d{3}$).*\..*", r".*\..*", r".+")
]
_DIGIT = re.compile(r"\d")


class Cell(NamedTuple):
    line: int
    text: str


@dataclass
class Survey:
    """What the cells of one column look like."""

    missing: Collection[str] = ()
    keeps_values: bool = False
    counts: Counter[Shape] = field(default_factory=Counter)
    examples: dict[Shape, Cell] = field(default_factory=dict)
    units: dict[str, Cell] = field(default_factory=dict)
    values: dict[str, Cell] = field(default_factory=dict)
    """With `keeps_values`, the first different ones."""
    list_lengths: dict[int, Cell] = field(default_factory=dict)
    first_gap: int | None = None
    is_plain: bool = True
    """Whether every cell is empty or a JSON number, which can be read many at once."""

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        if "" in cells and self.first_gap is None:
            self.first_gap = lines[cells.index("")]
        counts = self._summed_up(cells)

        def note(found: dict[Any, Cell], key: object, raw: str) -> None:
            if key not in found:
                found[key] = Cell(lines[cells.index(raw)], raw.strip())

        for raw, count in counts.items():
            if not (text := raw.strip()) or text in self.missing:
                self.first_gap = self.first_gap or lines[cells.index(raw)]
                continue
            is_words = len(text) > 5 and not _DIGIT.search(text)
            shape = Shape.TEXT if is_words else spellings.shape_of(text)
            self.counts[shape] += count
            note(self.examples, shape, raw)
            if shape is Shape.LIST:
                note(self.list_lengths, len(spellings.numbers(text) or ()), raw)
            elif (
                shape in NUMBERS and len(self.units) < MOST_UNITS and (unit := spellings.unit(text))
            ):
                note(self.units, unit, raw)
            if self.keeps_values and len(self.values) < MOST_VALUES:
                note(self.values, text, raw)

    def count(self, shapes: Iterable[Shape]) -> int:
        return sum(self.counts[shape] for shape in shapes)

    def is_mostly(self, shapes: Iterable[Shape]) -> bool:
        found = self.count(shapes)
        return found > 0 and 2 * found >= self.counts.total() - self.counts[Shape.NO_VALUE]

    def first(self, shapes: Iterable[Shape]) -> Cell | None:
        return min((self.examples[each] for each in shapes if each in self.examples), default=None)

    def _summed_up(self, cells: Sequence[str]) -> dict[str, int]:
        """Plain numbers need no look one by one: the one that says most stands for them all."""
        joined = "\n".join(cells) + "\n"
        if (
            (self.keeps_values and len(self.values) < MOST_VALUES)
            or not _PLAIN.fullmatch(joined)
            or joined.count("\n") != len(cells)
            or any(word in cells for word in self.missing)
        ):
            self.is_plain = False
            return Counter(cells)
        patterns = _TELLING if "." in joined else _TELLING[-1:]
        found = next(filter(None, (pattern.search(joined) for pattern in patterns)), None)
        return {found[0]: len(cells) - cells.count("")} if found else {}
