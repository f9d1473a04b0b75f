"""Exemplars between their three forms: the learner's arrays, the table's rows, and JSON."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Batch, Held, stacked
from everlearn.learning.memory.table import MARKS
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import Schema
from everlearn.store.exemplars import ExemplarRow

ROWS_AT_ONCE = 10_000


def stored_targets(targets: Array) -> list[bytes]:
    return [row.tobytes() for row in targets.astype("<i4" if targets.ndim == 1 else "<f8")]


def rows_from(held: Held | None) -> list[ExemplarRow]:
    if held is None:
        return []
    batch = held.batch
    columns = (
        held.slots.tolist(),
        batch.positions.tolist(),
        batch.ids or [None] * len(batch),
        [marks.tobytes() for marks in held.marks],
        stored_targets(batch.targets),
        batch.raw or Inputs(batch.features.numbers).stored(),
    )
    return list(map(ExemplarRow._make, zip(*columns, strict=True)))


def columns_of(rows: Sequence[ExemplarRow], schema: Schema) -> tuple[Inputs, Array, Array]:
    """The inputs, targets and marks of some stored rows."""
    y = bytearray().join(row.y for row in rows)
    targets = np.frombuffer(y, ("<f8", (schema.outputs,)) if schema.outputs else "<i4")
    marks = np.frombuffer(bytearray().join(row.marks for row in rows), MARKS)
    return Inputs.from_stored([row.x for row in rows], schema.takes_records), targets, marks


def held_from(rows: Iterable[ExemplarRow], schema: Schema) -> Held | None:
    """Converted a part at a time, because rows take several times the room of their arrays."""
    remaining, parts = iter(rows), []
    ids: list[str | None] = []
    raw: list[bytes] = []
    while part := list(islice(remaining, ROWS_AT_ONCE)):
        inputs, targets, marks = columns_of(part, schema)
        places = np.array([(row.slot, row.position) for row in part], np.int64)
        features = inputs.features(schema.fields)
        parts.append((features, targets, marks, *places.T))
        ids += [row.id for row in part]
        raw += [row.x for row in part if schema.takes_records]
    if not parts:
        return None
    some, *columns = zip(*parts, strict=True)
    whole, (targets, marks, slots, positions) = stacked(some), map(np.concatenate, columns)
    return Held(
        slots, Batch(whole, targets, positions, ids if any(ids) else None, raw or None), marks
    )


def described(
    schema: Schema,
    inputs: Inputs,
    targets: Array,
    ids: Sequence[str | None] | None,
    positions: Sequence[int],
) -> list[dict[str, Any]]:
    rows = zip(
        ids or [None] * len(targets),
        positions,
        inputs.values(),
        schema.answers(targets),
        strict=True,
    )
    return [dict(zip(("id", "position", "x", "y"), row, strict=True)) for row in rows]
