"""JSON and Parquet, whose rows are records of typed values."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from everlearn.cli.reading.text_table import MOST_COLUMNS, Empty, Row, TextTable, explained, spelled
from everlearn.cli.terminal import BadInput
from everlearn.records import flattened

# Python's json module writes NaN, which is not JSON. Strings are matched only to skip over them.
STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+")|\bNaN\b')


class RecordTable(TextTable):
    def __init__(self, records: Callable[[], Iterator[tuple[int, Any]]], unit: str) -> None:
        super().__init__([], unit=unit)
        self._records = records
        seen: dict[tuple[str, type], None] = {}
        for line, record in self._flat():
            seen.update(dict.fromkeys(zip(record, map(type, record.values()), strict=True)))
            if len(seen) > 2 * MOST_COLUMNS:
                raise self.fault(line, f"the rows have over {MOST_COLUMNS:,} different keys.")
        for name, kind in seen:
            self.types.setdefault(name, set()).update({kind} - {type(None)})
        # An object that is null in some rows is no column of its own.
        objects = {name[: dot.start()] for name in self.types for dot in re.finditer(r"\.", name)}
        self.names = [name for name, kinds in self.types.items() if kinds or name not in objects]
        if not self.names:
            raise Empty

    def rows(self) -> Iterator[Row]:
        for line, record in self._flat():
            try:
                yield line, [spelled(value) for value in map(record.get, self.names)]
            except (TypeError, ValueError, RecursionError) as error:
                raise self.fault(line, f"{error}.") from None

    def _flat(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in self._records():
            if not isinstance(record, dict):
                raise self.fault(line, 'each row must be one JSON object, such as {"a": 1}.')
            try:
                yield line, flattened(_unwrapped(record))
            except ValueError as error:
                raise self.fault(line, f"{error}.") from None


def json(lines: Callable[[], Iterator[str]]) -> RecordTable:
    """Reads JSON Lines, an array of rows, or an object that holds one such array."""
    filled = (line.strip() for line in lines() if not line.isspace())
    if (first := next(filled, "")).startswith("{") and first.endswith("}") and next(filled, None):
        return RecordTable(partial(_json_lines, lines), "line")
    rows = _decoded("".join(lines()) if first else "[]", "The file is not JSON or JSON Lines")
    if not isinstance(rows, list):
        values = rows.values() if isinstance(rows, dict) else ()
        arrays = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        rows = arrays[0] if len(arrays) == 1 else [rows]
    return RecordTable(partial(enumerate, rows, 1), "row")


def parquet(path: Path) -> RecordTable:
    with path.open("rb") as file:  # arro3 would print a Rust panic for a truncated file
        file.seek(max(path.stat().st_size - 4, 0))
        if file.read() != b"PAR1":
            raise BadInput("The file is not usable Parquet: its end is missing.")

    def records() -> Iterator[dict[str, Any]]:
        from arro3.io import read_parquet

        with explained("usable Parquet"):
            for batch in read_parquet(path, batch_size=256):
                yield from batch.to_struct_array().to_pylist()

    return RecordTable(lambda: enumerate(records(), 1), "row")


def _json_lines(lines: Callable[[], Iterator[str]]) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(lines(), 1):
        if not text.isspace():
            yield line, _decoded(text, f"Line {line}: each line must be one JSON object")


def _decoded(text: str, problem: str) -> Any:
    if "NaN" in text:
        text = STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{problem} ({error}).") from None


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """Turns a row in the API's form, `{"x": ..., "y": ...}`, into the fields the API gives it."""
    x = record.get("x")
    if isinstance(x, str | dict) and record.keys() <= {"x", "y", "id"}:
        fields = {"text": x} if isinstance(x, str) else x
        rest = {name: value for name, value in record.items() if name != "x"}
        if fields.keys().isdisjoint(rest):
            return fields | rest
    return record
