"""The form that every file is read in: named columns of text, a chunk of rows at a time."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

from everlearn.cli.terminal import BadInput, listed
from everlearn.client.rows import encode, plain

CHUNK_ROWS = 4000
CHUNK_CELLS = 100_000
CHUNK_CHARACTERS = 4_000_000
MOST_COLUMNS = 20_000
SHEET_ROWS = 2**20  # Excel's limit
MOST_EXPANSION, FREE_BYTES = 200, 2**26  # against zip bombs; real tables expand 3 to 30 times

Row = tuple[int, Sequence[str]]
"""The line on which it starts, and its cells. Empty ones at the end may be left off."""


class Empty(BadInput):
    def __init__(self) -> None:
        super().__init__("The file is empty.")


@dataclass
class TextTable:
    names: list[str]
    types: dict[str, set[type]] = field(default_factory=dict)
    """The types of each column's values, for formats that have types, such as JSON."""
    unit: str = "line"
    separator: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    """Messages for the user. They are keyed by topic so that a second pass repeats none."""
    first_line: int = 0
    last_line: float = math.inf
    """Only rows between these are read, so any appended after the survey are left out."""

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def chunks(self) -> Iterator[tuple[Sequence[int], list[Sequence[str]]]]:
        """Yields the line numbers of the next rows, and their cells column by column."""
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
    """Reports any failure as a bad file, even a Rust panic, which is not an `Exception`."""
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
    """A typed value as a cell's text, written as the client would send it."""
    if isinstance(value := value if isinstance(value, float) else plain(value), float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    return value if isinstance(value, str) else "" if value is None else encode(value).decode()


def folded(name: str) -> str:
    """A key for matching names regardless of case, spaces, hyphens and underscores."""
    even = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(even.replace("_", " ").replace("-", " ").replace("# ", " ").split())


def match(name: str, names: Sequence[str]) -> str | None:
    return name if name in names else next((n for n in names if folded(n) == folded(name)), None)


def named(cells: Iterable[str], expected: Iterable[str]) -> int:
    """How many of the expected names are among the cells. They are joined only for speed."""
    found, wanted = (folded("\0".join(each)).split("\0") for each in (cells, expected))
    return len({*map(str.strip, wanted)}.intersection(map(str.strip, found)) - {""})
