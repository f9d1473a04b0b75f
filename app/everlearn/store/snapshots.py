"""Past checkpoints kept for restoring. A snapshot's id is the journal entry it ends at."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from everlearn.store import exemplars, parts
from everlearn.store.tables import snapshots
from everlearn.store.types import Saved


class SnapshotRow(NamedTuple):
    entry: int
    kind: str
    note: str
    created_at: float
    position: int
    predates_erasure: bool
    size: int = 0
    summary: str = "{}"


class Kept(NamedTuple):
    saved: Saved
    """Without the contents of its parts, which `parts.filled` reads."""
    size: int
    predates_erasure: bool


def keep(
    connection: Connection,
    model_id: int,
    snapshot: SnapshotRow,
    saved: Saved,
    exact_state: bytes | None,
) -> None:
    """Make a snapshot of the checkpoint that this transaction has saved.

    One that exists at this entry keeps its kind and note. `exact_state` is the state with traces
    of recent rows left in: `get` prefers it, and the next erasure deletes it.
    """
    state, first_part, last_part, _ = saved
    values: dict[str, Any] = {"state": state, "exact_state": exact_state}
    values |= {"first_part": first_part, "last_part": last_part}
    its = snapshots.c.model_id == model_id, snapshots.c.entry == snapshot.entry
    if not connection.execute(update(snapshots).where(*its).values(values)).rowcount:
        connection.execute(
            insert(snapshots), {"model_id": model_id, **values, **snapshot._asdict()}
        )


def every(connection: Connection, model_id: int) -> list[SnapshotRow]:
    """Oldest first."""
    query = select(*(snapshots.c[name] for name in SnapshotRow._fields))
    query = query.where(snapshots.c.model_id == model_id).order_by(snapshots.c.entry)
    return [SnapshotRow(*row) for row in connection.execute(query)]


def get(connection: Connection, model_id: int, entry: int) -> Kept | None:
    column = snapshots.c
    state = func.coalesce(column.exact_state, column.state)
    query = select(state, column.first_part, column.last_part, column.size, column.predates_erasure)
    row = connection.execute(
        query.where(column.model_id == model_id, column.entry == entry)
    ).first()
    return Kept(Saved(*row[:3]), *row[3:]) if row else None


def mark_erasure(connection: Connection, model_id: int) -> None:
    """Flag the snapshots as older than an erasure, and drop their traces of recent rows."""
    unmarked = ~snapshots.c.predates_erasure | snapshots.c.exact_state.is_not(None)
    marking = update(snapshots).where(snapshots.c.model_id == model_id, unmarked)
    connection.execute(marking.values(predates_erasure=True, exact_state=None))


def remove(connection: Connection, model_id: int, entries: Collection[int]) -> int:
    chosen = (snapshots.c.model_id == model_id, snapshots.c.entry.in_(entries))
    removed = connection.execute(delete(snapshots).where(*chosen)).rowcount
    if removed:
        exemplars.drop_unshared(connection, model_id)
        parts.drop_unshared(connection, model_id)
    return removed
