"""Correcting the timestamps by which rows expire, after the system clock was wrong."""

from sqlalchemy import Connection, update

from everlearn.store.tables import outcomes, pending, receipts


def clamp(connection: Connection, model_id: int, after: float, now: float) -> None:
    """Set timestamps later than `after` to `now`, or those rows would expire far too late."""
    for table in outcomes, pending, receipts:
        future = table.c.model_id == model_id, table.c.created_at > after
        connection.execute(update(table).where(*future).values(created_at=now))
