"""Each model's spec, schema and journal counters. `tables.models` explains the columns."""

import json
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
    undone: str
    fault: str | None
    assumed: int
    has_work: bool
    """Whether it has entries to learn, rehearsal to do or a fault to retry. It is not stored."""

    def is_undone(self, position: int) -> bool:
        """Whether restoring a snapshot has taken back the exemplar at this position."""
        return any(after < position <= up_to for after, up_to in json.loads(self.undone))


class Gone(Exception):
    """The model has been deleted."""


class NotOwner(Exception):
    """Another replica has taken over the training of this model."""


_HAS_WORK = (
    (models.c.entries > models.c.checkpointed) | ~models.c.settled | models.c.fault.is_not(None)
)
# Built once, because most requests run one of them.
_ALL = select(models, _HAS_WORK.label("has_work"))
_BY_NAME = _ALL.where(models.c.name == bindparam("name"))
_BY_ID = _ALL.where(models.c.id == bindparam("model_id"))
_LOCK = _BY_ID.with_for_update(key_share=True)
_IS_AMONG = models.c.id.in_(bindparam("ids", expanding=True))
_AMONG, _AMONG_OR_WITH_WORK = _ALL.where(_IS_AMONG), _ALL.where(_IS_AMONG | _HAS_WORK)
_UPDATE = update(models).where(models.c.id == bindparam("model_id"))


def create(connection: Connection, name: str, spec: str, schema: str, now: float) -> ModelRow:
    counters = ("epoch", "entries", "stored", "asked", "journal_rows", "journal_bytes")
    values = dict.fromkeys((*counters, "checkpointed"), 0)
    statement = insert(models).values(
        name=name,
        spec=spec,
        schema=schema,
        created_at=now,
        settled=True,
        summary="{}",
        undone="[]",
        **values,
    )
    # Read back separately, because SQLite can compute `has_work` wrongly in a RETURNING clause.
    return get(connection, connection.execute(statement.returning(models.c.id)).scalar_one())


def named(connection: Connection, name: str) -> ModelRow | None:
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return ModelRow(*row) if row else None


def get(connection: Connection, model_id: int, *, lock: bool = False) -> ModelRow:
    """With `lock`, other writers to this model wait for the end of the transaction."""
    row = connection.execute(_LOCK if lock else _BY_ID, {"model_id": model_id}).first()
    if row is None:
        raise Gone
    return ModelRow(*row)


def announce(connection: Connection, model_id: int) -> None:
    """Tell the other replicas, when the transaction commits, that the model has changed."""
    if connection.dialect.name == "postgresql":
        channel = connection.get_execution_options()["channel"]
        connection.exec_driver_sql(f"NOTIFY {channel}, '{model_id:d}'")


def ids(connection: Connection) -> set[int]:
    return set(connection.scalars(select(models.c.id)))


def among(connection: Connection, ids: set[int], or_with_work: bool = False) -> list[ModelRow]:
    query = _AMONG_OR_WITH_WORK if or_with_work else _AMONG
    return [ModelRow(*row) for row in connection.execute(query, {"ids": list(ids)})]


def every(connection: Connection) -> list[ModelRow]:
    return [ModelRow(*row) for row in connection.execute(_ALL.order_by(models.c.name))]


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(models)).scalar_one()


def change(connection: Connection, model_id: int, **values: Any) -> None:
    connection.execute(_UPDATE, {"model_id": model_id, **values})


def remove(connection: Connection, model_id: int) -> None:
    connection.execute(delete(models).where(models.c.id == model_id))
