"""A model's saved state: written with its memory's changes, in one transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from everlearn.store import exemplars, journal, models
from everlearn.store.exemplars import ExemplarRow
from everlearn.store.models import ModelRow
from everlearn.store.tables import checkpoints


class Checkpoint(NamedTuple):
    entry: int
    schema: str
    state: bytes
    summary: str
    settled: bool
    changed: Sequence[ExemplarRow]
    vacated: Sequence[int] | None
    """Slots emptied since the last checkpoint; None if `changed` is the whole memory."""


def save(connection: Connection, model: ModelRow, checkpoint: Checkpoint) -> None:
    connection.execute(delete(checkpoints).where(checkpoints.c.model_id == model.id))
    journal.trim(connection, model, checkpoint.entry)
    row = {"model_id": model.id, "schema": checkpoint.schema, "state": checkpoint.state}
    connection.execute(insert(checkpoints), row)
    exemplars.replace(
        connection, model.id, checkpoint.entry, checkpoint.changed, checkpoint.vacated
    )
    models.change(connection, model.id, summary=checkpoint.summary, settled=checkpoint.settled)
    models.announce(connection, model.id)


def load(connection: Connection, model_id: int) -> tuple[ModelRow, bytes]:
    state = connection.scalar(select(checkpoints.c.state).where(checkpoints.c.model_id == model_id))
    return models.get(connection, model_id), state or b""


def schema(connection: Connection, model_id: int) -> str:
    """The schema that the memory's stored rows follow."""
    query = select(checkpoints.c.schema).where(checkpoints.c.model_id == model_id)
    if (found := connection.scalar(query)) is None:
        raise models.Gone
    return found
