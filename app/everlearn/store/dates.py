"""Mending the dates by which rows expire."""

from sqlalchemy import Connection, update

from everlearn.store.tables import outcomes, pending, receipts


def bring_back(connection: Connection, model_id: int, after: float, now: float) -> None:
    """Rows that a wrong clock dated in the future would otherwise be kept until then."""
    for table in outcomes, pending, receipts:
        future = table.c.model_id == model_id, table.c.created_at > after
        connection.execute(update(table).where(*future).values(created_at=now))
