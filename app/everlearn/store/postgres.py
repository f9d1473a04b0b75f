"""A PostgreSQL database, which any number of replicas may share."""

import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy import Connection, Engine, create_engine, func, make_url, select

from everlearn.store.database import Database, T, migrate

MIGRATION_LOCK = 0x6576_6572
WRITERS = 4
# Without these, a request to a database that is cut off would hang for a quarter of an hour.
TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        self.url = make_url(url).set(drivername="postgresql+psycopg")
        self.replica = uuid.uuid4().hex
        """Names this replica's connections, so that the others can end them if it freezes."""
        # Repeatable, so that a checkpoint and its memory are read as of one moment.
        super().__init__(self._engine(f"everlearn work {self.replica}", "REPEATABLE READ"))
        self._writers = self._engine(f"everlearn work {self.replica}", "READ COMMITTED")
        self._write_pool = ThreadPoolExecutor(WRITERS, "write")
        starting = self._engine("everlearn starting", "READ COMMITTED")
        with self.noting_faults(), starting.begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            migrate(connection)
        starting.dispose()

    def submit(self, work: Callable[[Connection], T]) -> Future[T]:
        def run() -> T:
            with self.noting_faults(), self._writers.begin() as connection:
                return work(connection)

        return self._write_pool.submit(run)

    async def scrub_if_due(self) -> None:
        """Dead rows and the write-ahead log are PostgreSQL's to clear, in its own time."""

    async def shrink(self) -> None:
        """Autovacuum does."""

    def reconnect(self) -> None:
        """Drop the connections from before an outage, so that no request trips over one."""
        self._readers.dispose()
        self._writers.dispose()
        self.clear_fault()

    def close(self) -> None:
        super().close()
        self._write_pool.shutdown()
        self._writers.dispose()

    def _engine(self, name: str, isolation: str) -> Engine:
        return create_engine(
            self.url,
            connect_args={"application_name": name, **TIMEOUTS},
            isolation_level=isolation,
            hide_parameters=True,
            max_overflow=-1,  # the threads that use it are bounded
        )
