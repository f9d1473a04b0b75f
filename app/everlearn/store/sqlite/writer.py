"""The thread that does all the writing, and what it tries when a write fails."""

import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from sqlalchemy import Connection

from everlearn.store.database import Corrupt, T, Unavailable
from everlearn.store.sqlite import files, salvage
from everlearn.store.sqlite.reserve import DiskReserve


@dataclass
class Job:
    work: Callable[[Connection], Any]
    future: Future[Any]
    frees: bool
    """Whether it may use the disk's reserve."""
    in_transaction: bool = True


class Writer:
    def __init__(self, path: Path, noting_faults: Callable[[], AbstractContextManager[None]]):
        self._path, self._noting_faults, self._reserve = path, noting_faults, DiskReserve(path)
        self._reserve.spend()  # on a full disk, even opening needs some space
        self._connection = files.open_engine(
            path, "BEGIN IMMEDIATE", files.WRITER_PRAGMAS
        ).connect()
        self._driver = files.driver_of(self._connection)
        self.repairs = 0
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._write_until_closed, name="write", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Connection], T], frees: bool) -> Future[T]:
        self._jobs.put(job := Job(work, Future(), frees))
        return job.future

    def maintain(self, chore: Callable[..., T], *arguments: Any) -> Future[T]:
        """Run `chore(driver, *arguments)` outside any transaction. It may use the reserve."""
        job = Job(lambda _: chore(self._driver, *arguments), Future(), True, in_transaction=False)
        self._jobs.put(job)
        return job.future

    def repair(self, since: int) -> None:
        """Repair the file, unless another thread has done so since `repairs` had this value."""
        self.maintain(lambda _: since == self.repairs and self._repair()).result()

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._connection.close()
        self._connection.engine.dispose()

    def _write_until_closed(self) -> None:
        while self._write_queued():
            pass

    def _write_queued(self) -> bool:
        """Returns False once closed. As a method, it frees the jobs' rows before the next wait."""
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
        """Commit the jobs together. If one fails, run each alone so that the others succeed."""
        try:
            results = self._attempt(jobs) if jobs[1:] else self._insist(jobs[0])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:
                for job in jobs:
                    self._run([job])
        else:
            if jobs[0].frees:
                with suppress(sqlite3.Error, OSError):  # refill the reserve while there is space
                    self._reserve.limit(self._driver)
            for job, result in zip(jobs, results, strict=True):
                job.future.set_result(result)

    def _insist(self, job: Job) -> list[Any]:
        """Retry after a repair if a page is damaged, or with the reserve if the job may use it."""
        try:
            return self._attempt([job])
        except Corrupt:
            with self._noting_faults():
                self._repair()
            return self._attempt([job])
        except Unavailable:
            if not job.frees:
                raise
        self._reserve.spend()
        with suppress(sqlite3.Error):
            files.empty_log(self._driver)
        return self._attempt([job], is_limited=False)

    def _attempt(self, jobs: list[Job], is_limited: bool = True) -> list[Any]:
        with self._noting_faults():
            (self._reserve.limit if is_limited else self._reserve.lift_limit)(self._driver)
            if not jobs[0].in_transaction:
                return [jobs[0].work(self._connection)]
            with self._connection.begin():
                return [job.work(self._connection) for job in jobs]

    def _repair(self) -> bool:
        self._reserve.lift_limit(self._driver)
        salvage.repair(self._driver, self._path)
        self.repairs += 1
        return True
