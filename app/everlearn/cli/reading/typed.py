"""JSON Lines and Parquet, whose values have types. They are spelled as text like any others."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import msgspec

from everlearn.cli.reading.table import BadInput, Row, Table

MOST_KEYS = 20_000
JSON_KINDS = {int: "number", float: "number", bool: "boolean", str: "string", list: "list"}
# A string, or what Python's own json module writes for a missing number.
STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+")|\bNaN\b')

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLines(Table):
    def __init__(self, open_text: Callable[[], TextIO]) -> None:
        super().__init__([])
        self._open = open_text
        types: dict[str, set[type]] = {}
        for line, record in self._records():
            for name, value in record.items():
                types.setdefault(name, set()).add(type(value))
            if len(types) > MOST_KEYS:
                raise self.fault(line, f"the rows have over {MOST_KEYS:,} different keys.")
        if not types:
            raise BadInput("The file is empty.")
        self.names = list(types)
        for name, seen in types.items():
            if len(kinds := {JSON_KINDS[each] for each in seen & JSON_KINDS.keys()}) == 1:
                self.kinds[name] = kinds.pop()

    def rows(self) -> Iterator[Row]:
        for line, record in self._records():
            yield line, [_spelled(value) for value in map(record.get, self.names)]

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with self._open() as file:
            for line, text in enumerate(file, 1):
                if text.isspace():
                    continue
                if text.startswith("["):
                    problem = "this is a JSON array. Write one object a line, as jq -c '.[]' does."
                    raise self.fault(line, problem)
                if "NaN" in text:
                    text = STRING_OR_NAN.sub(lambda found: found[1] or "null", text)
                try:
                    yield line, _flat(_unwrapped(_decode(text)))
                except (ValueError, RecursionError) as error:
                    problem = f'each line must be one JSON object, such as {{"a": 1}} ({error}).'
                    raise self.fault(line, problem) from None


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        import duckdb

        super().__init__([], unit="row")
        self._errors = duckdb.Error
        # DuckDB takes a path as a pattern, and folders named like a=b as columns.
        self._path = re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve()))
        self._database = duckdb.connect(
            config={"threads": 1, "autoinstall_known_extensions": False}
        )
        self._database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._selected = []
        for name, kind, *_ in self._fetch("DESCRIBE SELECT *"):
            column = '"{}"'.format(name.replace('"', '""'))
            if kind.endswith("]"):
                self.kinds[name], column = "list", f"to_json({column})"
            elif kind == "BOOLEAN":
                self.kinds[name] = "boolean"
            else:
                is_number = re.fullmatch(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", kind)
                self.kinds[name] = "number" if is_number else "string"
            self.names.append(name)
            self._selected.append(f"coalesce({column}::VARCHAR, '')")

    def rows(self) -> Iterator[Row]:
        return enumerate(self._fetch(f"SELECT {', '.join(self._selected)}"), 1)

    def _fetch(self, query: str) -> Iterator[Any]:
        try:
            source = "read_parquet(?, hive_partitioning = false)"
            result = self._database.execute(f"{query} FROM {source}", [self._path])
            while rows := result.fetchmany(500):
                yield from rows
        except self._errors as error:
            raise BadInput(
                f"The file is not usable Parquet: {str(error).splitlines()[0]}"
            ) from None


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """A row in the API's own form has the fields that the API would give it."""
    x = record.get("x")
    if isinstance(x, str | dict) and record.keys() <= {"x", "y", "id"}:
        fields = {"text": x} if isinstance(x, str) else x
        rest = {name: value for name, value in record.items() if name != "x"}
        if fields.keys().isdisjoint(rest):
            return fields | rest
    return record


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        flat |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat


def _spelled(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()
