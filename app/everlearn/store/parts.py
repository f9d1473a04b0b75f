"""A model's large arrays, stored as numbered parts that each patch the one before.

A checkpoint or a snapshot names a range of parts, so unchanged arrays are not written twice.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, exists, func, insert, select

from everlearn.store.tables import checkpoints, parts, snapshots
from everlearn.store.types import Saved

column = parts.c


def add(connection: Connection, model_id: int, last: int, payloads: Sequence[bytes]) -> None:
    """Store `payloads` as the parts up to number `last`, replacing any left by a failed save."""
    first = last + 1 - len(payloads)
    connection.execute(delete(parts).where(column.model_id == model_id, column.number >= first))
    for number, payload in enumerate(payloads, first):
        connection.execute(insert(parts), {"model_id": model_id, "number": number, "data": payload})


def filled(connection: Connection, model_id: int, saved: Saved) -> Saved:
    """`saved` with the contents of its parts."""
    its = column.model_id == model_id, column.number.between(saved.first_part, saved.last_part)
    query = select(column.data).where(*its).order_by(column.number)
    return saved._replace(parts=connection.scalars(query).all())


def last(connection: Connection, model_id: int) -> int:
    query = select(func.max(column.number)).where(column.model_id == model_id)
    return connection.scalar(query) or 0


def drop_unshared(connection: Connection, model_id: int) -> None:
    """Delete the parts that come before the checkpoint's and are in no snapshot."""
    first = select(checkpoints.c.first_part).where(checkpoints.c.model_id == model_id)
    in_a_snapshot = exists().where(
        snapshots.c.model_id == model_id,
        column.number.between(snapshots.c.first_part, snapshots.c.last_part),
    )
    old = column.model_id == model_id, column.number < first.scalar_subquery()
    connection.execute(delete(parts).where(*old, ~in_a_snapshot))
