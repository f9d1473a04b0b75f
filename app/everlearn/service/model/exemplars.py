"""Converts remembered exemplars between the learner's arrays, the database's rows, and JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from everlearn.answers import Exemplar
from everlearn.learning.batch import LABEL_BYTES, Array, Batch, Held
from everlearn.learning.memory.marks import MARKS, NO_FOLD
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import Schema
from everlearn.store.types import ExemplarRow

BATCH_ROWS, BATCH_BYTES = 4096, 1 << 20


def stored_targets(targets: Array) -> list[bytes]:
    return [row.tobytes() for row in targets.astype(targets.dtype.newbyteorder("<"))]


def rows_from(held: Held | None) -> list[ExemplarRow]:
    if held is None:
        return []
    batch = held.batch
    columns = (
        held.slots.tolist(),
        batch.positions.tolist(),
        batch.ids or [None] * len(batch),
        [marks.tobytes() for marks in held.marks],
        _with_earlier(stored_targets(batch.targets), held),
        batch.raw or RawInputs(batch.features.numbers).stored(),
    )
    return list(map(ExemplarRow._make, zip(*columns, strict=True)))


def _with_earlier(targets: list[bytes], held: Held) -> list[bytes]:
    """Append to each target the one that it replaced, if any, so that an undo can put it back."""
    if held.earlier is not None:
        rows = np.flatnonzero(held.marks["earlier_position"])
        for row, earlier in zip(rows.tolist(), stored_targets(held.earlier[rows]), strict=True):
            targets[row] += earlier
    return targets


def _targets(rows: Sequence[ExemplarRow], schema: Schema, *, earlier: bool = False) -> Array:
    kind = np.dtype(("<f8", (schema.outputs,)) if schema.outputs else "<i4")
    kind = np.dtype((np.uint8, (LABEL_BYTES,))) if schema.has_sets else kind
    part = slice(-kind.itemsize, None) if earlier else slice(kind.itemsize)
    return np.frombuffer(bytearray().join(row.y[part] for row in rows), kind)


def columns_of(rows: Sequence[ExemplarRow], schema: Schema) -> tuple[RawInputs, Array, Array]:
    """The inputs, targets and marks of some stored rows."""
    targets = _targets(rows, schema)
    marks = np.frombuffer(bytearray().join(row.marks for row in rows), MARKS)
    return RawInputs.from_stored([row.x for row in rows], schema.takes_records), targets, marks


def held_from(rows: Sequence[ExemplarRow], schema: Schema) -> Held:
    inputs, targets, marks = columns_of(rows, schema)
    slots, positions = np.array([(row.slot, row.position) for row in rows], np.int64).T
    ids = [row.id for row in rows]
    raw = [row.x for row in rows] if schema.takes_records else None
    batch = Batch(
        inputs.features(schema.fields), targets, positions, ids if any(ids) else None, raw
    )
    has_earlier = marks["earlier_position"].any()
    return Held(slots, batch, marks, _targets(rows, schema, earlier=True) if has_earlier else None)


def in_batches(rows: Iterable[ExemplarRow]) -> Iterator[list[ExemplarRow]]:
    """A few at a time, because rows on their way to arrays take several times the room."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row.x)
        if len(batch) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def described(
    schema: Schema,
    inputs: RawInputs,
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


def exemplars_from(rows: Sequence[ExemplarRow], schema: Schema, unit: float) -> list[Exemplar]:
    """`unit` is the weight that an importance of 1 stands for."""
    if not rows:
        return []
    inputs, targets, marks = columns_of(rows, schema)
    plain = described(schema, inputs, targets, [r.id for r in rows], [r.position for r in rows])
    weights = [float(f"{each:.6g}") for each in (marks["importance"] * unit).tolist()]
    return [
        Exemplar(
            **row,
            count=int(mark["count"]),
            dormant=bool(mark["dormant"]),
            held_out=bool(mark["fold"] != NO_FOLD),
            corrected=bool(mark["corrected"]),
            weight=1 if weight == 1 else weight,  # only the default itself is left out of JSON
        )
        for row, mark, weight in zip(plain, marks, weights, strict=True)
    ]
