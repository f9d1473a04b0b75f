"""Past checkpoints kept for restoring. A snapshot's id is the journal entry it ends at."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from everlearn.store import exemplars
from everlearn.store.tables import snapshots


class SnapshotRow(NamedTuple):
    entry: int
    kind: str
    note: str
    created_at: float
    position: int
    predates_erasure: bool


def keep(connection: Connection, model_id: int, snapshot: SnapshotRow, state: bytes) -> None:
    """Keep the checkpoint that this transaction has saved, unless it already is a snapshot."""
    if all(kept.entry != snapshot.entry for kept in every(connection, model_id)):
        row = {"model_id": model_id, "state": state, **snapshot._asdict()}
        connection.execute(insert(snapshots), row)


def every(connection: Connection, model_id: int) -> list[SnapshotRow]:
    """Oldest first."""
    query = select(*(snapshots.c[name] for name in SnapshotRow._fields))
    query = query.where(snapshots.c.model_id == model_id).order_by(snapshots.c.entry)
    return [SnapshotRow(*row) for row in connection.execute(query)]


def get(connection: Connection, model_id: int, entry: int) -> tuple[SnapshotRow, bytes] | None:
    query = select(*(snapshots.c[name] for name in SnapshotRow._fields), snapshots.c.state)
    query = query.where(snapshots.c.model_id == model_id, snapshots.c.entry == entry)
    row = connection.execute(query).first()
    return (SnapshotRow(*row[:-1]), row.state) if row else None


def mark_erasure(connection: Connection, model_id: int) -> None:
    unmarked = (snapshots.c.model_id == model_id, ~snapshots.c.predates_erasure)
    connection.execute(update(snapshots).where(*unmarked).values(predates_erasure=True))


def remove(connection: Connection, model_id: int, entries: Collection[int]) -> int:
    chosen = (snapshots.c.model_id == model_id, snapshots.c.entry.in_(entries))
    removed = connection.execute(delete(snapshots).where(*chosen)).rowcount
    if removed:
        exemplars.drop_unshared(connection, model_id)
    return removed
