"""The worker processes: starting them, sharing models among them, and retiring them."""

import asyncio
import logging
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from everlearn import limits
from everlearn.service.worker.messages import Call, Drop, Resume

log = logging.getLogger("everlearn")

# With -P, nothing in the working folder is taken for a module.
COMMAND = [sys.executable, "-P", "-m", "everlearn.service.worker"]
BUSY, LOAD_SECONDS = 0.5, 0.3  # the load that counts as busy, and the time it is averaged over
SPARE_SECONDS = 10.0  # of idleness, after which any worker but the first is stopped
WAITED_SECONDS = 0.05  # that a model waits for turns, before it looks for another worker

_numbers = count(1)


class WorkerLost(Exception):
    """A worker was killed, or could not start. Its models are loaded again from the database."""


class Worker:
    """One worker process. It answers requests in order, and each model makes one at a time."""

    def __init__(self) -> None:
        self.copies: set[Copy] = set()
        self.is_ready = self.is_lost = self.is_retiring = self.is_rehearsing = False
        self.changed_at, self._load, self._requests = time.monotonic(), 0.0, 0
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(1, "worker")
        self.tell(Drop(0))  # a request that does nothing, to start the process

    @property
    def load(self) -> float:
        """The share of the time, lately, for which it has had work."""
        is_working = self.is_ready and self._requests > 0
        fading = math.exp((self.changed_at - time.monotonic()) / LOAD_SECONDS)
        return is_working + (self._load - is_working) * fading

    def expect_work(self) -> None:
        """Count as busy from now, so that two models do not both move here because it is idle."""
        self._load, self.changed_at = 1.0, time.monotonic()

    def ask(self, request: Call | Resume | Drop) -> "asyncio.Future[tuple[Any, float]]":
        """The answer, and when the worker turned to it."""
        if self.is_lost:
            raise WorkerLost
        self._count(+1)
        future = asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, request)
        future.add_done_callback(self._answered)
        return future

    def tell(self, request: Drop) -> None:
        with suppress(WorkerLost):
            self.ask(request)

    def close(self) -> None:
        self.is_lost = True
        if self._process:
            self._process.kill()
        self._thread.submit(self._reap)
        self._thread.shutdown(wait=False)

    def _answered(self, future: "asyncio.Future[Any]") -> None:
        self._count(-1)
        if not future.cancelled():
            self.is_ready = future.exception() is None

    def _count(self, change: int) -> None:
        self._load, self.changed_at = self.load, time.monotonic()
        self._requests += change

    def _exchange(self, request: Call | Resume | Drop) -> tuple[Any, float]:
        started = time.monotonic()
        try:
            if self.is_lost:
                raise EOFError
            process = self._process = self._process or _start()
            assert process.stdin and process.stdout
            pickle.dump(request, process.stdin, 5)
            process.stdin.flush()
            return pickle.load(process.stdout), started
        except Exception as error:  # whatever it was, the pipes may be in the middle of a message
            if not self.is_lost:
                log.warning("A worker process was lost (%r), and will be replaced", error)
            self.is_lost = True
            self._reap()
            raise WorkerLost from error

    def _reap(self) -> None:
        if process := self._process:
            with suppress(OSError), process:
                process.kill()


def _start() -> "subprocess.Popen[bytes]":
    environment = {name: value for name, value in os.environ.items() if "EVERLEARN_" not in name}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, env=environment, pipesize=limits.MIB)


class Copy:
    """The server's handle on a `WorkingCopy`. `wake` is called if it should leave its worker."""

    def __init__(self, worker: Worker, wake: Callable[[], None]) -> None:
        self.worker, self.wake, self.waited = worker, wake, 0.0
        self._number = next(_numbers)
        worker.copies.add(self)

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await self._ask(Call(self._number, function, arguments))

    async def resume(self) -> Any:
        return await self._ask(Resume(self._number))

    @contextmanager
    def quiet_turn(self, pause: float) -> Iterator[bool]:
        """Whether this model may rehearse now. One at a time does, so new rows wait little."""
        if self.worker.is_rehearsing:
            self.waited += pause
            yield False
            return
        self.worker.is_rehearsing = True
        try:
            yield True
        finally:
            self.worker.is_rehearsing = False

    def drop(self) -> None:
        self.worker.copies.remove(self)
        self.worker.tell(Drop(self._number))

    async def _ask(self, request: Call | Resume) -> Any:
        asked = time.monotonic()
        answer, started = await self.worker.ask(request)
        self.waited += started - asked
        if isinstance(answer, Exception):
            raise answer
        return answer


class Pool:
    """One worker is always ready. Another starts when all are busy and hold more than one model."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._workers = [Worker()]
        self._check: asyncio.TimerHandle | None = None

    def choose(self) -> Worker:
        """The worker for a model that is in none."""
        self._tidy()
        if all(worker.load > BUSY for worker in self._workers):
            self._grow()
        staying = (worker for worker in self._workers if not worker.is_retiring)
        return min(staying, key=lambda w: (w.load > BUSY, not w.is_ready, len(w.copies)))

    def note_work(self, copy: Copy) -> None:
        if len(copy.worker.copies) > 1 and all(worker.load > BUSY for worker in self._workers):
            self._grow()

    def better_for(self, copy: Copy, cost: float) -> Worker | None:
        """A worker with time to spare, once waiting for turns has cost more than moving would."""
        if copy.waited < WAITED_SECONDS + 2 * cost or copy.worker.load < BUSY:
            return None
        for worker in self._workers:
            if worker.is_ready and not worker.is_retiring and worker.load < BUSY:
                worker.expect_work()
                return worker
        return None

    def close(self) -> None:
        if self._check:
            self._check.cancel()
        for worker in self._workers:
            worker.close()

    def _grow(self) -> None:
        if len(self._workers) < self._most:
            self._workers.append(Worker())
            self._tidy()

    def _tidy(self) -> None:
        for worker in self._workers[:]:
            if worker.is_lost or (worker.is_retiring and not worker.copies):
                self._workers.remove(worker)
                worker.close()
        first, *spares = self._workers = self._workers or [Worker()]
        first.is_retiring = False
        for worker in spares:
            if time.monotonic() - worker.changed_at > SPARE_SECONDS and worker.load < BUSY:
                worker.is_retiring = True
                for copy in worker.copies:
                    copy.wake()
        if self._check:
            self._check.cancel()
        self._check = asyncio.get_running_loop().call_later(1, self._tidy) if spares else None
