"""Rows that were predicted under an id, kept with their first answer for a late label."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from everlearn.store import models
from everlearn.store.database import chunks
from everlearn.store.models import ModelRow
from everlearn.store.tables import pending

column = pending.c


class PendingRow(NamedTuple):
    id: str
    answer: bytes
    x: bytes
    number: int = 0
    labels: str = "[]"


def add(connection: Connection, model: ModelRow, rows: Sequence[PendingRow], now: float) -> int:
    """Keep the rows whose id is new, and return the number of the model's newest row."""
    taken = set(find(connection, model.id, [row.id for row in rows]))
    number, fresh = model.asked, []
    for row in rows:
        if row.id not in taken:
            taken.add(row.id)
            number += 1
            fresh.append(
                row._asdict() | {"model_id": model.id, "number": number, "created_at": now}
            )
    if fresh:
        connection.execute(insert(pending), fresh)
        models.change(connection, model.id, asked=number)
    return number


def find(connection: Connection, model_id: int, ids: Sequence[str]) -> dict[str, PendingRow]:
    query = select(*(column[name] for name in PendingRow._fields)).where(
        column.model_id == model_id
    )
    return {
        row.id: PendingRow(*row)
        for part in chunks(ids)
        for row in connection.execute(query.where(column.id.in_(part)))
    }


def label(connection: Connection, model_id: int, labels_by_id: Mapping[str, str]) -> None:
    statement = update(pending).where(column.model_id == model_id, column.id == bindparam("which"))
    connection.execute(
        statement, [{"which": id, "labels": text} for id, text in labels_by_id.items()]
    )


def erase_all(connection: Connection, model_id: int) -> None:
    connection.execute(delete(pending).where(column.model_id == model_id))


def erase(connection: Connection, model_id: int, id: str) -> bool:
    match = (column.model_id == model_id, column.id == id)
    return connection.execute(delete(pending).where(*match)).rowcount > 0


def expire(connection: Connection, model_id: int, up_to_number: int, before: float) -> None:
    for too_old in (column.number <= up_to_number, column.created_at < before):
        connection.execute(delete(pending).where(column.model_id == model_id, too_old))
