"""What a model's exemplars look like. It is learned from the stream, never declared."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, TypeVar

import msgspec
import numpy as np

from everlearn import limits
from everlearn.answers import Label
from everlearn.learning.batch import Array
from everlearn.learning.features import BadRecord, Fields
from everlearn.learning.heads.multilabel import unpacked
from everlearn.service.errors import Invalid, NotFound, shown
from everlearn.service.model.rows import RawInputs

T = TypeVar("T")
DECIMALS = 8
RETIRED = object()
LABEL_KINDS = {str: "strings", int: "whole numbers", bool: "booleans"}
STORED = {
    "width": "width",
    "fields": "fields",
    "labels": "labels",
    "serials": "serials",
    "merged": "merged",
    "last_serial": "last_serial",
    "outputs": "outputs",
    "y_is_list": "y_is_list",
    "numeric_ids": "numeric_ids",
    "former": "former",
}
"""Each stored key, and the attribute that it holds. Files keep the keys, so never edit one."""


@dataclass(frozen=True)
class Schema:
    width: int | None = None
    """The length of `x`, for a model taught lists of numbers."""
    fields: Fields = field(default_factory=Fields)
    labels: tuple[Label | None, ...] = ()
    """By class number; None where a class was merged or retired, so that the number is free."""
    serials: tuple[int, ...] = ()
    """Each class's permanent id, by class number. Names change, and numbers are reused."""
    merged: tuple[tuple[int, int], ...] = ()
    """The serial of each class that was merged away, with that of the class it is now part of."""
    last_serial: int = 0
    outputs: int | None = None
    y_is_list: bool = False
    numeric_ids: bool = False
    """Whether an id of digits was ever sent, which makes a position ambiguous as an address."""
    former: tuple[tuple[Label, int], ...] = ()
    """Names that were renamed, merged or retired away, each with the serial of its class."""

    @cached_property
    def numbers(self) -> dict[Label, int]:
        return {label: number for number, label in enumerate(self.labels) if label is not None}

    @cached_property
    def _numbers_by_key(self) -> dict[tuple[type, Label], int]:
        return {label_key(label): number for label, number in reversed(self.numbers.items())}

    @cached_property
    def _former_serials(self) -> dict[tuple[type, Label], int]:
        return {label_key(label): serial for label, serial in self.former}

    @cached_property
    def live_numbers(self) -> Array:
        return np.array(list(self.numbers.values()), np.intp)

    @cached_property
    def numbers_by_serial(self) -> dict[int, int]:
        numbers = {self.serials[number]: number for number in self.numbers.values()}
        for serial, into in reversed(self.merged):
            if into in numbers:
                numbers[serial] = numbers[into]
        return numbers

    @cached_property
    def text(self) -> str:
        plain = {key: getattr(self, attribute) for key, attribute in STORED.items()}
        plain["fields"] = [{"name": n, "kind": k, "width": w} for n, k, w in self.fields.members]
        return msgspec.json.encode(plain).decode()

    @property
    def takes_records(self) -> bool:
        return self.width is None

    @property
    def has_sets(self) -> bool:
        """Whether a row has any number of labels."""
        return self.y_is_list and self.outputs is None

    @property
    def form(self) -> str:
        """What two schemas must share for a row of one to be readable under the other."""
        return f"{self.width or 0} {bool(self.fields.names):d} {self.outputs or 0}"

    def after(self, later: "Schema") -> "Schema":
        """This schema, restored over a later one. Serials go on counting from the later one's.

        Names given to its classes since then become former names, so late labels may use them.
        """
        names = *later.former, *((name, later.serials[n]) for name, n in later.numbers.items())
        given = [
            (name, serial)
            for name, serial in names
            if serial in self.numbers_by_serial and self.number_of(name) is None
        ]
        former = tuple(dict.fromkeys((*given, *self.former)))[-limits.CLASSES :]
        return replace(
            self, last_serial=later.last_serial, numeric_ids=later.numeric_ids, former=former
        )

    def with_ids(self, ids: Sequence[str | None]) -> "Schema":
        if self.numeric_ids or not any(id and id.isdigit() for id in ids):
            return self
        return replace(self, numeric_ids=True)

    def with_class(self, number: int, label: Label) -> "Schema":
        """With a new class under a free number."""
        serial = self.last_serial + 1
        serials = _with_item(self.serials, number, serial)
        return replace(self.with_label(number, label), serials=serials, last_serial=serial)

    def with_label(self, number: int, label: Label | None) -> "Schema":
        """With a class renamed, or with None, removed. Its old name is kept as a former one."""
        former = self.former
        if number < len(self.labels) and (old := self.labels[number]) is not None:
            others = (each for each in former if label_key(each[0]) != label_key(old))
            former = (*others, (old, self.serials[number]))[-limits.CLASSES :]
        return replace(self, labels=_with_item(self.labels, number, label), former=former)

    def without_a_trace(self, number: int) -> "Schema":
        """With a class removed and its name forgotten, so that a late label may start it anew."""
        former = tuple(each for each in self.former if each[1] != self.serials[number])
        return replace(self.with_label(number, None), former=former)

    def with_merge(self, number: int, into: int) -> "Schema":
        merged = (*self.merged, (self.serials[number], self.serials[into]))[-limits.CLASSES :]
        return replace(self.with_label(number, None), merged=merged)

    def check_question(self, inputs: RawInputs) -> None:
        """Refuse inputs that the model cannot predict for."""
        self.check_form(inputs)
        if inputs.vectors is None:
            try:
                self.fields.check(inputs.records)
            except BadRecord as error:
                raise Invalid(str(error), error.row) from None

    def check_form(self, inputs: RawInputs) -> None:
        """A model takes either vectors of one width or records, as its first rows decided."""
        if inputs.vectors is None:
            if self.width is not None:
                raise Invalid(f"x must be a list of {self.width} numbers for this model.", 0)
        elif self.fields.names:
            names = shown(list(self.fields.names))
            raise Invalid(f"x is a list, but this model takes records with the fields {names}.", 0)
        elif self.width not in (None, sent := inputs.vectors.shape[1]):
            raise Invalid(f"x has {sent} numbers, but this model takes {self.width}.", 0)

    def number_of(self, label: Label) -> int | None:
        """The class with this label, whatever its Unicode form and outer spaces."""
        exact = (
            self.numbers.get(label) if isinstance(label, str) else None
        )  # format 1 kept such spellings apart
        return self._numbers_by_key.get(label_key(label)) if exact is None else exact

    def follow(self, y: Any) -> Any:
        """What a late label means today: its class's present name, or RETIRED."""
        if self.has_sets and isinstance(y, list):
            return [label for label in map(self.follow, y) if label is not RETIRED]
        label = int(y) if isinstance(y, float) and y.is_integer() else y
        if not self.former or type(label) not in LABEL_KINDS or self.number_of(label) is not None:
            return y
        if (serial := self._former_serials.get(label_key(label))) is None:
            return y
        number = self.numbers_by_serial.get(serial)
        return RETIRED if number is None else self.labels[number]

    def class_number(self, spelled: str) -> int:
        """The class that a path or a query names."""
        if (number := self.number_of(spelled)) is not None:
            return number
        for label, number in self.numbers.items():
            if not isinstance(label, str) and spelled == shown(label):
                return number
        raise NotFound(
            f"There is no class {shown(spelled)}. The classes are {shown(list(self.numbers))}."
        )

    def answers(self, targets: Array) -> list[Any]:
        """Targets as the `y` they were sent as."""
        if self.has_sets:
            rows = unpacked(targets, len(self.labels)).tolist()
            return [list(compress(self.labels, row)) for row in rows]
        if self.outputs is None:
            return [self.labels[number] for number in targets.tolist()]
        plain = np.where(np.isnan(targets), np.array(None), targets)
        return (plain if self.y_is_list else plain[:, 0]).tolist()

    def likeliest(self, probabilities: Array, count: int) -> tuple[Array, Array]:
        """Each row's highest probabilities, and their class numbers."""
        live = self.live_numbers
        if has_gaps := len(live) < max(len(self.labels), probabilities.shape[1]):
            probabilities = probabilities[:, live[live < probabilities.shape[1]]]
        if count == 1 and len(live):
            order = probabilities.argmax(axis=1)[:, None]
        else:
            order = (-probabilities).argsort(axis=1, kind="stable")[:, :count]
        if len(order) == 1:  # the usual request, for which this is quicker
            chances = probabilities.take(order)
        else:
            chances = np.take_along_axis(probabilities, order, axis=1)
        return chances.astype(float).round(DECIMALS), live[order] if has_gaps else order


def label_key(label: Label) -> tuple[type, Label]:
    """Labels with one key are one class. The type is part of it, because True equals 1."""
    plain = unicodedata.normalize("NFC", label.strip()) if isinstance(label, str) else label
    return type(label), plain


def _with_item(items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])


@lru_cache(limits.MODELS)
def read_schema(text: str) -> Schema:
    parts = msgspec.json.decode(text, type=dict[str, Any])
    fields = Fields.from_json(parts.pop("fields"))
    parts = {attribute: parts[key] for key, attribute in STORED.items() if key in parts}
    return replace(msgspec.convert(parts, Schema), fields=fields)
