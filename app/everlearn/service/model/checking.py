"""Checks rows against a model's schema, and turns each `y` into the learner's target.

Rows may bring new fields and classes, so a check gives back the schema that includes them.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import NoneType
from typing import Any

import numpy as np

from everlearn import limits
from everlearn.answers import Label
from everlearn.learning.batch import LABEL_BYTES, Array
from everlearn.learning.features import BadRecord
from everlearn.service.errors import Invalid, shown
from everlearn.service.model.rows import LARGEST_NUMBER, RawInputs, Rows
from everlearn.service.model.schema import LABEL_KINDS, Schema, label_key
from everlearn.service.model.spec import Spec


def admit(schema: Schema, rows: Rows, spec: Spec) -> tuple[Schema, Array]:
    """The schema that includes these rows, and their targets."""
    schema = with_inputs(schema, rows.inputs, spec).with_ids(rows.ids or ())
    return with_answers(schema, rows.y, spec)


def with_inputs(schema: Schema, inputs: RawInputs, spec: Spec) -> Schema:
    schema.check_form(inputs)
    if inputs.vectors is None:
        try:
            fields = schema.fields.extended(inputs.records)
        except BadRecord as error:
            raise Invalid(str(error), error.row) from None
        if fields is schema.fields:
            return schema
        schema = replace(schema, fields=fields)
    elif schema.width is not None:
        return schema
    elif spec.text.encoder:
        raise Invalid("x is a list of numbers, but this model's encoder needs text.", 0)
    else:
        schema = replace(schema, width=inputs.vectors.shape[1])
    check_capacity(schema, spec)
    return schema


def with_answers(schema: Schema, y: Sequence[Any] | Array, spec: Spec) -> tuple[Schema, Array]:
    if spec.task == "regression":
        return _with_amounts(schema, y)
    return (_with_sets if spec.task == "multilabel" else _with_labels)(schema, y, spec)


def check_capacity(schema: Schema, spec: Spec) -> None:
    width = schema.width or sum(field.width for field in schema.fields.members)
    if width * spec.memory.capacity > limits.MEMORY_NUMBERS:
        raise Invalid(
            f"A memory of {spec.memory.capacity:,} rows of {width:,} numbers is over the "
            f"limit. Set memory.capacity to {limits.MEMORY_NUMBERS // width:,} or less."
        )


def check_assumption(schema: Schema, spec: Spec) -> None:
    """The label that the spec assumes for unlabelled rows must be one that could be taught."""
    if assume := spec.late_labels.assume:
        try:
            with_answers(schema, [assume.y], spec)
        except Invalid as error:
            raise Invalid(f"late_labels.assume: {error.reason}") from None


def as_label(schema: Schema, y: Any, row: int | None = None) -> Label:
    """Refuse a `y` that is not a label of the type that this model's labels have."""
    if isinstance(y, float) and y.is_integer():
        y = int(y)
    if type(y) not in LABEL_KINDS:
        raise Invalid(
            "y must be a string, a whole number or a boolean, because this model classifies. "
            "For amounts or several labels, create a model whose task is regression or "
            "multilabel.",
            row,
        )
    example = next(iter(schema.numbers), y)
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


def _with_sets(schema: Schema, y: Sequence[Any] | Array, spec: Spec) -> tuple[Schema, Array]:
    """Each target has a bit for each class number."""
    for row, labels in enumerate(y):
        if not isinstance(labels, list):
            problem = "y must be a JSON list of labels, because this model's task is multilabel."
            raise Invalid(problem, row)
    rows = np.arange(len(y)).repeat(list(map(len, y)))
    try:
        schema, numbers = _with_labels(schema, [label for labels in y for label in labels], spec)
    except Invalid as error:
        raise Invalid(f"in its list, {error.reason}", int(rows[(error.row or 1) - 1])) from None
    targets = np.zeros((len(y), LABEL_BYTES), np.uint8)
    np.bitwise_or.at(targets, (rows, numbers // 8), np.uint8(1 << numbers % 8))
    return schema if schema.y_is_list else replace(schema, y_is_list=True), targets


def _with_labels(schema: Schema, y: Sequence[Any] | Array, spec: Spec) -> tuple[Schema, Array]:
    targets = []
    kind: Any = type(next(iter(schema.numbers), None))
    for row, value in enumerate(y):
        # The type matters, because True and 1 are the same key.
        number = schema.numbers.get(value) if type(value) is kind else None
        if number is None:
            label = as_label(schema, value, row)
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
                schema = schema.with_class(number, label)
        targets.append(number)
    return schema, np.array(targets, np.int32)


def _with_amounts(schema: Schema, y: Sequence[Any] | Array) -> tuple[Schema, Array]:
    if schema.outputs is None:
        is_list = isinstance(y[0], list | np.ndarray)
        schema = replace(schema, outputs=len(y[0]) if is_list else 1, y_is_list=is_list)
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
    """If the spec has a closed list of classes, refuse any other label, and spell it as listed."""
    if spec.classes is None:
        return label
    for allowed in spec.classes:
        if label_key(allowed) == label_key(label):
            return allowed
    raise Invalid(
        f"y {shown(label)} is not one of this model's classes, {shown(spec.classes)}. "
        'To add it, PATCH the model with {"classes": [...]}.',
        row,
    )
