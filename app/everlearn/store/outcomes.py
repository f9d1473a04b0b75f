"""The result of each command, such as a restore, kept until its request can read it."""

from sqlalchemy import Connection, delete, insert, select

from everlearn.store.tables import outcomes


def add(connection: Connection, model_id: int, entry: int, outcome: str, now: float) -> None:
    row = {"model_id": model_id, "entry": entry, "outcome": outcome, "created_at": now}
    connection.execute(insert(outcomes), row)


def get(connection: Connection, model_id: int, entry: int) -> str | None:
    match = (outcomes.c.model_id == model_id, outcomes.c.entry == entry)
    return connection.scalar(select(outcomes.c.outcome).where(*match))


def expire(connection: Connection, before: float) -> None:
    connection.execute(delete(outcomes).where(outcomes.c.created_at < before))
