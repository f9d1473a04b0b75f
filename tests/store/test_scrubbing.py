"""Deleted bytes leave a SQLite file that is not rewritten, and nothing else changes."""

import asyncio
import random
import re
import sqlite3
import subprocess
from contextlib import closing
from itertools import count

import pytest

from everlearn.store import models, pending, server_values
from everlearn.store.pending import PendingRow
from everlearn.store.sqlite import Sqlite, files
from everlearn.store.sqlite.scrubbing import Scrub


class Churn:
    """Rows of all sizes that come and go in random order, so that pages are often rebalanced."""

    def __init__(self, database, folder, seed):
        self.database, self.folder, self.random = database, folder, random.Random(seed)
        self.id = database.write(models.create, "m", "{}", "{}", 0).id
        self.held, self._serial = {}, count()

    def step(self):
        marks = [f"<{self.random.randrange(999)}.{next(self._serial)}>" for _ in range(300)]
        sizes = self.random.choices([1, 5, 40, 700], [20, 10, 5, 1], k=len(marks))
        new = {mark: mark.encode() * size for mark, size in zip(marks, sizes, strict=True)}
        gone = self.random.sample(sorted(self.held), len(self.held) // 3)

        def write(connection):
            pending.erase(connection, self.id, gone)
            rows = [PendingRow(id, b"", x, "") for id, x in new.items()]
            pending.add(connection, models.get(connection, self.id), rows, 0)
            server_values.ask_for_scrub(connection)

        self.database.write(write)
        self.held = {id: self.held[id] for id in self.held.keys() - gone} | new

    def left_behind(self):
        # Not in this process, because closing the file here would drop SQLite's locks on it.
        data = subprocess.check_output(
            ["cat", *self.folder.glob("*.db"), *self.folder.glob("*-wal")]
        )
        return {mark.decode() for mark in re.findall(rb"<\d+\.\d+>", data)} - self.held.keys()

    def check(self):
        assert not self.left_behind()
        found = self.database.read(pending.find, self.id, list(self.held))
        assert {id: row.x for id, row in found.items()} == self.held
        assert (
            self.database.read(lambda c: c.exec_driver_sql("PRAGMA integrity_check").scalar())
            == "ok"
        )


@pytest.mark.parametrize("seed", range(3))
def test_no_deleted_byte_is_left_even_with_writes_during_the_sweep(tmp_path, monkeypatch, seed):
    with closing(Sqlite(tmp_path / "a.db")) as database:
        churn, sweep, stale = Churn(database, tmp_path, seed), Scrub.sweep, set()

        def busy_sweep(scrub):
            stale.update(churn.left_behind())
            churn.step()
            sweep(scrub)
            churn.step()
            asyncio.run(database.shrink())

        monkeypatch.setattr(Scrub, "sweep", busy_sweep)
        for _ in range(8):
            churn.step()
            churn.step()
            asyncio.run(database.scrub_if_due())
            churn.check()
        assert stale  # which secure_delete and an empty log had left


def test_an_old_file_is_rewritten_once_in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "WRITER_PRAGMAS", (*files.WRITER_PRAGMAS, "secure_delete = OFF"))
    with closing(Sqlite(path := tmp_path / "a.db")) as database:
        churn = Churn(database, tmp_path, 0)
        churn.step()
        churn.step()
    monkeypatch.undo()
    with closing(sqlite3.connect(path)) as old:
        old.execute("PRAGMA user_version = 0")
    with closing(Sqlite(path)) as churn.database:
        asyncio.run(churn.database.scrub_if_due())
        churn.check()
        with closing(files.open_reader(path)) as reader:
            assert files.pragma(reader, "user_version") == files.SCRUBBABLE
            assert files.pragma(reader, "temp_store_directory") == str(tmp_path.resolve())


def test_commits_are_flushed_through_the_drives_cache(tmp_path):
    def settings(connection):
        names = "synchronous", "fullfsync", "checkpoint_fullfsync"
        return [files.pragma(files.driver_of(connection), name) for name in names]

    with closing(Sqlite(tmp_path / "a.db")) as database:
        assert database.write(settings) == [2, 1, 1]
