"""Showing people what a model holds."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, Struct, UnsetType
from sqlalchemy import Connection

from everlearn.learning.memory.table import NO_FOLD
from everlearn.service.errors import NotFound
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.rows import columns_of, described, stored_targets
from everlearn.service.model.schema import Schema, read_schema, shown
from everlearn.store import checkpoints, exemplars, set_aside
from everlearn.store.exemplars import ExemplarRow


class Exemplar(Struct):
    id: str | None
    position: int
    x: Any
    y: Any
    count: int
    """How many times it was sent."""
    dormant: bool
    """Retired as no longer true: not replayed, and first in line for eviction."""
    held_out: bool
    """One of the networks is never trained on it, and so can be judged by it."""
    similarity: float | UnsetType = UNSET


class Page(Struct):
    exemplars: list[Exemplar]
    cursor: str | None
    """Pass it back for the next page; null on the last."""


def exemplars_from(rows: Sequence[ExemplarRow], schema: Schema) -> list[Exemplar]:
    if not rows:
        return []
    inputs, targets, marks = columns_of(rows, schema)
    plain = described(schema, inputs, targets, [r.id for r in rows], [r.position for r in rows])
    return [
        Exemplar(
            **row,
            count=int(mark["count"]),
            dormant=bool(mark["dormant"]),
            held_out=bool(mark["fold"] != NO_FOLD),
        )
        for row, mark in zip(plain, marks, strict=True)
    ]


def class_number(schema: Schema, spelled: str) -> int:
    """The class that a path or a query names."""
    for label, number in schema.numbers.items():
        if spelled == (label if isinstance(label, str) else shown(label)):
            return number
    raise NotFound(
        f"There is no class {shown(spelled)}. The classes are {shown(list(schema.numbers))}."
    )


async def page(model: LiveModel, cursor: int, limit: int, y: str | None) -> Page:
    """Pages come from the table, so any replica gives the same ones."""
    view = await model.current()
    await model.reach(Goal(view.entry, checkpointed=True), timeout=60)

    def read(connection: Connection) -> Page:
        schema = read_schema(checkpoints.schema(connection, model.id))
        target = None if y is None else stored_targets(np.array([class_number(schema, y)]))[0]
        rows = exemplars.page(connection, model.id, cursor, limit + 1, target)
        return Page(
            exemplars_from(rows[:limit], schema), str(rows[-1].slot) if rows[limit:] else None
        )

    return await model.database.read_async(read)


async def unlearned(model: LiveModel) -> list[dict[str, Any]]:
    by_entry = await model.database.read_async(set_aside.every, model.id)
    return [row for text in by_entry.values() for row in msgspec.json.decode(text)]
