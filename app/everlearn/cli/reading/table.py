"""What every kind of file is read as: named columns of text, a chunk of rows at a time."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

from everlearn.client.rows import encode, plain

CHUNK_ROWS = 4000
CHUNK_CELLS = 100_000
CHUNK_CHARACTERS = 4_000_000
MOST_COLUMNS = 20_000
MOST_EXPANSION, FREE_BYTES = 200, 2**26  # real tables shrink 3 to 30 times

Row = tuple[int, Sequence[str]]
"""The line on which it starts, and its cells. Empty ones at the end may be left off."""


class BadInput(Exception):
    """Says where the fault is and how to mend it."""


class Empty(BadInput):
    def __init__(self) -> None:
        super().__init__("The file is empty.")


@dataclass
class Table:
    names: list[str]
    types: dict[str, set[type]] = field(default_factory=dict)
    """Those of each column's values, in a file that has types."""
    unit: str = "line"
    separator: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    """What was left out or assumed, by topic, so that a second reading adds nothing."""
    first_line: int = 0
    last_line: float = math.inf
    """Only rows between these are read. A file that grows is read as far as it was checked."""

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def chunks(self) -> Iterator[tuple[Sequence[int], list[Sequence[str]]]]:
        """The lines of some rows, and their cells as columns."""
        rows = (row for row in self.rows() if self.first_line <= row[0] <= self.last_line)
        while chunk := list(_enough(rows, len(self.names))):
            lines, cells = zip(*chunk, strict=True)
            columns: list[Sequence[str]] = list(zip_longest(*cells, fillvalue=""))
            yield lines, columns + [("",) * len(lines)] * (len(self.names) - len(columns))

    def column(self, name: str) -> int:
        if (found := match(name, self.names)) is None:
            raise BadInput(f"There is no column {name!r}. The columns are {listed(self.names)}.")
        return self.names.index(found)

    def fault(self, line: int, problem: str) -> BadInput:
        return BadInput(f"{self.unit.capitalize()} {line}: {problem}")


def _enough(rows: Iterator[Row], width: int) -> Iterator[Row]:
    characters = 0
    for row in islice(rows, min(CHUNK_ROWS, CHUNK_CELLS // width + 1)):
        yield row
        if (characters := characters + len("".join(row[1]))) > CHUNK_CHARACTERS:
            return


@contextmanager
def explained(kind: str, advice: str = "") -> Iterator[None]:
    """A damaged file can fail anywhere in a library, and a panic in Rust is no `Exception`."""
    try:
        yield
    except (BadInput, KeyboardInterrupt, GeneratorExit, SystemExit):
        raise
    except BaseException as error:
        raise BadInput(f"The file is not {kind} ({str(error)[:200]}).{advice}") from None


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        advice = "If it really is a table, give it as plain CSV."
        raise BadInput(f"The file unpacks to over {MOST_EXPANSION} times its size. {advice}")


def spelled(value: Any) -> str:
    """A value of a file that has types, as the client would send it."""
    if isinstance(value := value if isinstance(value, float) else plain(value), float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()


def folded(name: str) -> str:
    """The same for names that differ only in letter case or in what parts their words."""
    even = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(even.replace("_", " ").replace("-", " ").replace("# ", " ").split())


def match(name: str, names: Sequence[str]) -> str | None:
    return name if name in names else next((n for n in names if folded(n) == folded(name)), None)


def named(cells: Iterable[str], expected: Iterable[str]) -> int:
    """How many of the expected names are among the cells. Folding them as one text is quicker."""
    found, wanted = (folded("\0".join(each)).split("\0") for each in (cells, expected))
    return len({*map(str.strip, wanted)}.intersection(map(str.strip, found)) - {""})


def shown(value: object) -> str:
    """Quoted, cut short, and with no control characters to reach the terminal."""
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(shown, every[:most])) + rest
