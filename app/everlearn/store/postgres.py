"""A PostgreSQL database, which any number of replicas may share."""

import os
import uuid
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, exc, func, inspect, select, text

from everlearn.store import models
from everlearn.store.database import Database, T, Unavailable, migrate

MIGRATION_LOCK = 0x6576_6572
VERSION_TABLE = "everlearn_version"  # Alembic's usual one may be another program's
WRITERS = 4
# Without these, a request to a database that is cut off would hang for a quarter of an hour.
TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}

_SCHEMA = (
    f"SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = '{VERSION_TABLE}'::regclass"
)
# Release 0.1.0's connections have names of three words; today's have four.
_OLD_REPLICAS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name ~ '^everlearn (claims|work) [^ ]+$'
"""


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        self._settings = _settings(url)
        self.installation = zlib.crc32(self._upgrade().encode()) >> 1
        """A hash of the schema's name. It keeps apart installations that share one database."""
        self.channel = f"everlearn_{self.installation}"
        self._replica = uuid.uuid4().hex
        # Repeatable read, so that a checkpoint and its memory are read as of one moment.
        super().__init__(_engine(self.settings("work"), "REPEATABLE READ"))
        self._writers = _engine(self.settings("work"), "READ COMMITTED")
        self._writers.update_execution_options(channel=self.channel)
        self._write_pool = ThreadPoolExecutor(WRITERS, "write")

    def settings(self, purpose: str) -> dict[str, Any]:
        """A connection's settings. Its name lets other replicas close it if this one freezes."""
        name = f"everlearn {purpose} {self._replica} {self.installation}"
        return self._settings | {"application_name": name}

    def submit(self, work: Callable[[Connection], T], *, frees: bool = False) -> Future[T]:
        def run() -> T:
            with self.noting_faults(), self._writers.begin() as connection:
                return work(connection)

        return self._write_pool.submit(run)

    async def delete_model(self, model_id: int) -> None:
        await self.write_async(models.remove, model_id)

    async def scrub_if_due(self) -> None:
        """Nothing to do: PostgreSQL clears dead rows and its write-ahead log in its own time."""

    async def shrink(self) -> None:
        """Nothing to do: autovacuum reclaims the space."""

    def reconnect(self) -> None:
        """Drop the connections from before an outage, so that no request trips over one."""
        self._readers.dispose()
        self._writers.dispose()
        self.clear_fault()

    def close(self) -> None:
        super().close()
        self._write_pool.shutdown()
        self._writers.dispose()

    def _upgrade(self) -> str:
        """Create or migrate the tables, and return the name of their schema."""
        engine = _engine(self._settings | {"application_name": "everlearn starting"})
        try:
            with self.noting_faults(), engine.begin() as connection:
                if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
                    raise Unavailable(
                        f"its encoding is {encoding}, and ids and labels need UTF8. Create one "
                        "with `createdb --encoding UTF8 --template template0`"
                    )
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                _adopt_old_version(connection)
                migrate(connection, version_table=VERSION_TABLE)
                return connection.execute(text(_SCHEMA)).scalar_one()
        except exc.ProgrammingError as error:
            raise Unavailable(
                f"{self.note_fault(error.orig)}. Give Everlearn a schema of its own in which it "
                "may create tables, and add ?options=-csearch_path%3DSCHEMA to the URL"
            ) from error
        finally:
            engine.dispose()


def _settings(url: str) -> dict[str, Any]:
    try:
        chosen = conninfo_to_dict(url)
    except psycopg.Error as error:
        cause = str(error).partition('"')[0].strip(": \n")  # what is quoted may be the password
        raise Unavailable(f"its URL cannot be read ({cause})") from None
    usual = TIMEOUTS | {
        "connect_timeout": os.getenv("PGCONNECT_TIMEOUT", TIMEOUTS["connect_timeout"])
    }
    return {**usual, **chosen, "client_encoding": "UTF8"}


def _engine(settings: dict[str, Any], isolation: str = "READ COMMITTED") -> Engine:
    return create_engine(
        "postgresql+psycopg://",
        connect_args=settings,
        isolation_level=isolation,
        hide_parameters=True,
        max_overflow=-1,  # no limit is needed, as the thread pools have one
    )


def _adopt_old_version(connection: Connection) -> None:
    """Move release 0.1.0's version number from Alembic's usual table to `VERSION_TABLE`."""
    has = inspect(connection).has_table
    if has(VERSION_TABLE) or not all(map(has, ("alembic_version", "exemplars", "set_aside"))):
        return
    if connection.scalar(text(_OLD_REPLICAS)):  # they would go on writing format 1
        raise Unavailable("an older Everlearn is using it. Stop every replica before upgrading")
    connection.exec_driver_sql(
        f"ALTER TABLE alembic_version RENAME TO {VERSION_TABLE};"
        f"ALTER INDEX IF EXISTS alembic_version_pkc RENAME TO {VERSION_TABLE}_pkc;"
        # A version that the old release does not know, so that it refuses to start.
        f"CREATE TABLE alembic_version AS SELECT 'see {VERSION_TABLE}' AS version_num"
    )
