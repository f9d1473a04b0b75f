"""Detects a file's format and encoding, and opens it as a table that can be read repeatedly."""

import gzip
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import chardet

from everlearn.cli.reading import json_parquet
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.delimited import Delimited
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.text_table import TextTable, check_expansion, explained
from everlearn.cli.terminal import BadInput, shown

ZIP, OLD_WORKBOOK, GZIP, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1"
SAMPLED_LINES = 2000
# Only those that spreadsheets save in. Given all, chardet takes a lone euro sign for Hebrew.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1257))]
SURE = 0.04  # chardet's least confidence; below it, Swedish is taken for Czech
OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")  # Latin scripts never have four such bytes in a row
UTF8_LETTER = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80")  # UTF-8's accents and curly quotes


@contextmanager
def opened(path: Path, choices: Choices, known: KnownModel) -> Iterator[TextTable]:
    expected = [*choices.targets, *known.fields]  # names by which to find the header
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if str(path) == "-" or not path.is_file():  # a pipe can be read only once
            source = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            with (path := folder / "piped").open("wb") as copy:
                shutil.copyfileobj(source, copy)
        if _start(path).startswith(GZIP):
            path = _unzipped(path, folder / "unzipped")
        if (magic := _start(path)) in (ZIP, OLD_WORKBOOK):
            from everlearn.cli.reading import workbooks

            yield workbooks.sheet(stack.enter_context(path.open("rb")), expected, choices.sheet)
        elif choices.sheet is not None:
            raise BadInput("--sheet is for workbooks, and this file is not one.")
        elif magic == PARQUET or suffix == ".parquet":
            yield json_parquet.parquet(path)
        else:
            encoding = choices.encoding or _encoding(path, known.get("encoding", str) or "cp1252")
            lines = partial(_lines, path, encoding)
            opening = "".join("".join(line[:200] for line in islice(lines(), 9)).split())
            is_json = suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '[{"'))
            table = (
                json_parquet.json(lines) if is_json else Delimited(lines, expected, choices.quotes)
            )
            if not encoding.lower().startswith("utf"):
                known.set("encoding", encoding)
                table.notes["text"] = f"Read as {encoding}. If letters look wrong, pass --encoding."
            yield table


def _encoding(path: Path, usual: str) -> str:
    """`usual` is the fallback for a file with too few non-ASCII letters to judge by."""
    with path.open("rb") as file:  # lines of plain ASCII tell nothing, and would drown the rest
        telling = (line for line in file if not line.isascii() or 0 in line)  # NUL: UTF-16
        sample = b"".join(islice(telling, SAMPLED_LINES))
    # A file that is mostly UTF-8 is read as that, so a stray byte is reported. chardet would
    # choose another encoding, and garble the rest.
    text = sample.decode(errors="replace")
    strays, not_ascii = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    if 2 * strays <= not_ascii and 0 not in sample:
        return "utf-8"
    found = chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)
    if not found["encoding"]:
        raise BadInput("The file is binary, and no workbook or Parquet. For text, pass --encoding.")
    is_sure = found["confidence"] >= SURE or OTHER_SCRIPT.search(sample)
    encoding = found["encoding"] if is_sure else usual
    return "utf-8" if encoding in ("cp1250", "cp1252") and UTF8_LETTER.search(sample) else encoding


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            for line in file:
                yield line.removeprefix(
                    "\ufeff"
                )  # concatenated files have a BOM on later lines too
    except LookupError:
        raise BadInput(f"{encoding!r} is no encoding. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        at = getattr(error, "start", 0)
        near = getattr(error, "object", b"")[max(at - 30, 0) : at + 20].decode(encoding, "replace")
        advice = "Correct that, or name its encoding with --encoding."
        raise BadInput(f"The file is not all {encoding} text: {shown(near)}. {advice}") from None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unzipped(path: Path, to: Path) -> Path:
    with explained("usable gzip"), gzip.open(path) as source, to.open("wb") as copy:
        while copy.write(source.read(2**16)):
            check_expansion(path.stat().st_size, copy.tell())
    return to
