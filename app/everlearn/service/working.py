"""The trainer's copy of a model: the checkpoint, with the journal applied entry by entry."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from everlearn.service import applying, limits, saving
from everlearn.service.entries import (
    Command,
    Erase,
    Merge,
    Recover,
    Restore,
    Retire,
    TakeSnapshot,
    Teach,
    read_entry,
)
from everlearn.service.errors import Damaged
from everlearn.service.listing import described
from everlearn.service.live import LiveModel
from everlearn.service.saving import Extras
from everlearn.service.state import Failure, State
from everlearn.store import exemplars, journal, models, snapshots
from everlearn.store.database import Unavailable
from everlearn.store.journal import JournalRow
from everlearn.store.models import Gone, NotOwner

log = logging.getLogger("everlearn")

READ_AHEAD = 8  # entries
FIRST_SNAPSHOT_SECONDS, SNAPSHOT_SECONDS = 60.0, 600.0
CANNOT_BE_SKIPPED = {kind.__name__ for kind in (Merge, Retire, Restore, Recover)}
"""Later entries number their classes as if these had been applied."""


class EntryFailed(Exception):
    """The copy may be half changed. A new one will set the entry aside when it gets there."""


@dataclass
class Unsaved:
    """What has been applied since the checkpoint."""

    seconds: float = 0
    rows: int = 0
    bytes: int = 0


class WorkingCopy:
    def __init__(self, model: LiveModel, epoch: int, failures: dict[int, str]) -> None:
        self.epoch, self.unsaved = epoch, Unsaved()
        self.published, self.published_at, self.taught_at = -1, 0.0, 0.0
        self._model, self._database, self._failures = model, model.database, failures
        self._queue: deque[JournalRow] = deque()
        self._slices: Iterator[None] | None = None
        self._snapshot_due = self._database.read(_next_snapshot_time, model.id)
        recovery = self._database.read(journal.last_of_kind, model.id, Recover.__name__)
        with model.lock:
            if recovery:
                model.state = State.blank(model.spec)
                model.state.progress.entry = recovery - 1
            self.state = model.loaded()
        self._retired = self.state.learner.retired

    @property
    def entry(self) -> int:
        return self.state.progress.entry

    @property
    def is_mid_entry(self) -> bool:
        return self._slices is not None

    def advance(self) -> bool:
        """Apply the next entry, or a slice of a long one. False if the journal is drained."""
        if self._slices is None:
            if not self._queue and self.entry < self._model.entries:
                read = self._database.read(journal.after, self._model.id, self.entry, READ_AHEAD)
                if read and read[0].entry != self.entry + 1:
                    raise NotOwner  # only another replica's checkpoint leaves a gap
                self._queue.extend(read)
            if not self._queue:
                return False
            self._slices = self._apply(self._queue.popleft())
        if next(self._slices, "finished"):
            self._slices = None
        return True

    def save(self, extras: Extras | None = None) -> None:
        model, state, extras = self._model, self.state, extras or Extras()
        checkpoint = state.checkpoint(extras.whole_memory)
        self._database.write(saving.save, model.id, self.epoch, checkpoint, state.progress, extras)
        model.checkpointed, self.unsaved = checkpoint.entry, Unsaved()
        if extras.erase is not None:
            self._database.scrub_if_due()
        if checkpoint.entry >= model.entries and checkpoint.settled:
            self._database.shrink()
        self.publish()

    def publish(self) -> None:
        model, retired = self._model, self.state.learner.retired
        if model.fault and self.entry >= model.entries:
            self._database.write(models.set_fault, model.id, self.epoch, None)
            model.fault = None
        model.publish(self.state.view(model.checkpointed))
        self.published, self.published_at = self.entry, time.monotonic()
        if retired > self._retired and not self.unsaved.rows:  # once a checkpoint is often enough
            newly, self._retired = retired - self._retired, retired
            log.info("Model %s retired %d exemplars that are no longer true", model.name, newly)

    def _apply(self, row: JournalRow) -> Iterator[None]:
        if row.rows and self.state.progress.learned and row.created_at >= self._snapshot_due:
            self.save(Extras(snapshot=(saving.AUTOMATIC, "")))
            self._snapshot_due = time.time() + SNAPSHOT_SECONDS
        started = time.monotonic()
        extras = (
            self._set_aside(row) if row.entry in self._failures else (yield from self._try(row))
        )
        self.state.progress.entry, self.state.progress.learned = row.entry, row.stored
        self.unsaved.seconds += time.monotonic() - started
        self.unsaved.rows += row.rows
        self.unsaved.bytes += len(row.payload)
        if extras:
            self.save(extras)
            self._failures.pop(row.entry, None)

    def _try(self, row: JournalRow) -> Generator[None, None, Extras | None]:
        try:
            entry = read_entry(row.payload)
            if isinstance(entry, Restore):
                return self._restore(entry, row)
            if isinstance(entry, Command):
                return (yield from self._mend(entry, row))
            with self._model.lock:
                self.state.use(row.schema)
                if isinstance(entry, Teach):
                    applying.teach(self.state, entry, row.created_at)
                    self.taught_at = self._model.used_at = time.monotonic()
                else:
                    applying.rehearse(self.state)
            return None
        except (Gone, NotOwner, Unavailable):
            raise
        except Exception as error:
            if row.kind in CANNOT_BE_SKIPPED:
                raise
            log.exception("Model %s sets aside journal entry %d", self._model.name, row.entry)
            self._failures[row.entry] = repr(error)
            raise EntryFailed from error

    def _mend(self, command: Command, row: JournalRow) -> Generator[None, None, Extras]:
        slices = applying.mend(self.state, command)
        try:
            while True:
                with self._model.lock:
                    self.state.use(row.schema)
                    next(slices)
                yield
        except StopIteration as end:
            extras = Extras(outcome=end.value)
        if isinstance(command, TakeSnapshot):
            extras.snapshot = (saving.REQUESTED, command.note)
        if isinstance(command, Erase):
            extras.erase = command.address
        return extras

    def _restore(self, command: Restore, row: JournalRow) -> Extras:
        undo = None
        if not isinstance(command, Recover):
            self.save(Extras(snapshot=(saving.BEFORE_RESTORE, "")))
            undo = self.entry
        then = self._database.read(_read_snapshot, self._model.id, command.snapshot)
        then.use(row.schema)
        outcome = applying.restore(self.state, then, row.stored)
        then.progress.entry, self._retired = row.entry, then.learner.retired
        with self._model.lock:
            self.state = self._model.state = then
        return Extras(whole_memory=True, outcome=outcome | {"undo": undo})

    def _set_aside(self, row: JournalRow) -> Extras:
        state, first = self.state, row.stored - row.rows + 1
        state.use(row.schema)
        failure = Failure(row.entry, first, row.stored, self._failures[row.entry])
        state.progress.set_aside = [*state.progress.set_aside, failure][-limits.SET_ASIDE_ENTRIES :]
        extras = Extras(set_aside=[])
        with suppress(Damaged):
            if isinstance(entry := read_entry(row.payload), Teach):
                positions = range(first, row.stored + 1)
                extras.set_aside = described(
                    state.schema, entry.inputs(), entry.targets, entry.ids, positions
                )
        return extras


def _next_snapshot_time(connection: Connection, model_id: int) -> float:
    kept = snapshots.every(connection, model_id)
    times = [row.created_at + SNAPSHOT_SECONDS for row in kept if row.kind == saving.AUTOMATIC]
    return max(times, default=models.get(connection, model_id).created_at + FIRST_SNAPSHOT_SECONDS)


def _read_snapshot(connection: Connection, model_id: int, entry: int) -> State:
    found = snapshots.get(connection, model_id, entry)
    if found is None:
        raise Damaged(f"snapshot {entry} is missing")
    state = State.load(found[1], exemplars.as_of(connection, model_id, entry))
    state.progress.erased_since_rebuild = found[0].predates_erasure
    return state
