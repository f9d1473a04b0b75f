"""The trainer's copy of a model: the checkpoint, with the journal applied entry by entry."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.allocator import release_free_memory
from everlearn.service.errors import Damaged
from everlearn.service.live import LiveModel
from everlearn.service.migrations import format_1
from everlearn.service.model.entries import (
    Command,
    Erase,
    Merge,
    Recover,
    Rehearse,
    Restore,
    Retire,
    TakeSnapshot,
    Teach,
)
from everlearn.service.model.rows import described
from everlearn.service.model.state import Failure, State, read_stored
from everlearn.service.trainer import applying, saving
from everlearn.service.trainer.reading import JournalReader, Unit
from everlearn.service.trainer.saving import Extras, NewSnapshot
from everlearn.store import exemplars, journal, models, snapshots
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone, NotOwner

log = logging.getLogger("everlearn")

FIRST_SNAPSHOT_SECONDS, SNAPSHOT_SECONDS = 60.0, 600.0
CANNOT_BE_SKIPPED = {each.kind() for each in (Merge, Retire, Restore, Recover)}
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
        self._slices: Iterator[None] | None = None
        self._snapshot_due = self._database.read(_next_snapshot_time, model.id)
        recoveries = self._database.read(journal.of_kind, model.id, Recover.kind())
        with model.lock:
            if recoveries:
                model.state = State.blank(model.spec)
                model.state.progress.entry = max(recoveries) - 1
            self.state = model.loaded()
        self.reader = JournalReader(model, self.entry)
        self._retired = self.state.learner.retired

    @property
    def entry(self) -> int:
        return self.state.progress.entry

    @property
    def is_mid_entry(self) -> bool:
        return self._slices is not None

    def advance(self) -> bool:
        """Apply the next entry, or a slice of a long one. False if there is none to apply."""
        if self._slices is None:
            if (unit := self.reader.next()) is None:
                return False
            self._slices = self._apply(unit)
        if next(self._slices, "finished"):
            self._slices = None
        return True

    def save(self, extras: Extras | None = None) -> None:
        model, state, extras = self._model, self.state, extras or Extras()
        checkpoint = state.checkpoint(extras.whole_memory)
        self._database.write(saving.save, model.id, self.epoch, checkpoint, state.progress, extras)
        model.checkpointed, self.unsaved = checkpoint.entry, Unsaved()
        if checkpoint.entry >= model.entries and checkpoint.settled:
            self._database.shrink()
            release_free_memory()
        self.publish()

    def publish(self) -> None:
        model, retired = self._model, self.state.learner.retired
        if model.fault and self.entry >= model.entries:
            self._database.write(models.clear_fault, model.id, self.epoch)
            model.fault = None
        model.publish(self.state.view(model.checkpointed))
        self.published, self.published_at = self.entry, time.monotonic()
        if retired > self._retired and not self.unsaved.rows:  # once a checkpoint is often enough
            newly, self._retired = retired - self._retired, retired
            log.info("Model %s retired %d exemplars that are no longer true", model.name, newly)

    def _apply(self, unit: Unit) -> Iterator[None]:
        if unit.rows and self.state.progress.learned and unit.created_at >= self._snapshot_due:
            self.save(Extras(snapshot=NewSnapshot(self.state.for_snapshot(), saving.AUTOMATIC)))
            self._snapshot_due = time.time() + SNAPSHOT_SECONDS
        started = time.monotonic()
        extras = (
            self._set_aside(unit) if unit.entry in self._failures else (yield from self._try(unit))
        )
        self.state.progress.entry, self.state.progress.learned = unit.entry, unit.stored
        self.unsaved.seconds += time.monotonic() - started
        self.unsaved.rows += unit.rows
        self.unsaved.bytes += unit.bytes
        if extras:
            self.save(extras)
            self._failures.pop(unit.entry, None)

    def _try(self, unit: Unit) -> Generator[None, None, Extras | None]:
        try:
            entry = unit.read()
            if isinstance(entry, Restore):
                return self._restore(entry, unit)
            if isinstance(entry, Command):
                return (yield from self._mend(entry, unit))
            with self._model.lock:
                self.state.use(unit.schema)
                if isinstance(entry, Teach):
                    applying.teach(self.state, entry, unit.created_at)
                    self.taught_at = self._model.used_at = time.monotonic()
                elif isinstance(entry, Rehearse):
                    applying.rehearse(self.state)
            return None
        except (Gone, NotOwner, Unavailable):
            raise
        except Exception as error:
            if unit.kind in CANNOT_BE_SKIPPED:
                raise
            log.exception("Model %s sets aside journal entry %d", self._model.name, unit.entry)
            self._failures[unit.entry] = repr(error)
            raise EntryFailed from error

    def _mend(self, command: Command, unit: Unit) -> Generator[None, None, Extras]:
        slices = applying.mend(self.state, command)
        try:
            while True:
                with self._model.lock:
                    self.state.use(unit.schema)
                    next(slices)
                yield
        except StopIteration as end:
            extras = Extras(outcome=end.value)
        if isinstance(command, TakeSnapshot):
            extras.snapshot = NewSnapshot(self.state.for_snapshot(), saving.REQUESTED, command.note)
        if isinstance(command, Erase):
            extras.erase = command.address
        return extras

    def _restore(self, command: Restore, unit: Unit) -> Extras:
        undo = None
        if not isinstance(command, Recover):
            self.save(
                Extras(snapshot=NewSnapshot(self.state.for_snapshot(), saving.BEFORE_RESTORE))
            )
            undo = self.entry
        then = self._database.read(_read_snapshot, self._model.id, command.snapshot)
        then.use(unit.schema)
        outcome = applying.restore(self.state, then, unit.stored)
        then.progress.entry, self._retired = unit.entry, then.learner.retired
        with self._model.lock:
            self.state = self._model.state = then
        return Extras(whole_memory=True, outcome=outcome | {"undo": undo})

    def _set_aside(self, unit: Unit) -> Extras:
        state, first = self.state, unit.stored - unit.rows + 1
        state.use(unit.schema)
        failure = Failure(unit.entry, first, unit.stored, self._failures[unit.entry])
        kept = [each for each in state.progress.set_aside if each.first <= each.last]
        room = limits.SET_ASIDE_ENTRIES - bool(unit.rows)  # only exemplars push out exemplars
        state.progress.set_aside = [*kept[-room:], failure]
        state.progress.rehearsal_failed |= unit.kind == Rehearse.kind()
        extras = Extras()
        with suppress(Damaged):
            if isinstance(entry := unit.read(), Teach):
                positions = range(first, unit.stored + 1)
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
    memory = partial(exemplars.as_of, connection, model_id, entry)
    state = State.from_stored(format_1.upgraded(read_stored(found[1]), memory()), memory())
    state.progress.erased_since_rebuild = found[0].predates_erasure
    return state
