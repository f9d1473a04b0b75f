"""Opens a file of any kind, or standard input, as a table that can be read more than once."""

import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import chardet

from everlearn.cli.reading import records
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.delimited import LONGEST_LINE, Delimited
from everlearn.cli.reading.table import BadInput, Empty, Table, check_expansion

ZIP, OLD_WORKBOOK, GZIP, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1"
BLOCK, SAMPLED_LINES = 2**16, 500
# What spreadsheets save in. With rarer ones to choose from, a lone euro sign passes for Hebrew.
USUAL = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
REGIONAL = ["cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1257))]
# Only words show a region. With none to go by, the pound signs of a price list pass for Polish.
WORD = re.compile(rb"[\x80-\xff][A-Za-z\x80-\xff]|[A-Za-z][\x80-\xff]")


@contextmanager
def opened(path: Path, expected: Collection[str], choices: Choices) -> Iterator[Table]:
    """`expected` names columns that the header probably has."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if str(path) == "-" or not path.is_file():  # a pipe can be read only once
            source = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            with (path := folder / "piped").open("wb") as copy:
                shutil.copyfileobj(source, copy)
        if _start(path).startswith(GZIP):
            path = _unzipped(path, folder / "unzipped")
        if _start(path) in (ZIP, OLD_WORKBOOK):
            from everlearn.cli.reading import workbooks

            yield workbooks.sheet(stack.enter_context(path.open("rb")), expected, choices.sheet)
        elif choices.sheet is not None:
            raise BadInput("--sheet is for workbooks, and this file is not one.")
        elif _start(path) == PARQUET or suffix == ".parquet":
            yield records.parquet(path)
        else:
            yield _text_table(path, suffix, expected, choices)


def _text_table(path: Path, suffix: str, expected: Collection[str], choices: Choices) -> Table:
    encoding = choices.encoding or _encoding(path)

    def lines() -> Iterator[str]:
        try:
            with path.open(encoding=encoding, newline="") as file:
                for line in iter(partial(file.readline, LONGEST_LINE), ""):
                    if len(line) == LONGEST_LINE:
                        raise BadInput(f"The file has a line of over {LONGEST_LINE:,} characters.")
                    yield line.removeprefix("\ufeff")  # on any line, since files get joined
        except LookupError:
            raise BadInput(f"{encoding!r} is no encoding. Try cp1252 or utf-16.") from None
        except UnicodeError:
            advice = "Save it as UTF-8, or name its encoding with --encoding."
            raise BadInput(f"The file is not all {encoding} text. {advice}") from None

    filled = filter(None, ("".join(line[:200].split()) for line in lines()))
    if not (opening := next(filled, "") + next(filled, "") + next(filled, "")):
        raise Empty
    if suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '[{"')):
        table: Table = records.json(lines)
    else:
        table = Delimited(lines, expected, choices.quotes)
    if not (choices.encoding or encoding.lower().startswith(("utf", "ascii"))):
        table.notes["encoding"] = f"Read as {encoding}. If letters look wrong, pass --encoding."
    return table


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        lines = iter(partial(file.readline, BLOCK), b"")
        if b"\0" not in file.peek()[:16]:  # as it would be in UTF-16
            lines = (line for line in lines if not line.isascii())  # only these tell anything
        sample = b"".join(islice(lines, SAMPLED_LINES)) or b" "
    found = chardet.detect(sample, include_encodings=USUAL + REGIONAL * bool(WORD.search(sample)))
    if not found["encoding"]:
        raise BadInput("The file is binary, and no workbook or Parquet. For text, pass --encoding.")
    return found["encoding"]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unzipped(path: Path, to: Path) -> Path:
    try:
        with gzip.open(path) as source, to.open("wb") as copy:
            while copy.write(source.read(BLOCK)):
                check_expansion(path.stat().st_size, copy.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"The compressed file is damaged ({error}).") from None
    return to
