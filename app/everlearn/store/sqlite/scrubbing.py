"""Removing the last copies of deleted rows, without rewriting the file.

`secure_delete` zeroes a row where it is deleted. But when SQLite rebalances a b-tree, it leaves
copies of the rows that it moved in each page's gap, between the cell pointers and the cells. No
SQL reaches those bytes, and SQLite never reads them, so they are zeroed here, in the file itself.
The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import os
import sqlite3
import struct
from collections.abc import Iterable
from io import FileIO
from itertools import groupby
from pathlib import Path

from everlearn.store.database import Corrupt, Unavailable
from everlearn.store.server_values import SCRUB_DUE
from everlearn.store.sqlite import files, freeing
from everlearn.store.sqlite.reserve import lack_for_copies

HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by a b-tree page's first byte
# The kinds of page in SQLite's pointer map: b-tree pages, and free or overflow pages.
IN_A_TREE, ELSEWHERE = {1, 5}, {2, 3, 4}
MAP_ENTRY_BYTES, LOCK_BYTE = 5, 2**30
LOG_HEADER_BYTES, FRAME_HEADER_BYTES = 32, 24
READER_MILLISECONDS = 50  # how long each try waits for readers, holding up other writes

_page_header = struct.Struct(">B2xHH").unpack_from  # kind, number of cells, where they start


class Scrub:
    """One pass over the file, in three steps, during most of which the server goes on writing.

    `begin` empties the write-ahead log and opens a read, which keeps new writes in the log and out
    of the file. `sweep` can then zero every gap in the file. `finish` does the same for the pages
    that were logged meanwhile. `begin` and `finish` run on the writer's thread, and return False
    if another reader kept them from emptying the log.
    """

    def __init__(self, path: Path, file: FileIO) -> None:
        self._file, self._log = file, files.beside(path, "-wal")
        self._damaged_copy = files.damaged_copy_of(path)
        self._reader = files.open_reader(path)
        self._page_size = files.pragma(self._reader, "page_size")
        self._changed: set[int] = set()

    def begin(self, driver: sqlite3.Connection) -> bool:
        self._reader.rollback()
        try:
            files.empty_log(driver, READER_MILLISECONDS)
        finally:
            self._reader.executescript("BEGIN; SELECT count(*) FROM server")
        return not self._log.stat().st_size

    def sweep(self) -> None:
        self._zero_gaps(range(3, self._page_count() + 1))

    def finish(self, driver: sqlite3.Connection) -> bool:
        self._changed.update(self._logged_pages())
        if not self.begin(driver):
            return False
        pages = range(3, self._page_count() + 1)
        self._zero_gaps(sorted(filter(pages.__contains__, self._changed)))
        driver.execute("PRAGMA shrink_memory")  # or cached pages would bring the old bytes back
        self._damaged_copy.unlink(missing_ok=True)
        if not freeing.detached(driver):
            driver.execute("DELETE FROM server WHERE name = ?", (SCRUB_DUE,))
        return True

    def close(self) -> None:
        self._reader.close()

    def _logged_pages(self) -> Iterable[int]:
        frame_bytes = FRAME_HEADER_BYTES + self._page_size
        with self._log.open("rb") as log:
            log.seek(LOG_HEADER_BYTES)
            while frames := log.read(256 * frame_bytes):
                for start in range(0, len(frames), frame_bytes):
                    yield int.from_bytes(frames[start : start + 4])

    def _zero_gaps(self, pages: Iterable[int]) -> None:
        """`pages` must ascend. Those that one pointer-map page describes are read together."""
        size = self._page_size
        usable = size - self._read(1, 1)[20]  # less any bytes reserved at the end of each page
        span, lock_page, zeros = usable // MAP_ENTRY_BYTES + 1, LOCK_BYTE // size + 1, bytes(size)
        for number, group in groupby(pages, lambda page: (page - 2) // span):
            map_page = number * span + 2
            map_page += map_page == lock_page
            entries = self._read(map_page, map_page)[::MAP_ENTRY_BYTES]
            uses = {p: entries[p - map_page - 1] for p in group if map_page < p != lock_page}
            if set(uses.values()) - IN_A_TREE - ELSEWHERE:
                raise Corrupt(f"page {map_page} is damaged")
            trees = [page for page, use in uses.items() if use in IN_A_TREE]
            data = self._read(trees[0], trees[-1]) if trees else b""
            for page in trees:
                at = (page - trees[0]) * size
                kind, cells, end = _page_header(data, at)
                start, end = HEADER_BYTES.get(kind, size) + 2 * cells, end or 2**16
                if kind not in HEADER_BYTES or not start <= end <= usable:
                    raise Corrupt(f"page {page} is damaged")
                if not data.startswith(zeros[: end - start], at + start):
                    pointers = struct.unpack_from(f">{cells}H", data, at + HEADER_BYTES[kind])
                    if min(pointers, default=end) < end:
                        raise Corrupt(f"page {page} is damaged")
                    self._file.seek((page - 1) * size + start)
                    self._file.write(zeros[: end - start])
        os.fsync(self._file)

    def _read(self, first: int, last: int) -> bytes:
        self._file.seek((first - 1) * self._page_size)
        return self._file.read((last + 1 - first) * self._page_size)

    def _page_count(self) -> int:
        return files.pragma(self._reader, "page_count")


def rewrite_if_old(driver: sqlite3.Connection, path: Path) -> None:
    """Vacuum a file once written without `secure_delete`, as deleted rows may be anywhere in it."""
    if files.pragma(driver, "user_version") == files.SCRUBBABLE and files.pragma(
        driver, "auto_vacuum"
    ):
        return
    if lack := lack_for_copies(path, 2):  # VACUUM's temporary copy, and its log
        raise Unavailable(
            f"a file from an older release must be rewritten once, which needs {lack}"
        )
    driver.executescript(
        f"PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA user_version = {files.SCRUBBABLE}"
    )
