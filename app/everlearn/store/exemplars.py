"""The memory's rows. Snapshots share them with the live model instead of copying them."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    update,
)

from everlearn.store.database import chunks
from everlearn.store.records import ExemplarRow
from everlearn.store.tables import exemplars, snapshots

LIVE = 0
column = exemplars.c


def replace(
    connection: Connection,
    model_id: int,
    entry: int,
    rows: Sequence[ExemplarRow],
    vacated: Sequence[int] | None,
) -> None:
    """Put `rows` in their slots as of `entry`, and empty the `vacated` ones (None: all others)."""
    newest_snapshot = connection.scalar(
        select(func.max(snapshots.c.entry)).where(snapshots.c.model_id == model_id)
    )
    live = (column.model_id == model_id) & (column.removed == LIVE)
    if vacated is None:
        leaving = [live]
    else:
        slots = [row.slot for row in rows] + list(vacated)
        leaving = [live & column.slot.in_(part) for part in chunks(slots)]
    for condition in leaving:
        if newest_snapshot is not None:
            shared = update(exemplars).where(condition, column.added <= newest_snapshot)
            connection.execute(shared.values(removed=entry))
        connection.execute(delete(exemplars).where(condition))
    place = {"model_id": model_id, "removed": LIVE, "added": entry}
    for part in chunks(rows):
        connection.execute(insert(exemplars), [place | row._asdict() for row in part])


def live(connection: Connection, model_id: int) -> Iterator[ExemplarRow]:
    """Read as it is consumed, so only within the transaction; so is `as_of`."""
    return _fetch(connection, _rows(model_id).where(column.removed == LIVE))


def as_of(connection: Connection, model_id: int, entry: int) -> Iterator[ExemplarRow]:
    still_there = or_(column.removed == LIVE, column.removed > entry)
    return _fetch(connection, _rows(model_id).where(column.added <= entry, still_there))


def erase(connection: Connection, model_id: int, address: str | int) -> bool:
    """Delete every version of the exemplar with this id, or, without one, at this position."""
    match: ColumnElement[bool] = (
        column.id == address
        if isinstance(address, str)
        else column.id.is_(None) & (column.position == address)
    )
    return (
        connection.execute(delete(exemplars).where(column.model_id == model_id, match)).rowcount > 0
    )


def drop_unshared(connection: Connection, model_id: int) -> None:
    """Delete the rows that have left the memory and are in no snapshot."""
    in_a_snapshot = exists().where(
        snapshots.c.model_id == model_id,
        snapshots.c.entry >= column.added,
        snapshots.c.entry < column.removed,
    )
    connection.execute(
        delete(exemplars).where(column.model_id == model_id, column.removed > LIVE, ~in_a_snapshot)
    )


def _rows(model_id: int) -> Select[Any]:
    wanted = select(*(column[name] for name in ExemplarRow._fields))
    return wanted.where(column.model_id == model_id).order_by(column.slot)


def _fetch(connection: Connection, query: Select[Any]) -> Iterator[ExemplarRow]:
    for part in connection.execute(query).partitions(1000):
        yield from map(ExemplarRow._make, part)
