"""What a model's exemplars look like. It is learned from the stream, never declared."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from types import NoneType
from typing import Any, TypeVar

import msgspec
import numpy as np

from everlearn.learning.batch import LABEL_BYTES, Array
from everlearn.learning.features import BadRecord, Fields
from everlearn.learning.heads.multilabel import unpacked
from everlearn.service import limits
from everlearn.service.errors import Invalid, NotFound
from everlearn.service.model.lesson import Inputs, Lesson
from everlearn.service.model.spec import Spec

T = TypeVar("T")
Label = str | int | bool
Key = tuple[type, Label]
LARGEST_NUMBER = float(np.finfo(np.float32).max)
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
    """By class number. Pending rows use these, since names change and numbers are reused."""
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
    def _numbers_by_key(self) -> dict[Key, int]:
        return {_key(label): number for label, number in reversed(self.numbers.items())}

    @cached_property
    def _former_serials(self) -> dict[Key, int]:
        return {_key(label): serial for label, serial in self.former}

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
        """This schema restored over a later one, keeping what must never go back.

        Names that its classes were given later become their former names.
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

    def admit(self, lesson: Lesson, spec: Spec) -> tuple["Schema", Array]:
        """Check a lesson, and return the schema that includes it with the lesson's targets."""
        schema = self.with_inputs(lesson.inputs, spec).with_ids(lesson.ids or ())
        return schema.with_answers(lesson.y, spec)

    def with_inputs(self, inputs: Inputs, spec: Spec) -> "Schema":
        self._check_form(inputs)
        if inputs.vectors is None:
            try:
                fields = self.fields.extended(inputs.records)
            except BadRecord as error:
                raise Invalid(str(error), error.row) from None
            if fields is self.fields:
                return self
            schema = replace(self, fields=fields)
            schema.check_capacity(spec)
            return schema
        if self.width is not None:
            return self
        if spec.text.encoder:
            raise Invalid("x is a list of numbers, but this model's encoder needs text.", 0)
        schema = replace(self, width=inputs.vectors.shape[1])
        schema.check_capacity(spec)
        return schema

    def with_ids(self, ids: Sequence[str | None]) -> "Schema":
        if self.numeric_ids or not any(id and id.isdigit() for id in ids):
            return self
        return replace(self, numeric_ids=True)

    def with_answers(self, y: Sequence[Any] | Array, spec: Spec) -> tuple["Schema", Array]:
        if spec.task == "regression":
            return self._with_numbers(y)
        return self._with_sets(y, spec) if spec.task == "multilabel" else self._with_labels(y, spec)

    def with_label(self, number: int, label: Label | None) -> "Schema":
        """With None, the class is no more."""
        former = self.former
        if number < len(self.labels) and (old := self.labels[number]) is not None:
            others = (each for each in former if _key(each[0]) != _key(old))
            former = (*others, (old, self.serials[number]))[-limits.CLASSES :]
        return replace(self, labels=_with_item(self.labels, number, label), former=former)

    def without_a_trace(self, number: int) -> "Schema":
        """The class is no more, and its name, unlike a retired one's, may start another."""
        former = tuple(each for each in self.former if each[1] != self.serials[number])
        return replace(self.with_label(number, None), former=former)

    def with_merge(self, number: int, into: int) -> "Schema":
        merged = (*self.merged, (self.serials[number], self.serials[into]))[-limits.CLASSES :]
        return replace(self.with_label(number, None), merged=merged)

    def check_question(self, inputs: Inputs) -> None:
        self._check_form(inputs)
        if inputs.vectors is None:
            try:
                self.fields.check(inputs.records)
            except BadRecord as error:
                raise Invalid(str(error), error.row) from None

    def check_capacity(self, spec: Spec) -> None:
        width = self.width or sum(field.width for field in self.fields.members)
        if width * spec.memory.capacity > limits.MEMORY_NUMBERS:
            raise Invalid(
                f"A memory of {spec.memory.capacity:,} rows of {width:,} numbers is over the "
                f"limit. Set memory.capacity to {limits.MEMORY_NUMBERS // width:,} or less."
            )

    def check_assumption(self, spec: Spec) -> None:
        if assume := spec.late_labels.assume:
            try:
                self.with_answers([assume.y], spec)
            except Invalid as error:
                raise Invalid(f"late_labels.assume: {error.reason}") from None

    def label(self, y: Any, row: int | None = None) -> Label:
        """`y` as a label of this model's kind."""
        if isinstance(y, float) and y.is_integer():
            y = int(y)
        if type(y) not in LABEL_KINDS:
            raise Invalid(
                "y must be a string, a whole number or a boolean, because this model classifies. "
                "For amounts or several labels, create a model whose task is regression or "
                "multilabel.",
                row,
            )
        example = next(iter(self.numbers), y)
        if type(y) is not type(example):
            raise Invalid(
                f"y is {shown(y)}, but this model's labels are {LABEL_KINDS[type(example)]}, "
                f"such as {shown(example)}.",
                row,
            )
        if isinstance(y, str) and not 0 < len(y) <= limits.NAME_LENGTH:
            raise Invalid(f"y must have 1 to {limits.NAME_LENGTH} characters.", row)
        if isinstance(y, int) and not -(2**63) <= y < 2**63:
            raise Invalid("y is beyond 64 bits. Send such labels as strings.", row)
        return y

    def number_of(self, label: Label) -> int | None:
        """The class with this label, whatever its Unicode form and outer spaces."""
        exact = self.numbers.get(label) if isinstance(label, str) else None  # format 1 had twins
        return self._numbers_by_key.get(_key(label)) if exact is None else exact

    def follow(self, y: Any) -> Any:
        """What a late label means today: its class's present name, or RETIRED."""
        if self.has_sets and isinstance(y, list):
            return [label for label in map(self.follow, y) if label is not RETIRED]
        label = int(y) if isinstance(y, float) and y.is_integer() else y
        if not self.former or type(label) not in LABEL_KINDS or self.number_of(label) is not None:
            return y
        if (serial := self._former_serials.get(_key(label))) is None:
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
        chances = probabilities[np.arange(len(order))[:, None], order]
        return chances.astype(float).round(DECIMALS), live[order] if has_gaps else order

    def _check_form(self, inputs: Inputs) -> None:
        if inputs.vectors is None:
            if self.width is not None:
                raise Invalid(f"x must be a list of {self.width} numbers for this model.", 0)
        elif self.fields.names:
            names = shown(list(self.fields.names))
            raise Invalid(f"x is a list, but this model takes records with the fields {names}.", 0)
        elif self.width not in (None, sent := inputs.vectors.shape[1]):
            raise Invalid(f"x has {sent} numbers, but this model takes {self.width}.", 0)

    def _with_sets(self, y: Sequence[Any] | Array, spec: Spec) -> tuple["Schema", Array]:
        for row, labels in enumerate(y):
            if not isinstance(labels, list):
                problem = (
                    "y must be a JSON list of labels, because this model's task is multilabel."
                )
                raise Invalid(problem, row)
        rows = np.arange(len(y)).repeat(list(map(len, y)))
        try:
            schema, numbers = self._with_labels([label for labels in y for label in labels], spec)
        except Invalid as error:
            raise Invalid(f"in its list, {error.reason}", int(rows[(error.row or 1) - 1])) from None
        targets = np.zeros((len(y), LABEL_BYTES), np.uint8)
        np.bitwise_or.at(targets, (rows, numbers // 8), np.uint8(1 << numbers % 8))
        return schema if schema.y_is_list else replace(schema, y_is_list=True), targets

    def _with_labels(self, y: Sequence[Any] | Array, spec: Spec) -> tuple["Schema", Array]:
        schema, targets = self, []
        kind: Any = type(next(iter(self.numbers), None))
        for row, value in enumerate(y):
            # The type matters, because True and 1 are the same key.
            number = schema.numbers.get(value) if type(value) is kind else None
            if number is None:
                label = schema.label(value, row)
                kind, number = type(label), schema.number_of(label)
                if number is None:
                    label = listed(label, spec, row)
                    number = (*schema.labels, None).index(None)
                    if number == limits.CLASSES:
                        raise Invalid(
                            f"y {shown(label)} would be class {number + 1:,}, which is over the "
                            "limit. Merge or retire some classes, or check that y is no amount.",
                            row,
                        )
                    serial = schema.last_serial + 1
                    serials = _with_item(schema.serials, number, serial)
                    schema = replace(
                        schema.with_label(number, label), serials=serials, last_serial=serial
                    )
            targets.append(number)
        return schema, np.array(targets, np.int32)

    def _with_numbers(self, y: Sequence[Any] | Array) -> tuple["Schema", Array]:
        schema = self
        if self.outputs is None:
            is_list = isinstance(y[0], list | np.ndarray)
            schema = replace(self, outputs=len(y[0]) if is_list else 1, y_is_list=is_list)
            if not 0 < (schema.outputs or 0) <= limits.OUTPUTS:
                raise Invalid(f"y must have 1 to {limits.OUTPUTS} numbers.", 0)
        for row, value in enumerate(y):
            if schema.y_is_list:
                if not isinstance(value, list | np.ndarray) or len(value) != schema.outputs:
                    raise Invalid(f"y must be a list of {schema.outputs} numbers or nulls.", row)
                if isinstance(value, list) and not set(map(type, value)) <= {int, float, NoneType}:
                    raise Invalid("y must hold only numbers or nulls in a regression.", row)
                if isinstance(value, list) and any(v and abs(v) > LARGEST_NUMBER for v in value):
                    raise Invalid(f"y must be within ±{LARGEST_NUMBER:.2g}.", row)
            elif type(value) not in (int, float):
                raise Invalid("y must be one number, because this model's task is regression.", row)
            elif abs(value) > LARGEST_NUMBER:  # a whole number can be too large even for float64
                raise Invalid(f"y must be within ±{LARGEST_NUMBER:.2g}.", row)
        targets = np.array(y, np.float64).reshape(len(y), -1)
        largest = np.fmax.reduce(np.abs(targets), axis=1)  # NaN only if the whole row is
        if not (fine := largest <= LARGEST_NUMBER).all():
            problem = f"y needs at least one number, and each within ±{LARGEST_NUMBER:.2g}."
            raise Invalid(problem, int(fine.argmin()))
        return schema, targets


def listed(label: Label, spec: Spec, row: int | None = None) -> Label:
    """A new label, as the closed list spells it if there is one."""
    if spec.classes is None:
        return label
    for allowed in spec.classes:
        if _key(allowed) == _key(label):
            return allowed
    raise Invalid(
        f"y {shown(label)} is not one of this model's classes, {shown(spec.classes)}. "
        'To add it, PATCH the model with {"classes": [...]}.',
        row,
    )


def _key(label: Label) -> Key:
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


def shown(value: Any) -> str:
    """A value as JSON, cut short for a message."""
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"
