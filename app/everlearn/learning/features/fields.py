"""Which fields a model's records have, and whether a record agrees with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from everlearn.records import LONGEST_NAME

Record = dict[str, Any]

MAX_FIELDS = 1_000
MAX_COLUMNS = 16_384
MAX_TAGS = 1_000
LARGEST_NUMBER = float(np.finfo(np.float32).max)

# Categories, free text and dates are one kind, so no first value decides how later ones are read.
KINDS = {int: "number", float: "number", bool: "boolean", str: "string", list: "list"}


class BadRecord(ValueError):
    """A record that cannot be read. `row` counts from 0."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class Field(NamedTuple):
    name: str
    kind: str
    width: int
    """How many dense columns it takes: a list's length, 0 for a string or tags, otherwise 1."""

    def describe(self) -> str:
        if self.kind == "tags":
            return "a list of strings"
        return f"a list of {self.width} numbers" if self.kind == "list" else f"a {self.kind}"


@dataclass(frozen=True)
class Fields:
    """A model's fields in the order of their columns. It only ever grows at the end."""

    members: tuple[Field, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.by_name)

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.members}

    def to_json(self) -> list[dict[str, Any]]:
        return [field._asdict() for field in self.members]

    @classmethod
    def from_json(cls, stored: Any) -> "Fields":
        if not isinstance(stored, list):
            raise ValueError("the fields must be a list")
        known: dict[str, Field] = {}
        for entry in stored:
            match entry:
                case {"name": str(name), "kind": str(kind), "width": int(width)} if (
                    name not in known and _width_suits(kind, width)
                ):
                    _add(known, Field(name, kind, width))
                case _:
                    raise ValueError(f"{entry!r:.100} does not describe a new field")
        return cls(tuple(known.values()))

    def extended(self, records: Sequence[Record]) -> "Fields":
        """Check records that are to be taught, and add the fields that they bring."""
        known = dict(self.by_name)
        for row, record in enumerate(records):
            try:
                if not record.keys() <= known.keys():
                    for name in sorted(record.keys() - known.keys()):
                        if record[name] not in (None, []):
                            _add(known, _field_for(name, record[name]))
                if not _check_known(known, record):
                    raise ValueError("the record is empty: give at least one field a value")
            except ValueError as error:
                raise BadRecord(row, str(error)) from None
        return self if len(known) == len(self.members) else Fields(tuple(known.values()))

    def readable(self, record: Record) -> Record:
        """A record that was predicted earlier, without what does not fit these fields."""
        try:
            _check_known(self.by_name, record)
        except ValueError:
            parts = (
                self.readable({name: value}) for name, value in record.items() if len(record) > 1
            )
            return {name: value for part in parts for name, value in part.items()}
        return record

    def check(self, records: Sequence[Record]) -> None:
        """Check records that are to be predicted. Fields never taught are ignored."""
        for row, record in enumerate(records):
            try:
                if not _check_known(self.by_name, record):
                    raise ValueError(
                        "the record has a value for no field that the model knows: "
                        f"send at least one of {_listed(self.names)}"
                    )
            except ValueError as error:
                raise BadRecord(row, str(error)) from None


def _listed(names: Sequence[str], most: int = 30) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _width_suits(kind: str, width: int) -> bool:
    if kind == "list":
        return width > 0
    return (kind, width) in (("number", 1), ("boolean", 1), ("string", 0), ("tags", 0))


def _field_for(name: str, value: Any) -> Field:
    kind = KINDS.get(type(value))
    if kind is None:
        raise ValueError(
            f"field {name!r:.100} is a nested object: send its parts as fields of their own"
        )
    if value == []:
        raise ValueError(f"field {name!r:.100} is an empty list: send null or leave it out")
    if kind == "list" and isinstance(value[0], str):
        return Field(name, "tags", 0)
    return Field(name, kind, len(value) if kind == "list" else int(kind != "string"))


def _add(known: dict[str, Field], field: Field) -> None:
    if len(field.name) > LONGEST_NAME:
        raise ValueError(
            f"the name of field {field.name[:40]!r}... is longer than {LONGEST_NAME} "
            "characters: shorten it"
        )
    if len(known) >= MAX_FIELDS:
        raise ValueError(
            f"field {field.name!r} is one more than the {MAX_FIELDS:,} a model may have: "
            "send many numbers, or many tags, as one list"
        )
    if field.width + sum(other.width for other in known.values()) > MAX_COLUMNS:
        raise ValueError(
            f"field {field.name!r} takes the model past {MAX_COLUMNS:,} numbers a record: "
            "send fewer"
        )
    known[field.name] = field


def _check_known(known: dict[str, Field], record: Record) -> bool:
    """Check the values of known fields, and say whether there were any."""
    found = False
    for name, value in record.items():
        field = known.get(name)
        if field is None or value is None:
            continue
        found, kind = True, field.kind
        if kind == "tags" and isinstance(value, list):
            _check_tags(name, value)
            continue
        if KINDS.get(type(value)) != kind or (kind == "list" and len(value) != field.width):
            raise ValueError(
                f"field {name!r} is {_field_for(name, value).describe()}, but was first taught "
                f"as {field.describe()}: send that, or null, or use another name"
            )
        if kind == "list":
            _check_list(name, value)
        elif kind != "string" and not abs(value) <= LARGEST_NUMBER:  # NaN fails any comparison
            raise _out_of_range(name)
    return found


def _check_tags(name: str, values: list[Any]) -> None:
    if not set(map(type, values)) <= {str}:
        raise ValueError(f"field {name!r} holds tags: send a list of only strings")
    if len(values) > MAX_TAGS:
        raise ValueError(f"field {name!r} has over {MAX_TAGS:,} tags: send fewer, or one string")


def _check_list(name: str, values: list[Any]) -> None:
    if not set(map(type, values)) <= {int, float}:
        raise ValueError(
            f"field {name!r} is a list of something other than numbers: "
            "send only numbers, or under another name only strings, as tags"
        )
    if not all(abs(value) <= LARGEST_NUMBER for value in values):
        raise _out_of_range(name)


def _out_of_range(name: str) -> ValueError:
    return ValueError(
        f"field {name!r} has a number that is not finite or is beyond ±{LARGEST_NUMBER:.1e}: "
        "send null for a missing value"
    )
