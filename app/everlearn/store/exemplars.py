"""The rows of each model's replay memory.

A row records the journal entries at which it was `added` and `removed`. A snapshot therefore needs
no copy of the memory: it has the rows that were there at its entry.
"""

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

from everlearn.store.checksums import checksum, is_intact
from everlearn.store.database import chunks
from everlearn.store.tables import exemplars, snapshots
from everlearn.store.types import ExemplarRow

LIVE = 0  # the value of `removed` while a row is in the memory
column = exemplars.c


def replace(
    connection: Connection,
    model_id: int,
    entry: int,
    rows: Sequence[ExemplarRow],
    vacated: Sequence[int] | None,
) -> None:
    """Write `rows` to their slots and empty the `vacated` slots, or all others if that is None."""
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
        values = [place | row._asdict() | {"checksum": checksum(row)} for row in part]
        connection.execute(insert(exemplars), values)


def live(connection: Connection, model_id: int) -> Iterator[ExemplarRow]:
    """The current memory, without damaged rows. Consume it within the transaction."""
    return _fetch(connection, _rows(model_id).where(column.removed == LIVE))


def at(connection: Connection, model_id: int, slots: Sequence[int]) -> Iterator[ExemplarRow]:
    for part in chunks(slots):
        wanted = column.removed == LIVE, column.slot.in_(part)
        yield from _fetch(connection, _rows(model_id).where(*wanted))


def as_of(connection: Connection, model_id: int, entry: int) -> Iterator[ExemplarRow]:
    """The memory as it was at a snapshot's `entry`."""
    still_there = or_(column.removed == LIVE, column.removed > entry)
    return _fetch(connection, _rows(model_id).where(column.added <= entry, still_there))


def erase(connection: Connection, model_id: int, addresses: Sequence[str | int]) -> set[str | int]:
    """Delete exemplars from the memory and all snapshots, and return the addresses that were found.

    An address is an id or, for an exemplar that has no id, its position.
    """
    ids = [address for address in addresses if isinstance(address, str)]
    positions = [address for address in addresses if isinstance(address, int)]
    matches: list[ColumnElement[bool]] = [column.id.in_(part) for part in chunks(ids)]
    matches += [column.id.is_(None) & column.position.in_(part) for part in chunks(positions)]
    what = column.id, column.position, column.added, column.removed
    deleting = delete(exemplars).where(column.model_id == model_id).returning(*what)
    gone = [row for match in matches for row in connection.execute(deleting.where(match))]
    its = snapshots.c.model_id == model_id
    for entry in connection.scalars(select(snapshots.c.entry).where(its)).all():
        if count := sum(row.added <= entry < (row.removed or entry + 1) for row in gone):
            shrinking = update(snapshots).where(its, snapshots.c.entry == entry)
            connection.execute(shrinking.values(size=snapshots.c.size - count))
    return {row.id or row.position for row in gone}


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
    wanted = select(*(column[name] for name in ExemplarRow._fields), column.checksum)
    return wanted.where(column.model_id == model_id).order_by(column.slot)


def _fetch(connection: Connection, query: Select[Any]) -> Iterator[ExemplarRow]:
    for part in connection.execute(query).partitions(1000):
        for found in part:
            if is_intact(row := ExemplarRow._make(found[:-1]), found[-1]):
                yield row
