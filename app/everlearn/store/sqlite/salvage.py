"""Backing up a database, and rebuilding a damaged one from the rows that can still be read."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from everlearn.store.database import Corrupt, Unavailable, is_corruption
from everlearn.store.sqlite import files
from everlearn.store.sqlite.freeing import TABLES
from everlearn.store.sqlite.reserve import lack_for_copies

log = logging.getLogger("everlearn")


def back_up(path: Path, copy: Path) -> list[str]:
    """Copy the database, and return messages about any rows that were too damaged to copy."""
    with closing(files.open_reader(path)) as source:
        copy.touch(mode=0o600, exist_ok=False)
        try:
            losses = _copy(source, copy)
            files.sync(copy)
        except BaseException as error:
            copy.unlink()
            if isinstance(error, sqlite3.Error):
                raise Unavailable(str(error)) from error
            raise
    return losses


def repair(driver: sqlite3.Connection, path: Path) -> None:
    """Replace the file's pages with a salvaged copy's, in one transaction.

    SQLite cannot delete from a damaged page, and sometimes cannot write near one. After the
    repair some rows are simply missing, and each model notices that from its own row counts.
    """
    if lack := lack_for_copies(path, 3):  # the damaged copy, the new copy, and its log
        raise Corrupt(f"a page is damaged, and mending the file needs {lack}")
    draft = files.draft_of(path)
    try:
        with closing(files.open_reader(path)) as source:
            losses = _salvage(source, draft)
            if losses:  # a bad page can hide good ones, which a recovery tool may find
                (kept := files.damaged_copy_of(path)).unlink(missing_ok=True)
                with closing(files.create(kept)) as old:
                    source.backup(old)
                files.sync(kept)
                losses.append(f"Until the next erasure or deletion, {kept} is the file as it was.")
        with closing(sqlite3.connect(draft)) as copy:
            copy.backup(driver)
    finally:
        draft.unlink(missing_ok=True)
    log.error("The database had damaged pages, and was rebuilt. %s", " ".join(losses))


def _copy(source: sqlite3.Connection, copy: Path) -> list[str]:
    with _until_damage():
        source.execute("VACUUM INTO ?", (str(copy),))
        return []
    copy.write_bytes(b"")
    return _salvage(source, copy)


def _salvage(source: sqlite3.Connection, path: Path) -> list[str]:
    source.execute("BEGIN")
    with closing(files.create(path, files.pragma(source, "page_size"))) as copy, copy:
        try:
            schema = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
            parts = source.execute(f"{schema} ORDER BY type DESC").fetchall()  # tables first
            for _, _, sql in parts:
                copy.execute(sql)
            tables = [name for kind, name, _ in parts if kind == "table"]
            for table in "sqlite_sequence", *set(tables).difference(TABLES):
                _insert(copy, table, source.execute(f"SELECT * FROM {table} NOT INDEXED"))
        except sqlite3.Error as error:
            if is_corruption(error):
                raise sqlite3.OperationalError("its list of models is damaged") from error
            raise
        names = dict(copy.execute("SELECT id, name FROM models").fetchall())
        losses = []
        for table in filter(tables.__contains__, TABLES):
            lost: Counter[int] = Counter()
            _insert(copy, table, _readable(source, table, list(names), lost))
            losses += [
                f"Model {names[id]} lost {lost[id]:,} of its rows in {table}." for id in lost
            ]
    return losses


def _readable(
    source: sqlite3.Connection, table: str, model_ids: list[int], lost: Counter[int]
) -> Iterator[Any]:
    """A table's readable rows, some perhaps twice. `lost` counts each model's unreadable ones."""
    with _until_damage():
        yield from source.execute(f"SELECT * FROM {table} NOT INDEXED")
        return
    # A scan stops at a bad page, so come at it from both ends, and through the index.
    owners: dict[int, int | None] = {}
    for way in "ASC", "DESC":
        with _until_damage():
            for (rowid,) in source.execute(f"SELECT rowid FROM {table} ORDER BY rowid {way}"):
                owners.setdefault(rowid, None)
    for model_id in model_ids:
        with _until_damage():
            query = f"SELECT rowid FROM {table} WHERE model_id = ?"
            owners.update((rowid, model_id) for (rowid,) in source.execute(query, (model_id,)))
    for rowid, owner in sorted(owners.items()):
        row = None
        with _until_damage():
            row = source.execute(f"SELECT * FROM {table} WHERE rowid = ?", (rowid,)).fetchone()
        if row:
            yield row
        elif owner:
            lost[owner] += 1


def _insert(copy: sqlite3.Connection, table: str, rows: Iterator[Any]) -> None:
    marks = ", ".join("?" for _ in copy.execute(f"PRAGMA table_info({table})"))
    copy.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", rows)


@contextmanager
def _until_damage() -> Iterator[None]:
    """Leave the block quietly at the first damaged page."""
    try:
        yield
    except sqlite3.Error as error:
        if not is_corruption(error):
            raise
