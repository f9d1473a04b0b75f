"""Creating and opening the database's file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import cast

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc

from everlearn.store.database import Unavailable

SCRUBBABLE = 1
"""The `user_version` of a file that has only ever been written with `secure_delete`."""
BUSY_MILLISECONDS = 5000
WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can lose acknowledged commits at power loss
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "checkpoint_fullfsync = ON",
    "foreign_keys = ON",
    "secure_delete = ON",
    "journal_size_limit = 33554432",
)


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def draft_of(path: Path) -> Path:
    """Where a new file is made, before it takes the database's place."""
    return beside(path, ".new")


def damaged_copy_of(path: Path) -> Path:
    """Where a repair keeps a copy of the damaged file, until the next scrub."""
    return beside(path, ".damaged")


def prepare(path: Path) -> None:
    """Create the database if there is none. It is renamed into place, so is never seen empty."""
    (draft := draft_of(path)).unlink(missing_ok=True)
    if not (path.exists() or beside(path, "-wal").exists()):
        create(draft).close()
        sync(draft)
        draft.rename(path)
    _check(path)
    with closing(sqlite3.connect(":memory:")) as any_connection:
        # Temporary files hold users' rows and may be large, so they go in the data folder.
        # The setting applies to the whole process.
        folder = str(path.parent).replace("'", "''")
        any_connection.execute(f"PRAGMA temp_store_directory = '{folder}'")


def create(path: Path, page_size: int = 4096) -> sqlite3.Connection:
    """A new file. It has no journal, so `sync` it when it is complete."""
    path.touch(mode=0o600)
    driver = sqlite3.connect(path)
    driver.executescript(
        f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA secure_delete = ON;"
        f"PRAGMA user_version = {SCRUBBABLE}"
    )
    return driver


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file)


def open_engine(path: Path, begin: str, pragmas: tuple[str, ...]) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), hide_parameters=True, max_overflow=-1
    )

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _: object) -> None:
        _configure(driver)
        for pragma in pragmas:
            driver.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def send_begin(connection: Connection) -> None:
        driver_of(connection).execute(begin)

    return engine


def open_reader(path: Path) -> sqlite3.Connection:
    """A read-only connection, which works whether or not a server is using the file."""
    _check(path)
    uri = f"{path.resolve().as_uri()}?mode=ro"
    return _configure(sqlite3.connect(uri, uri=True, check_same_thread=False))


@contextmanager
def beside_server(path: Path) -> Iterator[Connection]:
    """`open_reader` as a SQLAlchemy connection."""
    engine = create_engine("sqlite://", creator=partial(open_reader, path), poolclass=NullPool)
    try:
        with engine.connect() as connection:
            yield connection
    except exc.DBAPIError as error:
        raise Unavailable(str(error.orig)) from error


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def pragma(driver: sqlite3.Connection, name: str) -> int:
    return driver.execute(f"PRAGMA {name}").fetchall()[0][0]


def empty_log(driver: sqlite3.Connection, milliseconds: int = 0) -> None:
    """Move the write-ahead log into the file. It gives up if readers block it for this long."""
    driver.execute(f"PRAGMA busy_timeout = {milliseconds}")
    try:
        pragma(driver, "wal_checkpoint(TRUNCATE)")
    finally:
        driver.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")


def _configure(driver: sqlite3.Connection) -> sqlite3.Connection:
    driver.isolation_level = None  # we send BEGIN, as sqlite3 omits it before reads and DDL
    # Damaged text must not fail the whole query. The row's checksum will catch it.
    driver.text_factory = partial(str, encoding="utf-8", errors="replace")
    return driver


def _check(path: Path) -> None:
    """SQLite would take an empty file for a new database, and delete the log beside it."""
    if not (path.is_file() or beside(path, "-wal").exists()):
        raise Unavailable(f"there is none at {path}. Name the server's folder with --data")
    if not (path.is_file() and path.stat().st_size):
        raise Unavailable(
            f"{path} is empty or lost, as after a failed copy. Put a backup in its place, or to "
            f"start afresh delete it and any {path.name}-wal"
        )
