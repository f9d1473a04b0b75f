"""Saving and loading a model's checkpoint: its weights, and the changes to its replay memory."""

from sqlalchemy import Connection, delete, insert, select

from everlearn.store import exemplars, journal, models, parts
from everlearn.store.models import ModelRow
from everlearn.store.tables import checkpoints
from everlearn.store.types import Checkpoint, Saved

column = checkpoints.c


def save(connection: Connection, model: ModelRow, checkpoint: Checkpoint) -> None:
    state, first, last, new_parts = checkpoint.saved
    connection.execute(delete(checkpoints).where(column.model_id == model.id))
    journal.trim(connection, model, checkpoint.entry)
    row = {"schema": checkpoint.schema, "first_part": first, "last_part": last, "state": state}
    connection.execute(insert(checkpoints), {"model_id": model.id, **row})
    parts.drop_unshared(connection, model.id)
    parts.add(connection, model.id, last, new_parts)
    exemplars.replace(
        connection, model.id, checkpoint.entry, checkpoint.changed, checkpoint.vacated
    )
    models.change(connection, model.id, summary=checkpoint.summary, settled=checkpoint.settled)
    models.announce(connection, model.id)


def load(connection: Connection, model_id: int) -> tuple[ModelRow, Saved]:
    query = select(column.state, column.first_part, column.last_part)
    row = connection.execute(query.where(column.model_id == model_id)).first()
    saved = parts.filled(connection, model_id, Saved(*row)) if row else Saved(b"")
    return models.get(connection, model_id), saved
