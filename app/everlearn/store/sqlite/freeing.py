"""Deleting a model and freeing its disk space, in steps small enough for a full disk."""

import sqlite3

from everlearn.store.server_values import DELETED, SCRUB_DUE
from everlearn.store.sqlite.files import empty_log, pragma
from everlearn.store.tables import metadata

SHRINK_PAGES = 200
# Tables of small rows come first: deleting those frees the space needed to delete a large row.
TABLES = sorted(
    (name for name, table in metadata.tables.items() if "model_id" in table.c),
    key=lambda name: name not in ("pending", "exemplars"),
)


def detach(driver: sqlite3.Connection, model_id: int) -> None:
    """Delete only the row in `models`, and mark its other rows for the next scrub to `purge`."""
    notes = [(f"{DELETED} {model_id}", str(model_id)), (SCRUB_DUE, "yes")]
    driver.execute("PRAGMA foreign_keys = OFF")
    try:
        with driver:
            driver.execute("BEGIN IMMEDIATE")
            driver.execute("DELETE FROM models WHERE id = ?", (model_id,))
            driver.executemany("INSERT OR IGNORE INTO server VALUES (?, ?)", notes)
    finally:
        driver.execute("PRAGMA foreign_keys = ON")


def detached(driver: sqlite3.Connection) -> list[int]:
    notes = driver.execute("SELECT value FROM server WHERE name LIKE ?", (f"{DELETED} %",))
    return [int(model_id) for (model_id,) in notes]


def purge(driver: sqlite3.Connection, table: str, model_id: int, rows: int) -> bool:
    """Delete up to this many of a model's rows, and return whether more may be left."""
    some = f"SELECT rowid FROM {table} WHERE model_id = ? LIMIT ?"
    deleting = driver.execute(f"DELETE FROM {table} WHERE rowid IN ({some})", (model_id, rows))
    return deleting.rowcount == rows


def forget(driver: sqlite3.Connection, model_id: int) -> None:
    driver.execute("DELETE FROM server WHERE name = ?", (f"{DELETED} {model_id}",))


def shrink(driver: sqlite3.Connection) -> bool:
    """Cut some free pages off the file. Returns whether there are more."""
    before = pragma(driver, "freelist_count")
    driver.executescript(f"PRAGMA incremental_vacuum({SHRINK_PAGES})")
    if not (has_more := 0 < pragma(driver, "freelist_count") < before):
        empty_log(driver)
    return has_more
