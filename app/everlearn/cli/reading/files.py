"""Opens a file, or standard input, as a table that can be read more than once."""

import codecs
import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.delimited import Delimited
from everlearn.cli.reading.table import BadInput, Table
from everlearn.cli.reading.typed import JsonLines, Parquet

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def opened(path: Path, expected: Collection[str], choices: Choices) -> Iterator[Table]:
    """`expected` names columns that the header probably has."""
    encoding = choices.encoding
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise BadInput(f"{encoding!r} is no encoding. Try cp1252 or utf-16.") from None
    with ExitStack() as stack:
        if str(path) == "-" or not path.is_file():  # a pipe can be read only once
            source = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        try:
            yield _table(path, expected, encoding, choices.quotes)
        except UnicodeError:
            raise BadInput(
                f"The file is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name "
                "its encoding: --encoding cp1252 for Excel's CSV, utf-16 for its Unicode text."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise BadInput(f"The compressed file is damaged ({error}).") from None


def _table(path: Path, expected: Collection[str], encoding: str, quotes: bool) -> Table:
    with path.open("rb") as file:
        start = file.read(1024)
    magic = start[:4]
    if magic == b"PAR1" or path.suffix.lower() == ".parquet":
        return Parquet(path)
    if magic in WORKBOOKS:
        raise BadInput("The file is a workbook or a zip. Save or extract the table as CSV.")

    is_gzipped = magic.startswith(b"\x1f\x8b")
    # UTF-16 has zero bytes too, but starts with its mark.
    is_utf16 = magic.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if encoding == "utf-8-sig" and b"\0" in start and not (is_gzipped or is_utf16):
        raise BadInput("The file is binary, not a table. Give CSV, JSON Lines or Parquet.")

    def open_text() -> TextIO:
        if is_gzipped:
            return gzip.open(path, "rt", encoding=encoding, newline="")
        return path.open(encoding=encoding, newline="")

    with open_text() as text:
        opening = "".join(text.read(200).split())
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '[{"')):
        return JsonLines(open_text)
    return Delimited(open_text, expected, quotes)
