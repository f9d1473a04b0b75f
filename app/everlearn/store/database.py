"""What the service needs from a database, whichever kind it is."""

import asyncio
import math
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine, exc, inspect, text

from everlearn.store import models, server_values

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Connection, P], T]

FAULT_SECONDS = 5.0
PROBE_BYTES = 2 << 20
NO_SUCH_TABLE = "42P01"  # PostgreSQL's error code, seen while a dump is being restored
# Kept low because the driver caches 128 statements, and one of 10,000 variables takes megabytes.
BOUND_VARIABLES = 500


class Unavailable(Exception):
    """The database cannot be used now: it is full, read-only, locked or out of reach."""


class Corrupt(Unavailable):
    """A page of the file is damaged. Only the operations that need that page fail."""


class Database(ABC):
    """Runs each `work(connection, ...)` that it is given in a transaction."""

    shared: bool
    """Whether other replicas may be using it too."""

    @property
    def repairs(self) -> int:
        """How many times the file was rebuilt after damage. Each time may have lost rows."""
        return 0

    _last_fault, _probed_at = ("", -math.inf), -math.inf

    def __init__(self, readers: Engine) -> None:
        self._readers = readers
        self._read_pool = ThreadPoolExecutor(4, "read")
        self._long_read_pool = ThreadPoolExecutor(4, "long read")

    @abstractmethod
    def submit(self, work: Callable[[Connection], T], *, frees: bool = False) -> Future[T]:
        """Queue a write. It may be run more than once, but commits at most once.

        Set `frees` if it deletes or erases: it may then use the space reserved for a full disk.
        """

    @abstractmethod
    async def delete_model(self, model_id: int) -> None:
        """Delete a model. Its bytes stay in the files until the next `scrub_if_due`."""

    @abstractmethod
    async def scrub_if_due(self) -> None:
        """Overwrite the bytes of erased rows in the database's files, where that is possible."""

    @abstractmethod
    async def shrink(self) -> None:
        """Hand free space back to the file system, if that is cheap."""

    def close(self) -> None:
        self._read_pool.shutdown()
        self._long_read_pool.shutdown()
        self._readers.dispose()

    def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.noting_faults(), self._readers.begin() as connection:
            return work(connection, *args, **kwargs)

    def write(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.submit(lambda connection: work(connection, *args, **kwargs)).result()

    async def read_async(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._read_pool.submit(self.read, work, *args, **kwargs))

    async def read_at_length(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For slow reads. They have their own threads, so that quick reads never wait for them."""
        future = self._long_read_pool.submit(lambda: self.read(work, *args, **kwargs))
        return await asyncio.wrap_future(future)

    async def write_async(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = self.submit(lambda connection: work(connection, *args, **kwargs))
        return await asyncio.wrap_future(future)

    async def write_to_free(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For a write that deletes or erases, which must work even on a full disk."""
        future = self.submit(lambda connection: work(connection, *args, **kwargs), frees=True)
        return await asyncio.wrap_future(future)

    @property
    def fault(self) -> str | None:
        """The last failure's reason, until `FAULT_SECONDS` are over and a `probe` has passed."""
        reason, when = self._last_fault
        return reason if self._probed_at < when or time.monotonic() - when < FAULT_SECONDS else None

    async def probe(self) -> None:
        """After a failure, find out whether a large write would now succeed."""
        if self._probed_at < self._last_fault[1]:
            started = time.monotonic()
            with suppress(Unavailable):
                await self.write_async(_write_and_delete)
                self._probed_at = started

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Turn the driver's errors into `Unavailable` or `Corrupt`, and set `fault`."""
        try:
            yield
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError) as error:
            if getattr(error.orig, "sqlstate", None) == NO_SUCH_TABLE:
                raise self.note_fault(error.orig) from error
            raise  # a bug in a query, so a retry would not help
        except (exc.DBAPIError, sqlite3.Error, OSError) as error:  # the last two bypass SQLAlchemy
            cause = getattr(error, "orig", error)
            raise (Corrupt(cause) if is_corruption(cause) else self.note_fault(cause)) from error

    def note_fault(self, error: BaseException | None) -> Unavailable:
        reason = str(error).partition("\n")[0]
        self._last_fault = (reason, time.monotonic())
        return Unavailable(reason)

    def clear_fault(self) -> None:
        self._last_fault = ("", -math.inf)


def is_corruption(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")


def _write_and_delete(connection: Connection) -> None:
    models.every(connection)
    server_values.set_default(connection, server_values.PROBE, " " * PROBE_BYTES)
    server_values.take(connection, server_values.PROBE)


def migrate(
    connection: Connection, revision: str = "head", version_table: str = "alembic_version"
) -> None:
    """Create the tables, or upgrade them to `revision`."""
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "migrations", package.parents[1] / "migrations"
    folder = in_wheel if in_wheel.exists() else in_checkout
    if inspect(connection).has_table(version_table):
        newest = max(script.name.partition("_")[0] for script in folder.glob("versions/[0-9]*.py"))
        if connection.scalar(text(f"SELECT version_num FROM {version_table}")) == newest:
            return  # without importing Alembic, which would slow every start

    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise Unavailable(f"it was written by a newer Everlearn ({error})") from error


def chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Pieces short enough for one `IN (...)`."""
    for start in range(0, len(values), BOUND_VARIABLES):
        yield values[start : start + BOUND_VARIABLES]
