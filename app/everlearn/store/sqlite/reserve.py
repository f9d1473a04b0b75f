"""Reserving disk space, so that erasing and deleting still work on a full disk."""

import math
import shutil
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from everlearn.store.sqlite.files import beside, pragma

MIB = 2**20
RESERVE_BYTES = 8 * MIB
"""Enough to move a typical write-ahead log into the file. Small files and disks reserve less."""
AMPLE_BYTES, AMPLE_SECONDS = 1024 * MIB, 0.25  # with this much free, recheck only this often
NO_LIMIT = 2**32 - 2  # pages


class DiskReserve:
    """A file of zeros keeps other programs out of the reserve. A page limit keeps SQLite out."""

    def __init__(self, path: Path) -> None:
        self._path, self._reserve = path, beside(path, ".reserve")
        self._limit_lasts = -math.inf

    def limit(self, driver: sqlite3.Connection) -> None:
        """Let the file grow by half the free space, since each new page is also written to the log.

        A log that could not be moved into the file would block every write, even a deletion.
        """
        if time.monotonic() < self._limit_lasts:
            return
        disk, pages = shutil.disk_usage(self._path.parent), NO_LIMIT
        if disk.total:  # some file systems do not say
            page_size = pragma(driver, "page_size")
            is_small = pragma(driver, "page_count") * page_size < MIB
            wanted = min(MIB if is_small else RESERVE_BYTES, disk.total // 5)
            lacking = wanted - (self._reserve.stat().st_size if self._reserve.exists() else 0)
            if lacking:
                self._resize_reserve(wanted)
            pages = (self._path.stat().st_size + max(disk.free - lacking, 0) // 2) // page_size
        pragma(driver, f"max_page_count = {min(max(pages, 1), NO_LIMIT)}")
        if disk.free >= AMPLE_BYTES or not disk.total:
            self._limit_lasts = time.monotonic() + AMPLE_SECONDS

    def lift_limit(self, driver: sqlite3.Connection) -> None:
        """Let the file grow freely until `limit` is next called."""
        pragma(driver, f"max_page_count = {NO_LIMIT}")
        self._limit_lasts = -math.inf

    def spend(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def _resize_reserve(self, size: int) -> None:
        """On a full disk it grows only as far as it can."""
        with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
            if file.tell() > size:
                file.truncate(size)
            while file.tell() < size:
                file.write(bytes(min(size - file.tell(), MIB)))


def lack_for_copies(path: Path, copies: int) -> str | None:
    """None if this many copies of the file would fit, and otherwise the space needed, in words."""
    disk, needed = shutil.disk_usage(path.parent), copies * path.stat().st_size
    is_short = disk.total and disk.free < needed
    return f"{math.ceil(needed / MIB):,} MiB of free space in {path.parent}" if is_short else None
