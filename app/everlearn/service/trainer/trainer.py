"""Keeps one model in a worker while it is in use, and gets it back after whatever goes wrong."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection

from everlearn.service.errors import Damaged, ModelFault, Rewound, ServerFault
from everlearn.service.live import LiveModel
from everlearn.service.trainer import loading, recovery, saving
from everlearn.service.trainer.pool import Copy, Pool, Worker, WorkerLost
from everlearn.service.trainer.schedule import Schedule
from everlearn.service.worker.messages import EntryFailed, Paused, Report
from everlearn.service.worker.working import WorkingCopy
from everlearn.store import models, parts
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone, NotOwner

log = logging.getLogger("everlearn")

UNLOAD_SECONDS = 900.0
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 60.0
QUIET_SETBACKS = 2  # failures in a row that are retried before requests are told
FINISH_SECONDS = 1.0  # that a clean stop waits for the entry being applied


class Trainer:
    """One task, which alone talks to the worker about this model, and runs only if it has work."""

    def __init__(self, model: LiveModel, pool: Pool) -> None:
        self._model, self._pool = model, pool
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_woken, self._stop_by = False, math.inf
        self._copy: Copy | None = None
        self._schedule: Schedule | None = None  # None for a copy that is only read
        self._epoch: int | None = None
        self._loaded: Report | None = None
        self._loading_took = 0.0
        self._recovery = 0  # a queued restore that the model has proved too damaged to reach
        self._failures: dict[int, str] = {}
        self._setbacks = 0

    def wake(self) -> None:
        self._is_woken = True
        if self._task is None and self._stop_by == math.inf:
            self._task = asyncio.create_task(self._work())

    def cancel(self) -> None:
        self._stop_by = 0
        if self._task:
            self._task.cancel()
        self._close()

    async def stop(self) -> None:
        """Checkpoint, unless an entry is taking long. The next start then learns it again."""
        self._stop_by = time.monotonic() + FINISH_SECONDS
        if self._task and self._copy:
            await self._task
        if self._schedule:
            with suppress(Exception):
                await self._schedule.finish()
        self.cancel()

    async def _work(self) -> None:
        pause: float | None = 0
        while (pause == 0 or self._is_woken) and self._stop_by == math.inf:
            self._is_woken = False
            try:
                pause = await self._turn()
            except Exception as error:
                self._close()
                if pause := await self._get_over(error):
                    await asyncio.sleep(pause)  # however many requests come meanwhile
                    pause = 0
        self._task = None
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(pause, self.wake) if pause else None

    async def _turn(self) -> float | None:
        model = self._model
        if self._copy and not self._is_current():
            self._close()
        if self._copy is None:
            if not (model.reads or model.needs_training):
                return None
            await self._open(self._pool.choose())
        assert self._copy
        await self._answer_read()
        saved = model.checkpointed
        pause = await self._schedule.turn(self._copy, self._failures) if self._schedule else None
        if (pause != 0 or model.checkpointed > saved) and (self._setbacks or model.trouble):
            self._setbacks = 0
            model.note_trouble(None)
        unused_in = model.used_at + UNLOAD_SECONDS - time.monotonic()
        better = self._pool.better_for(self._copy, self._loading_took)
        if better or self._copy.worker.is_retiring or (pause is None and unused_in <= 0):
            if self._schedule:
                await self._schedule.finish()
            self._close()
            if better:
                await self._open(better)
            return 0
        return 0 if model.reads and self._can_answer() else unused_in if pause is None else pause

    def _is_current(self) -> bool:
        """A copy that is only read is loaded again when a request has seen something newer."""
        model = self._model
        is_behind = not self._schedule and model.reads and not self._can_answer()
        return self._epoch == model.epoch and not is_behind

    def _can_answer(self) -> bool:
        copy = self._schedule.reached if self._schedule else self._loaded
        return copy is not None and not copy.is_blank and self._model.reads[0].entry <= copy.entry

    async def _open(self, worker: Worker) -> None:
        model, started = self._model, time.monotonic()
        self._copy = Copy(worker, self.wake)
        self._epoch = model.epoch
        checkpointed, last_part, snapshot_due = await model.database.read_async(_survey, model.id)
        if self._recovery > checkpointed and self._epoch is not None:
            lock = partial(model.lock_as_owner, epoch=self._epoch)
            progress = await model.database.write_async(recovery.skip_to, lock, self._recovery)
            loaded = await self._run(WorkingCopy.start_blank, model.spec, progress, last_part)
        else:
            whole = await model.database.read_at_length(loading.checkpoint, model.id)
            loaded = await self._run(WorkingCopy.load, whole)
            model.note_checkpoint(loaded.entry)
        self._loaded, self._loading_took = loaded, time.monotonic() - started - self._copy.waited
        self._copy.waited = 0
        if self._epoch is not None:
            self._schedule = Schedule(model, self._epoch, self._run, loaded, snapshot_due)

    def _close(self) -> None:
        if self._copy:
            self._copy.drop()
        self._copy = self._schedule = self._loaded = None

    async def _run(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Run a method in the worker to its end. Whenever it pauses, others get a turn."""
        assert self._copy
        self._pool.note_work(self._copy)
        result = await self._copy.call(method, *arguments)
        while result is Paused:
            if time.monotonic() > self._stop_by or self._epoch != self._model.epoch:
                raise NotOwner
            await self._answer_read()
            self._pool.note_work(self._copy)
            result = await self._copy.resume()
        return result

    async def _answer_read(self) -> None:
        if not (self._copy and self._model.reads and self._can_answer()):
            return
        read = self._model.reads[0]
        try:
            answer = await self._copy.call(WorkingCopy.look, read.look, read.arguments)
        except WorkerLost:
            raise
        except Exception as error:
            answer = error
        self._model.answer(read, answer)

    async def _get_over(self, error: Exception) -> float | None:
        """Deal with a turn's failure. Returns the seconds until the next attempt, if any."""
        model = self._model
        match error:
            case EntryFailed(args=(entry, cause)):
                log.error("Model %s sets aside entry %d", model.name, entry, exc_info=error)
                self._failures[entry] = cause
                return 0
            case Gone() | Rewound():
                model.assign(None)
                model.interrupt(error)
                return None
            case NotOwner():
                if self._epoch == model.epoch and self._stop_by == math.inf:
                    model.assign(None)
                return 0
            case Unavailable():
                log.error("Model %s cannot use the database: %s", model.name, error)
                model.note_trouble(f"Model {model.name} cannot use the database: {error}.")
                model.interrupt(error)
                return RETRY_SECONDS
        # Damage is reported at once. Any other error may pass, so it is first retried.
        self._setbacks += 1
        if self._setbacks <= QUIET_SETBACKS and not isinstance(error, Damaged):
            return 0
        if isinstance(error, WorkerLost | MemoryError | OSError):
            trouble = (
                f"Model {model.name} keeps losing its worker process, most likely for lack of "
                "memory. Nothing is lost, and it is tried again. Give the server more memory."
            )
            log.error("%s The cause was %r.", trouble, error)
            model.note_trouble(trouble)
            model.interrupt(ServerFault(trouble))
            doublings = min(self._setbacks - QUIET_SETBACKS, 16)
            return min(RETRY_SECONDS**doublings, LONGEST_RETRY_SECONDS)
        log.error("Model %s has a fault", model.name, exc_info=error)
        return await self._report(model.describe_fault(error))

    async def _report(self, fault: str) -> float | None:
        """Show a fault and end the waits, unless a queued restore offers a way past it."""
        model, epoch = self._model, self._model.epoch

        def write(connection: Connection) -> int:
            model.lock_as_owner(connection, epoch)
            if (restore := saving.last_queued_restore(connection, model.id)) <= self._recovery:
                models.change(connection, model.id, fault=fault)
            return restore

        try:
            if (restore := await model.database.write_async(write)) > self._recovery:
                self._recovery = restore
                model.wake(restore)
                return 0
        except (Gone, Rewound, Unavailable) as error:
            return await self._get_over(error)
        except NotOwner:
            pass
        model.note_fault(fault)
        model.interrupt(ModelFault(fault))
        return None


def _survey(connection: Connection, model_id: int) -> tuple[int, int, float]:
    due = saving.next_snapshot_time(connection, model_id)
    return models.get(connection, model_id).checkpointed, parts.last(connection, model_id), due
