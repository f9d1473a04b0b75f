"""Past checkpoints kept for restoring. A snapshot's id is the journal entry it ends at."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from everlearn.store import exemplars, parts
from everlearn.store.records import Saved
from everlearn.store.tables import snapshots


class SnapshotRow(NamedTuple):
    entry: int
    kind: str
    note: str
    created_at: float
    position: int
    predates_erasure: bool


def keep(connection: Connection, model_id: int, snapshot: SnapshotRow, saved: Saved) -> None:
    """Keep the checkpoint that this transaction has saved, unless it already is a snapshot."""
    if all(kept.entry != snapshot.entry for kept in every(connection, model_id)):
        row = {"state": saved.state, "first_part": saved.first_part, "last_part": saved.last_part}
        connection.execute(insert(snapshots), {"model_id": model_id, **row, **snapshot._asdict()})


def every(connection: Connection, model_id: int) -> list[SnapshotRow]:
    """Oldest first."""
    query = select(*(snapshots.c[name] for name in SnapshotRow._fields))
    query = query.where(snapshots.c.model_id == model_id).order_by(snapshots.c.entry)
    return [SnapshotRow(*row) for row in connection.execute(query)]


def get(connection: Connection, model_id: int, entry: int) -> tuple[SnapshotRow, Saved] | None:
    """Its parts are not read; `parts.filled` does that."""
    names = *SnapshotRow._fields, "state", "first_part", "last_part"
    query = select(*(snapshots.c[name] for name in names))
    query = query.where(snapshots.c.model_id == model_id, snapshots.c.entry == entry)
    row = connection.execute(query).first()
    return (SnapshotRow(*row[:-3]), Saved(*row[-3:])) if row else None


def mark_erasure(connection: Connection, model_id: int) -> None:
    unmarked = (snapshots.c.model_id == model_id, ~snapshots.c.predates_erasure)
    connection.execute(update(snapshots).where(*unmarked).values(predates_erasure=True))


def remove(connection: Connection, model_id: int, entries: Collection[int]) -> int:
    chosen = (snapshots.c.model_id == model_id, snapshots.c.entry.in_(entries))
    removed = connection.execute(delete(snapshots).where(*chosen)).rowcount
    if removed:
        exemplars.drop_unshared(connection, model_id)
        parts.drop_unshared(connection, model_id)
    return removed
