"""The options that say how to read a file. `--help` loads this, so it imports little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

Decimal = Literal["point", "comma"]
Dates = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Choices:
    targets: Sequence[str] = ()
    id: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: Decimal | None = None
    dates: Dates | None = None
    encoding: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    exact_labels: bool = False
    any_columns: bool = False
    tags: Sequence[str] = ()
    weight: str | None = None

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "Choices":
        """Picks them out of a command's arguments by name."""
        given = {each.name: options.get(each.name) for each in fields(cls)}
        given["targets"] = options.get("target")
        return cls(**{name: value for name, value in given.items() if value is not None})
