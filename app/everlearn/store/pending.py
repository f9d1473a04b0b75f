"""Inputs that were predicted under an id, stored with their answers until labels arrive."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from everlearn.store import models
from everlearn.store.checksums import checksum, is_intact
from everlearn.store.database import chunks
from everlearn.store.models import ModelRow
from everlearn.store.tables import pending

DAMAGED = "damaged"
WAITED_BYTES = 4 << 20
column = pending.c


class PendingRow(NamedTuple):
    id: str
    answer: bytes
    x: bytes
    form: str
    """The model's `Schema.form` at the time. The row can be taught only while that is unchanged."""
    number: int = 0
    labels: str = "[]"
    """In JSON, its last few labels, each with the position at which it was taught."""
    position: int = 0
    """How many exemplars the model had been sent when it made the prediction."""


_INSERT = insert(pending)
_ROWS = select(*(column[name] for name in PendingRow._fields), column.checksum)
_FIND = _ROWS.where(
    column.model_id == bindparam("model_id"), column.id.in_(bindparam("ids", expanding=True))
)


def add(connection: Connection, model: ModelRow, rows: Sequence[PendingRow], now: float) -> int:
    """Store rows, whose ids must be new, and return the number of the model's newest row."""
    if rows:
        place = {"model_id": model.id, "created_at": now}
        numbered = (
            row._replace(number=n, position=model.stored)
            for n, row in enumerate(rows, model.asked + 1)
        )
        connection.execute(_INSERT, [place | _values(row) for row in numbered])
        models.change(connection, model.id, asked=model.asked + len(rows))
    return model.asked + len(rows)


def find(connection: Connection, model_id: int, ids: Sequence[str]) -> dict[str, PendingRow]:
    """A row that fails its checksum gets the form `DAMAGED`, so that it is never taught."""
    found = {}
    for part in chunks(ids):
        for *values, stored in connection.execute(_FIND, {"model_id": model_id, "ids": part}):
            row = PendingRow._make(values)
            found[row.id] = row if is_intact(row, stored) else row._replace(form=DAMAGED)
    return found


def unlabelled(connection: Connection, model_id: int, form: str, most: int) -> Iterator[PendingRow]:
    """The rows that have no label yet, newest first. Consume it within the transaction."""
    wanted = column.model_id == model_id, column.form == form, column.labels == "[]"
    query = _ROWS.where(*wanted).order_by(column.number.desc()).limit(most)
    for *values, stored in connection.execute(query.execution_options(yield_per=256)):
        if is_intact(row := PendingRow._make(values), stored):
            yield row


def waited(connection: Connection, model: ModelRow, before: float, most: int) -> list[PendingRow]:
    """The oldest rows that were predicted `before` this time and not yet given an assumed label."""
    wanted = column.model_id == model.id, column.number > model.assumed
    query = select(column.id, column.created_at, func.length(column.x)).where(*wanted)
    query, ids, size = query.order_by(column.number), [], 0
    first = connection.execute(query.limit(1)).first()
    if first and first.created_at < before:
        for id, created_at, length in connection.execute(query.limit(most)).all():
            if created_at >= before or size >= WAITED_BYTES:
                break
            ids.append(id)
            size += length
    return sorted(find(connection, model.id, ids).values(), key=lambda row: row.number)


def count(connection: Connection, model_id: int, form: str) -> int:
    query = select(func.count()).where(column.model_id == model_id, column.form == form)
    return connection.execute(query).scalar_one()


def label(connection: Connection, model_id: int, rows: Iterable[PendingRow]) -> None:
    """Save the changed `labels` of rows that `find` returned."""
    statement = update(pending).where(column.model_id == model_id, column.id == bindparam("which"))
    connection.execute(
        statement,
        [{"which": row.id, "labels": row.labels, "checksum": checksum(row)} for row in rows],
    )


def erase(connection: Connection, model_id: int, ids: Sequence[str]) -> set[str]:
    """Delete these rows, and return the ids that existed."""
    erased: set[str] = set()
    for part in chunks(ids):
        deleting = delete(pending).where(column.model_id == model_id, column.id.in_(part))
        erased.update(connection.scalars(deleting.returning(column.id)))
    return erased


def expire(connection: Connection, model_id: int, up_to_number: int, before: float) -> None:
    for too_old in (column.number <= up_to_number, column.created_at < before):
        connection.execute(delete(pending).where(column.model_id == model_id, too_old))


def _values(row: PendingRow) -> dict[str, Any]:
    return row._asdict() | {"checksum": checksum(row)}
