"""A key-value table for the few facts that belong to the whole server."""

from sqlalchemy import Connection, delete, insert, select

from everlearn.store.tables import server

API_KEY = "api_key"
CLOCK = "clock"
PROBE = "probe"
SCRUB_DUE = "scrub_due"
DELETED = "deleted"
"""The key `deleted ID` marks a deleted model whose rows have yet to be removed."""
SHOWN = "shown"
"""Written at a clean stop: the last entry served by each model that is ahead of its checkpoint."""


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
    """Record that erased bytes must be overwritten, so that it is done even after a crash."""
    if connection.dialect.name == "sqlite":
        set_default(connection, SCRUB_DUE, "yes")


def lock(connection: Connection) -> None:
    """Make replicas take turns until the end of the transaction, as SQLite's writers always do."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE server IN EXCLUSIVE MODE")
