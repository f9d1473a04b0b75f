"""A model's inputs and outputs as the Open Inference Protocol's named tensors."""

from typing import Any

import msgspec
import numpy as np

from everlearn.api.adapters.tensors import DATATYPES
from everlearn.learning.batch import Array
from everlearn.learning.features.fields import Field
from everlearn.service.errors import Invalid, shown
from everlearn.service.model.predictions import Answer
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import Schema

FIELD_TYPES = {"string": "BYTES", "tags": "BYTES", "boolean": "BOOL"}
ANY = -1  # a dimension of any length


def takes_text(schema: Schema) -> bool:
    """Whether `x` is a bare string, which a model holds as a record with one field."""
    return schema.fields.members == (Field("text", "string", 0),)


def described_inputs(schema: Schema) -> list[dict[str, Any]]:
    if schema.width:
        return [_tensor("x", "FP32", schema.width)]
    if takes_text(schema):
        return [_tensor("x", "BYTES")]
    return [
        _tensor(
            name, FIELD_TYPES.get(kind, "FP64"), *{"list": [width], "tags": [ANY]}.get(kind, [])
        )
        for name, kind, width in schema.fields.members
    ]


def described_outputs(schema: Schema) -> list[dict[str, Any]]:
    if schema.outputs:
        several = [schema.outputs] if schema.y_is_list else []
        return [_tensor("y", "FP64", *several), _tensor("interval", "FP64", *several, 2)]
    if schema.has_sets:
        return [_tensor("y", "BYTES"), _tensor("confidence", "FP64")]
    label = DATATYPES[np.array(list(schema.numbers)).dtype.kind]
    answer = [_tensor("y", label), _tensor("confidence", "FP64")]
    return [*answer, _tensor("top_y", label, ANY), _tensor("top_p", "FP64", ANY)]


def inputs_from(tables: dict[str, Array], schema: Schema) -> RawInputs:
    """Where a model has one input, any name will do, because clients each have their own."""
    first, fields = next(iter(tables.values())), schema.fields.by_name
    if schema.width:
        if len(tables) > 1 or first.dtype == object:
            raise Invalid(f"This model takes one input, x, with {schema.width} numbers a row.")
        return RawInputs.from_array(first)
    if len(tables) == 1 and takes_text(schema):
        return RawInputs.from_values([{"text": text} for text in _cells(fields["text"], first)])
    if len(set(map(len, tables.values()))) > 1:
        rows = shown({name: len(table) for name, table in tables.items()})
        raise Invalid(f"The inputs need the same number of rows, but they have {rows}.")
    columns = {name: _cells(fields[name], tables[name]) for name in tables if name in fields}
    if not columns:
        raise Invalid(f"Send an input for each field, of which there are {shown(list(fields))}.")
    # Binary tensors have no null, so an empty string stands for it.
    return RawInputs.from_values(
        [
            {name: cell for name, cell in zip(columns, cells, strict=True) if cell != ""}
            for cells in zip(*columns.values(), strict=True)
        ]
    )


def outputs_from(answer: Answer) -> dict[str, Array]:
    if not answer.view.schema.has_sets:
        return {name: array for name, array in answer.as_arrays().items() if array.ndim}
    # Rows have different numbers of labels, which no tensor can hold.
    sets = answer.view.schema.answers(answer.columns["y"])
    texts = np.array([msgspec.json.encode(labels).decode() for labels in sets], object)
    return {"y": texts, "confidence": answer.columns["confidence"]}


def _tensor(name: str, datatype: str, *row_shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [ANY, *row_shape]}


def _cells(field: Field, table: Array) -> list[Any]:
    """Each row's value for a field. NaN is a missing value, and empty strings pad tags."""
    rows = table.tolist()
    if field.kind == "tags":
        return [[tag for tag in row if tag not in ("", None)] or None for row in rows]
    if table.shape[1] != (width := field.width or 1):
        raise Invalid(
            f"The input {shown(field.name)} has {table.shape[1]} values a row, and needs {width}."
        )
    cells = rows if field.kind == "list" else table[:, 0].tolist()
    if table.dtype.kind == "f":
        for row in np.flatnonzero(np.isnan(table).all(axis=1)):
            cells[row] = None
    return cells
