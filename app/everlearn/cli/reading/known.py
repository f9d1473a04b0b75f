"""What an existing model says about reading a file: its fields, classes and saved formats."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, Literal, TypeVar

import msgspec

from everlearn.answers import Status
from everlearn.cli.reading import iso_dates
from everlearn.cli.reading.choices import Dates
from everlearn.cli.terminal import BadInput, tell
from everlearn.client.errors import NotAllowed
from everlearn.client.model import Model

T = TypeVar("T")

NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?")
SAMPLED = 1000  # exemplars; one page
KEYS_A_REQUEST = 40  # so that the longest names fit the server's limit on a body
NOT_KEPT = (
    "This key may not change the model's settings, so how these columns were read is not kept. "
    "Give later commands the same options."
)


class ColumnFormat(msgspec.Struct, omit_defaults=True):
    """How a column was read. The spec's `reading` keeps it under `field:NAME` or `answer:N`."""

    holds: Literal["dates", "text"] | None = None
    order: Dates | None = None
    currency: str = ""
    unit: str = ""
    """What was dropped from its numbers, such as % or kg."""
    scaled: bool = False
    """Whether K, M and B after its numbers multiply them."""


class KnownModel:
    """For a model that does not exist yet, give no arguments. `set` takes effect at `save`."""

    def __init__(self, model: Model | None = None, status: Status | None = None) -> None:
        self._model, self.status = model, status
        self.fields = {field.name: field.kind for field in status.fields} if status else {}
        self.width = status.width if status else None
        self.has_answers = bool(status and (status.classes or status.outputs))
        self.allowed = (status and status.spec.get("classes")) or []
        self._reading: dict[str, Any] = status.spec.get("reading", {}) if status else {}
        self._changes: dict[str, Any] = {}

    def get(self, key: str, kind: type[T]) -> T:
        try:
            return msgspec.convert(self._reading.get(key) or kind(), kind)
        except msgspec.ValidationError as error:
            problem = f"The model's reading has a bad {key!r} ({error})."
            raise BadInput(f"{problem} Set it to null.") from None

    def set(self, key: str, value: Any) -> None:
        if (value := msgspec.to_builtins(value) or None) != self._reading.get(key):
            self._changes[key] = value

    def missing(self, given: Iterable[str]) -> frozenset[str]:
        """The `--missing` words of this and earlier commands. -999 also covers -999.0."""
        words = sorted({*self.get("missing", list[str]), *given})
        self.set("missing", words)
        numbers = [float(word.replace(",", ".")) for word in words if NUMBER.fullmatch(word)]
        alike = [f"{n:.{digits}f}" for n in numbers for digits in range(9) if round(n, digits) == n]
        return frozenset([*words, *alike, *(text.replace(".", ",") for text in alike)])

    def save(self, model: Model) -> None:
        changes = iter(self._changes.items())
        try:
            while part := dict(islice(changes, KEYS_A_REQUEST)):
                model.change(reading=part)
        except NotAllowed:  # a key may be allowed to teach, and not to change the spec
            tell([NOT_KEPT])

    def has_no_dates(self, field: str) -> bool:
        """Whether the model's memory has values for this field, and none is an ISO date."""
        values = [x[field] for x in self._remembered if isinstance(x, dict) and x.get(field)]
        return bool(values) and not any(iso_dates.ISO.match(value) for value in values)

    @cached_property
    def _remembered(self) -> list[Any]:
        exemplars = self._model.exemplars() if self._model else ()
        with suppress(NotAllowed):  # a read-only key sees none
            return [row.x for row in islice(exemplars, SAMPLED)]
        return []
