"""Each model's own row: its spec, its schema and the counters that number its journal."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from everlearn.store.tables import models


class ModelRow(NamedTuple):
    id: int
    name: str
    spec: str
    schema: str
    created_at: float
    epoch: int
    entries: int
    stored: int
    asked: int
    journal_rows: int
    journal_bytes: int
    checkpointed: int
    settled: bool
    summary: str
    fault: str | None

    @property
    def has_work(self) -> bool:
        return self.entries > self.checkpointed or not self.settled or self.fault is not None


class Gone(Exception):
    """The model has been deleted."""


class NotOwner(Exception):
    """Another replica has taken over the training of this model."""


# Statements on the path of every request are built once.
_BY_NAME = select(models).where(models.c.name == bindparam("name"))
_BY_ID = select(models).where(models.c.id == bindparam("model_id"))
_LOCK = _BY_ID.with_for_update(key_share=True)
_UPDATE = update(models).where(models.c.id == bindparam("model_id"))


def create(connection: Connection, name: str, spec: str, schema: str, now: float) -> ModelRow:
    counters = ("epoch", "entries", "stored", "asked", "journal_rows", "journal_bytes")
    values = dict.fromkeys((*counters, "checkpointed"), 0)
    statement = insert(models).values(
        name=name, spec=spec, schema=schema, created_at=now, settled=True, summary="{}", **values
    )
    return ModelRow._make(connection.execute(statement.returning(models)).one())


def named(connection: Connection, name: str) -> ModelRow | None:
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return ModelRow(*row) if row else None


def get(connection: Connection, model_id: int, *, lock: bool = False) -> ModelRow:
    """With `lock`, other writers to this model wait for the end of the transaction."""
    row = connection.execute(_LOCK if lock else _BY_ID, {"model_id": model_id}).first()
    if row is None:
        raise Gone
    return ModelRow(*row)


def lock_as_owner(connection: Connection, model_id: int, epoch: int) -> ModelRow:
    row = get(connection, model_id, lock=True)
    if row.epoch != epoch:
        raise NotOwner
    return row


def take_over(connection: Connection, model_id: int) -> int:
    """Start a new epoch, after which the last owner can write nothing."""
    epoch = get(connection, model_id, lock=True).epoch + 1
    change(connection, model_id, epoch=epoch)
    return epoch


def every(connection: Connection) -> list[ModelRow]:
    return [ModelRow(*row) for row in connection.execute(select(models).order_by(models.c.name))]


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(models)).scalar_one()


def change(connection: Connection, /, model_id: int, **values: Any) -> None:
    connection.execute(_UPDATE, {"model_id": model_id, **values})


def remove(connection: Connection, model_id: int) -> None:
    connection.execute(delete(models).where(models.c.id == model_id))
