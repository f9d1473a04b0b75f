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

from sqlalchemy import Connection, Engine, exc

from everlearn.store import models, server

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Connection, P], T]

FAULT_SECONDS = 5.0
PROBE_BYTES = 2 << 20
NO_SUCH_TABLE = "42P01"  # in PostgreSQL, as while a dump is being restored
# The driver keeps 128 prepared statements, and one with 10,000 variables takes megabytes.
BOUND_VARIABLES = 500


class Unavailable(Exception):
    """The database cannot be used now: it is full, read-only, locked or out of reach."""


class Corrupt(Unavailable):
    """A page is damaged. That stops only what needs the page, and not the server."""


class Database(ABC):
    """Runs functions of a connection, each in a transaction."""

    shared: bool
    """Whether other replicas may be using it too."""

    @property
    def repairs(self) -> int:
        """How often damaged pages have been given up, with whatever rows were on them."""
        return 0

    _last_fault, _probed_at = ("", -math.inf), -math.inf

    def __init__(self, readers: Engine) -> None:
        self._readers = readers
        self._read_pool = ThreadPoolExecutor(4, "read")
        self._long_read_pool = ThreadPoolExecutor(4, "long read")

    @abstractmethod
    def submit(self, work: Callable[[Connection], T], *, frees: bool = False) -> Future[T]:
        """Queue a write. It may be run more than once, but commits at most once.

        One that `frees` room, or erases, may use what is kept back for a full disk.
        """

    @abstractmethod
    async def delete_model(self, model_id: int) -> None:
        """The model is gone at once. Its bytes are gone after the next scrub."""

    @abstractmethod
    async def scrub_if_due(self) -> None:
        """Remove what has been erased from the database's files, as far as it allows."""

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
        future = self._read_pool.submit(lambda: self.read(work, *args, **kwargs))
        return await asyncio.wrap_future(future)

    async def read_at_length(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """On other threads, so that short reads never wait for it."""
        future = self._long_read_pool.submit(lambda: self.read(work, *args, **kwargs))
        return await asyncio.wrap_future(future)

    async def write_async(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = self.submit(lambda connection: work(connection, *args, **kwargs))
        return await asyncio.wrap_future(future)

    async def write_to_free(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = self.submit(lambda connection: work(connection, *args, **kwargs), frees=True)
        return await asyncio.wrap_future(future)

    @property
    def fault(self) -> str | None:
        """Why the database failed, for a few seconds and then until a `probe` has passed."""
        reason, when = self._last_fault
        return reason if self._probed_at < when or time.monotonic() - when < FAULT_SECONDS else None

    async def probe(self) -> None:
        """After a failure, find out whether a large write would now succeed."""
        if self._probed_at < self._last_fault[1]:
            started = time.monotonic()
            with suppress(Unavailable):
                await self.write_async(_write_and_take_back)
                self._probed_at = started

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.ProgrammingError, exc.DataError) as error:
            if getattr(error.orig, "sqlstate", None) == NO_SUCH_TABLE:
                raise self.note_fault(error.orig) from error
            raise  # our mistake, which trying again would not mend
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


def _write_and_take_back(connection: Connection) -> None:
    models.every(connection)
    server.set_default(connection, server.PROBE, " " * PROBE_BYTES)
    server.take(connection, server.PROBE)


def migrate(
    connection: Connection, revision: str = "head", version_table: str = "alembic_version"
) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "migrations", package.parents[1] / "migrations"
    config = Config(attributes={"connection": connection, "version_table": version_table})
    folder = in_wheel if in_wheel.exists() else in_checkout
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise Unavailable(f"it was written by a newer Everlearn ({error})") from error


def chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Pieces short enough for one `IN (...)`."""
    for start in range(0, len(values), BOUND_VARIABLES):
        yield values[start : start + BOUND_VARIABLES]
