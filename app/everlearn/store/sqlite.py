"""The default database: one file, one server, and one connection that does all the writing."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc

from everlearn.store.database import Database, T, Unavailable, migrate
from everlearn.store.server import SCRUB_DUE

WRITER_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",  # ignored unless it comes before WAL mode
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can lose acknowledged commits at power loss
    "foreign_keys = ON",
    "secure_delete = FAST",  # builds differ; erasure does not rely on this
    "journal_size_limit = 33554432",
)


@dataclass
class Job:
    work: Callable[[Connection], Any]
    future: Future[Any]
    in_transaction: bool = True


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path) -> None:
        super().__init__(open_engine(path, "BEGIN", ("query_only = ON",)))
        # A separate file, because closing any other handle on the database drops SQLite's locks.
        self._lock = FileLock(f"{path.resolve()}.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise Unavailable(
                f"another Everlearn server is using {path}. Stop that one, choose another "
                "--data folder, or share a PostgreSQL database between them"
            ) from None
        if not path.exists():
            path.touch(mode=0o600)
        with self.noting_faults():
            self._writer = open_engine(path, "BEGIN IMMEDIATE", WRITER_PRAGMAS).connect()
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_until_closed, name="write", daemon=True)
        self._thread.start()
        self.write(migrate)

    def submit(self, work: Callable[[Connection], T]) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put(Job(work, future))
        return future

    async def scrub_if_due(self) -> None:
        await self._maintain(_scrub_if_due)

    async def shrink(self) -> None:
        await self._maintain(_shrink)

    def close(self) -> None:
        super().close()
        self._jobs.put(None)
        self._thread.join()
        self._writer.close()
        self._writer.engine.dispose()
        self._lock.release()

    async def _maintain(self, chore: Callable[[sqlite3.Connection], None]) -> None:
        job = Job(lambda connection: chore(_driver(connection)), Future(), in_transaction=False)
        self._jobs.put(job)
        await asyncio.wrap_future(job.future)

    def _write_until_closed(self) -> None:
        while self._write_queued():
            pass

    def _write_queued(self) -> bool:
        """False once closed. It is a call of its own so that no job's rows outlive it."""
        queued = [self._jobs.get()]
        while not self._jobs.empty():
            queued.append(self._jobs.get())
        jobs = [job for job in queued if job and job.future.set_running_or_notify_cancel()]
        if together := [job for job in jobs if job.in_transaction]:
            self._run(together)
        for job in jobs:
            if not job.in_transaction:
                self._run([job])
        return None not in queued

    def _run(self, jobs: list[Job]) -> None:
        """Share one commit. If a job fails, run each alone so that only it does."""
        try:
            with self.noting_faults():
                if jobs[0].in_transaction:
                    with self._writer.begin():
                        results = [job.work(self._writer) for job in jobs]
                else:
                    results = [jobs[0].work(self._writer)]
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:
                for job in jobs:
                    self._run([job])
        else:
            for job, result in zip(jobs, results, strict=True):
                job.future.set_result(result)


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _scrub_if_due(driver: sqlite3.Connection) -> None:
    if not driver.execute("SELECT 1 FROM server WHERE name = ?", (SCRUB_DUE,)).fetchall():
        return
    # Moving rows between pages leaves stale copies that even `secure_delete` misses.
    driver.execute("VACUUM")
    if driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:  # busy raises nothing
        raise Unavailable("a long read, such as a backup, is keeping erased bytes in the log")
    driver.execute("DELETE FROM server WHERE name = ?", (SCRUB_DUE,))


def _shrink(driver: sqlite3.Connection) -> None:
    driver.executescript("PRAGMA incremental_vacuum; PRAGMA busy_timeout = 0")
    try:
        driver.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        driver.executescript("PRAGMA busy_timeout = 5000")


def open_engine(path: Path, begin: str, pragmas: tuple[str, ...]) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), hide_parameters=True, max_overflow=-1
    )

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        driver.isolation_level = None  # its own BEGIN comes too late for reads and DDL
        for pragma in pragmas:
            driver.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def send_begin(connection: Connection) -> None:
        _driver(connection).execute(begin)

    return engine


@contextmanager
def beside_server(path: Path) -> Iterator[Connection]:
    """A read-only connection that works whether or not a server is using the file."""
    if not path.is_file():
        raise Unavailable(f"there is none at {path}. Name the server's folder with --data")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool
    )
    try:
        with engine.connect() as connection:
            yield connection
    except exc.DBAPIError as error:
        raise Unavailable(str(error.orig)) from error


def back_up(path: Path, copy: Path) -> None:
    with beside_server(path) as connection:
        copy.touch(mode=0o600, exist_ok=False)
        try:
            connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
        except BaseException:
            copy.unlink()
            raise
        with copy.open("r+b") as file:
            os.fsync(file)  # VACUUM INTO does not
