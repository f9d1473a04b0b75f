"""What every kind of file is read as: named columns of text, a chunk of rows at a time."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

CHUNK_ROWS = 4000
CHUNK_CELLS = 200_000
CHUNK_CHARACTERS = 4_000_000

Row = tuple[int, Sequence[str]]
"""The line on which it starts, and its cells."""


class BadInput(Exception):
    """Says where the fault is and how to mend it."""


class Chunk(NamedTuple):
    lines: Sequence[int]
    columns: list[Sequence[str]]


@dataclass
class Table:
    names: list[str]
    kinds: dict[str, str] = field(default_factory=dict)
    """The kinds of field that the file itself declares."""
    unit: str = "line"
    separator: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    """What was left out, by topic, so that a second reading adds nothing."""
    first_line: int = 0
    last_line: float = math.inf
    """Only rows between these are read. A file that grows is read as far as it was checked."""

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def chunks(self) -> Iterator[Chunk]:
        most = max(min(CHUNK_ROWS, CHUNK_CELLS // len(self.names)), 1)
        lines, rows, characters = [], [], 0
        for line, cells in self.rows():
            if line > self.last_line:
                break
            if line >= self.first_line:
                lines.append(line)
                rows.append(cells)
                characters += len("".join(cells))
                if len(rows) == most or characters > CHUNK_CHARACTERS:
                    yield Chunk(lines, list(zip(*rows, strict=True)))
                    lines, rows, characters = [], [], 0
        if rows:
            yield Chunk(lines, list(zip(*rows, strict=True)))

    def column(self, name: str) -> int:
        if (found := match(name, self.names)) is None:
            raise BadInput(f"There is no column {name!r}. The columns are {listed(self.names)}.")
        return self.names.index(found)

    def fault(self, line: int, problem: str) -> BadInput:
        return BadInput(f"{self.unit.capitalize()} {line}: {problem}")


def folded(name: str) -> str:
    """The same for names that differ only in letter case or in what parts their words."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def match(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    wanted = folded(name)
    return next((other for other in names if folded(other) == wanted), None)


def shown(value: object) -> str:
    """Quoted, cut short, and with no control characters to reach the terminal."""
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(shown, every[:most])) + rest
