"""When a model that is in a worker learns, publishes, checkpoints, rehearses and rests."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from sqlalchemy import Connection

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import (
    NEED_A_SNAPSHOT,
    RESTORES,
    EndTrickle,
    Entry,
    Rehearse,
    Restore,
    Undo,
)
from everlearn.service.trainer import loading, saving
from everlearn.service.trainer.backlog import Backlog
from everlearn.service.trainer.pool import Copy
from everlearn.service.worker.messages import (
    AUTOMATIC,
    BEFORE_RESTORE,
    BEFORE_UNDO,
    Extras,
    NewSnapshot,
    Publication,
    Report,
    Unit,
)
from everlearn.service.worker.working import WorkingCopy
from everlearn.store import journal, models

log = logging.getLogger("everlearn")

QUIET_SECONDS = 0.25
PUBLISH_SECONDS = TRICKLE_SECONDS = 0.05
SHARED_PUBLISH_SECONDS = 0.5  # other replicas see only checkpoints
CHECKPOINT_WORK_SECONDS = 5.0  # about the most that a restart has to learn again
CHECKPOINT_IDLE_SECONDS = 30.0
LITTLE_WORK_SECONDS = 0.2  # less work than this gets no checkpoint, as the journal is smaller
OVERHEAD = 0.1  # the share of a model's time that unasked publishing, or checkpointing, may take

RunInWorker = Callable[..., Awaitable[Any]]
"""Has the worker run a method of the `WorkingCopy` to its end."""


@dataclass
class Unsaved:
    """What has been applied since the checkpoint."""

    seconds: float = 0
    rows: int = 0
    bytes: int = 0


class Schedule:
    """It belongs to one loading of the model into a worker. After an error, drop both."""

    def __init__(
        self, model: LiveModel, epoch: int, run: RunInWorker, opened: Report, snapshot_due: float
    ) -> None:
        self.reached, self._model, self._run = opened, model, run
        self._lock = partial(model.lock_as_owner, epoch=epoch)
        self._backlog, self._unsaved = Backlog(model, opened.entry), Unsaved()
        self._snapshot_due = snapshot_due
        self._published, self._published_at, self._publishing_took = -1, 0.0, 0.0
        self._large_arrays: list[Array] = []  # of the view last published
        self._taught_at = self._saving_took = 0.0
        self._trickle_ends: float | None = None
        self._retired: int | None = None
        self._repairs = model.database.repairs

    async def turn(self, copy: Copy, failures: dict[int, str]) -> float | None:
        """Do a short piece of work. Returns the seconds until there is more, if there will be."""
        if self._trickle_ends:
            if (pause := self._trickle_ends - time.monotonic()) > 0 and not self._model.goals:
                return pause
            self._trickle_ends = None
            await self._append(EndTrickle())
        await self._prepare_rewrite()
        if units := await self._backlog.next():
            await self._apply(units, failures)
        await self._share()
        if units or not self._is_due_to_rehearse():
            return 0 if units else await self._rest()
        with copy.quiet_turn(QUIET_SECONDS) as is_its_turn:
            if not (is_its_turn or self._is_awaited()):
                return QUIET_SECONDS
            await self._append(Rehearse())
            await self._apply(await self._backlog.next(), failures)
        await self._share()
        return 0

    async def finish(self) -> None:
        """Checkpoint, so that the next copy has nothing to learn again."""
        await self._prepare_rewrite()
        if self.reached.entry > self._model.checkpointed and not self.reached.is_blank:
            await self._save(Extras())

    @property
    def _must_rewrite(self) -> bool:
        """Whether what is stored may lack something that this copy has."""
        return self._model.is_stored_damaged or self._repairs != self._model.database.repairs

    async def _prepare_rewrite(self) -> None:
        """To rewrite with nothing new, add an empty entry: checkpoints need distinct entries."""
        model = self._model
        if self._must_rewrite and self.reached.entry == model.checkpointed == model.entries:
            await self._append(EndTrickle())
            await self._apply(await self._backlog.next(), {})

    async def _apply(self, units: list[Unit], failures: dict[int, str]) -> None:
        model, first, snapshot = self._model, units[0], None
        is_due = saving.is_snapshot_due(self._snapshot_due, first.created_at)
        if is_due and first.rows and self.reached.learned:
            await self._save(Extras(snapshot=NewSnapshot(AUTOMATIC)))
            self._snapshot_due = time.time() + saving.SNAPSHOT_SECONDS
        if first.kind in RESTORES and not self.reached.is_blank:
            await self._save(Extras(snapshot=NewSnapshot(BEFORE_RESTORE)))
        if first.kind == Undo.kind():
            await self._save(Extras(snapshot=NewSnapshot(BEFORE_UNDO)))
        if first.kind in NEED_A_SNAPSHOT:
            wanted = cast(Restore, first.read()).snapshot
            snapshot = await model.database.read_at_length(loading.snapshot, model.id, wanted)
        publish = self._should_publish(units[-1].entry)
        report: Report = await self._run(WorkingCopy.apply, units, failures, snapshot, publish)
        self.reached = report._replace(extras=None, publication=None)
        self._unsaved.seconds += report.seconds
        for unit in self._backlog.done(report.entry):
            self._unsaved.rows += unit.rows
            self._unsaved.bytes += unit.bytes
            if unit.rows:
                self._taught_at = time.monotonic()
        if report.extras:
            await self._save(report.extras)
            failures.pop(report.entry, None)
        elif report.publication:
            await self._publish(report.publication)

    async def _share(self) -> None:
        """Checkpoint or publish, if a request waits for it or it is due."""
        if self._should_save():
            await self._save(Extras())
        elif self.reached.entry > self._published and self._should_publish(self.reached.entry):
            await self._publish()

    def _should_publish(self, entry: int) -> bool:
        model, age = self._model, time.monotonic() - self._published_at
        if entry == model.checkpointed:
            return True
        if model.database.shared:  # all replicas serve the same, so only what is in a checkpoint
            return False
        is_awaited = any(goal.entry <= entry and not goal.settled for goal in model.goals.values())
        return is_awaited or age >= max(PUBLISH_SECONDS, self._publishing_took / OVERHEAD)

    def _should_save(self) -> bool:
        model, reached, unsaved = self._model, self.reached, self._unsaved
        if reached.entry == model.checkpointed:
            return False
        if model.database.shared:  # a request on another replica may be waiting
            is_drained = reached.entry >= model.entries and (reached.settled or unsaved.rows > 0)
            age = time.monotonic() - self._published_at
            if is_drained or age >= max(SHARED_PUBLISH_SECONDS, 2 * self._saving_took):
                return True
        return (
            (self._must_rewrite and not reached.is_blank)
            or any(
                goal.checkpointed and goal.entry <= reached.entry for goal in model.goals.values()
            )
            or unsaved.seconds >= max(CHECKPOINT_WORK_SECONDS, self._saving_took / OVERHEAD)
            or unsaved.rows >= limits.JOURNAL_ROWS / 2
            or unsaved.bytes >= limits.JOURNAL_BYTES / 2
            or reached.entry - model.checkpointed >= limits.JOURNAL_ENTRIES / 2
        )

    def _is_awaited(self) -> bool:
        return any(goal.settled for goal in self._model.goals.values())

    def _is_due_to_rehearse(self) -> bool:
        is_quiet = self._is_awaited() or time.monotonic() >= self._taught_at + QUIET_SECONDS
        return is_quiet and not self.reached.settled and not self._backlog.is_mid_trickle

    async def _rest(self) -> float | None:
        """The journal is drained: publish and checkpoint, each in its time."""
        model, now = self._model, time.monotonic()
        is_awaited = self._is_awaited()
        if self._backlog.is_mid_trickle:
            self._trickle_ends = now + TRICKLE_SECONDS
            return 0
        if not self.reached.settled:
            return PUBLISH_SECONDS
        if self.reached.entry > self._published and not is_awaited:
            return PUBLISH_SECONDS
        if self._unsaved.seconds >= LITTLE_WORK_SECONDS:
            if (pause := self._published_at + CHECKPOINT_IDLE_SECONDS - now) > 0 and not is_awaited:
                return pause
            await self._save(Extras())
        elif self.reached.entry > self._published:
            await self._publish()
        model.note_rest(self.reached.entry)
        return None

    async def _save(self, extras: Extras) -> None:
        model, started = self._model, time.monotonic()
        repairs = model.database.repairs
        if rewrites := self._must_rewrite and self.reached.entry > model.checkpointed:
            extras.whole_memory = extras.whole_weights = True
        checkpoint, snapshot = await self._run(WorkingCopy.checkpoint, extras)
        await saving.save(model.database, self._lock, checkpoint, extras, snapshot)
        if rewrites:
            self._repairs, self._published = repairs, -1  # publishing clears the fault
            model.note_rewrite()
        self._unsaved, self._saving_took = Unsaved(), time.monotonic() - started
        if checkpoint.entry >= model.entries and checkpoint.settled:
            await saving.tidy(model.database)
        model.note_checkpoint(checkpoint.entry)
        if self.reached.entry > self._published:
            await self._publish()

    async def _publish(self, publication: Publication | None = None) -> None:
        model = self._model
        publication = publication or await self._run(WorkingCopy.publish)
        started = time.monotonic()
        if publication.large:
            opened = await asyncio.to_thread(publication.opened, self._large_arrays)
        else:
            opened = publication.opened(())
        view, self._large_arrays = opened
        self._published, self._published_at = view.entry, time.monotonic()
        self._publishing_took = 3 * (self._published_at - started)  # allowing for the worker's part
        if model.fault and view.entry >= model.entries and not self._must_rewrite:
            await model.database.write_async(self._clear_fault)
            model.note_fault(None)
        model.show(view)
        if not self._unsaved.rows:  # so that this is logged once a checkpoint at most
            before, self._retired = self._retired, view.summary.retired
            if before is not None and (newly := self._retired - before) > 0:
                log.info("Model %s retired %d exemplars that are no longer true", model.name, newly)

    def _clear_fault(self, connection: Connection) -> None:
        models.change(connection, self._lock(connection).id, fault=None)

    async def _append(self, entry: Entry) -> None:
        """What the clock decides is journalled before it is done, so that it can be done again."""

        def write(connection: Connection) -> int:
            row = self._lock(connection)
            return journal.append(connection, row, [entry.draft()], row.schema, time.time())

        self._model.wake(await self._model.database.write_async(write))
