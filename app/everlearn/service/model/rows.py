"""Exemplars between their three forms: the learner's arrays, the table's rows, and JSON."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Batch, Held
from everlearn.learning.memory import MARKS
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import Schema
from everlearn.store.exemplars import ExemplarRow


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
        batch.raw or Inputs(batch.features.dense).stored(),
    )
    return list(map(ExemplarRow._make, zip(*columns, strict=True)))


def columns_of(rows: Sequence[ExemplarRow], schema: Schema) -> tuple[Inputs, Array, Array]:
    """The inputs, targets and marks of some stored rows."""
    y = bytearray().join(row.y for row in rows)
    targets = np.frombuffer(y, ("<f8", (schema.outputs,)) if schema.outputs else "<i4")
    marks = np.frombuffer(bytearray().join(row.marks for row in rows), MARKS)
    return Inputs.from_stored([row.x for row in rows], schema.takes_records), targets, marks


def held_from(rows: Sequence[ExemplarRow], schema: Schema) -> Held | None:
    if not rows:
        return None
    inputs, targets, marks = columns_of(rows, schema)
    batch = Batch(
        inputs.features(schema.fields),
        targets,
        np.array([row.position for row in rows], np.int64),
        [row.id for row in rows] if any(row.id for row in rows) else None,
        [row.x for row in rows] if schema.takes_records else None,
    )
    return Held(np.array([row.slot for row in rows], np.int64), batch, marks)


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
