"""The few named values that belong to the whole server."""

from sqlalchemy import Connection, delete, insert, select

from everlearn.store.tables import server

API_KEY = "api_key"
CLOCK = "clock"
PROBE = "probe"
SCRUB_DUE = "scrub_due"
DELETED = "deleted"
"""Followed by the id of a model whose rows are still to be purged."""
SHOWN = "shown"
"""Left by a clean stop: for each model, any entry after its checkpoint that readers have seen."""


def get(connection: Connection, name: str) -> str | None:
    return connection.scalar(select(server.c.value).where(server.c.name == name))


def set_default(connection: Connection, name: str, value: str) -> str:
    """Keep `value` unless there already is one, and return whichever is kept."""
    lock(connection)
    if (kept := get(connection, name)) is not None:
        return kept
    connection.execute(insert(server).values(name=name, value=value))
    return value


def put(connection: Connection, name: str, value: str) -> None:
    lock(connection)
    take(connection, name)
    connection.execute(insert(server).values(name=name, value=value))


def take(connection: Connection, name: str) -> str | None:
    """Remove a value, and return it."""
    return connection.scalar(delete(server).where(server.c.name == name).returning(server.c.value))


def ask_for_scrub(connection: Connection) -> None:
    """Note durably that something was erased, so that a crash cannot skip the scrub."""
    if connection.dialect.name == "sqlite":
        set_default(connection, SCRUB_DUE, "yes")


def lock(connection: Connection) -> None:
    """Make replicas take turns until the end of the transaction, as SQLite's writers always do."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE server IN EXCLUSIVE MODE")
