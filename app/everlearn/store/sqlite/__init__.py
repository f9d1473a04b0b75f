"""The default database: one file, one server, and one connection that does all the writing."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from everlearn.store import models, server_values
from everlearn.store.database import Corrupt, Database, P, T, Unavailable, Work, migrate
from everlearn.store.sqlite import files, freeing
from everlearn.store.sqlite.scrubbing import Scrub, rewrite_if_old
from everlearn.store.sqlite.writer import Writer

READER_SECONDS = 5.0  # how long a scrub waits for a slow read to end
PURGE_ROWS = 4096


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path) -> None:
        super().__init__(files.open_engine(path, "BEGIN", ("query_only = ON",)))
        self._path = path = path.resolve()
        # A separate file, because closing any other handle on the database drops SQLite's locks.
        self._lock = FileLock(f"{path}.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise Unavailable(
                f"another Everlearn server is using {path}. Stop that one, choose another "
                "--data folder, or share a PostgreSQL database between them"
            ) from None
        with self.noting_faults():
            files.prepare(path)
            self._file = path.open("r+b", buffering=0)  # scrubs write to it; see `close`
            self._writer = Writer(path, self.noting_faults)
        self._scrubs = ThreadPoolExecutor(1, "scrub")
        self.write(migrate)
        self.read(models.every)  # fail now if the list of models is unreadable

    @property
    def repairs(self) -> int:
        return self._writer.repairs

    def submit(self, work: Callable[[Connection], T], *, frees: bool = False) -> Future[T]:
        return self._writer.submit(work, frees)

    def read(self, work: Work[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._despite_damage(partial(super().read, work, *args, **kwargs))

    async def delete_model(self, model_id: int) -> None:
        await asyncio.wrap_future(self._writer.maintain(freeing.detach, model_id))

    async def scrub_if_due(self) -> None:
        await asyncio.wrap_future(self._scrubs.submit(self._despite_damage, self._scrub_if_due))

    async def shrink(self) -> None:
        with suppress(Unavailable):
            while await asyncio.wrap_future(self._writer.maintain(freeing.shrink)):
                pass

    def close(self) -> None:
        self._scrubs.shutdown(cancel_futures=True)
        super().close()
        self._writer.close()
        self._file.close()  # only now, because closing it drops SQLite's locks on the file
        self._lock.release()

    def _despite_damage(self, read: Callable[[], T]) -> T:
        """If the read meets a damaged page, repair the file and try once more."""
        repairs = self._writer.repairs
        try:
            return read()
        except Corrupt:
            self._writer.repair(repairs)
            return read()

    def _scrub_if_due(self) -> None:
        """Remove deleted models' rows, then overwrite what is left of every erased row."""
        if not self.read(server_values.get, server_values.SCRUB_DUE):
            return
        for model_id in self._writer.maintain(freeing.detached).result():
            self._purge(model_id)
        self._writer.maintain(rewrite_if_old, self._path).result()
        with self.noting_faults(), closing(Scrub(self._path, self._file)) as scrub:
            self._between_reads(scrub.begin)
            scrub.sweep()
            self._between_reads(scrub.finish)

    def _purge(self, model_id: int) -> None:
        """Delete a model's rows in steps, which shrink when the disk cannot hold a step's log."""
        for table in freeing.TABLES:
            rows = PURGE_ROWS
            while rows:
                try:
                    if not self._writer.maintain(freeing.purge, table, model_id, rows).result():
                        break
                except Unavailable:
                    if not (rows := rows // 4):
                        raise
            while self._writer.maintain(freeing.shrink).result():
                pass
        self._writer.maintain(freeing.forget, model_id).result()

    def _between_reads(self, step: Callable[..., bool]) -> None:
        """Run `step` on the writer's thread until it reports that no reader was in its way."""
        deadline = time.monotonic() + READER_SECONDS
        while not self._writer.maintain(step).result():
            if time.monotonic() > deadline:
                raise Unavailable("a long read, such as a backup, is keeping them in the log")
            time.sleep(0.1)
