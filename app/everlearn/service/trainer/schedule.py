"""When a model learns, publishes, checkpoints, rehearses and rests."""

import logging
import time
from contextlib import suppress

from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.errors import ModelFault
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import EndTrickle, Entry, Recover, Rehearse
from everlearn.service.trainer.working import EntryFailed, WorkingCopy
from everlearn.store import journal, models
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone, NotOwner

log = logging.getLogger("everlearn")

QUIET_SECONDS = 0.25
PUBLISH_SECONDS = TRICKLE_SECONDS = 0.05
SHARED_PUBLISH_SECONDS = 0.5  # replicas publish by writing a checkpoint
CHECKPOINT_WORK_SECONDS = 5.0  # about the most that a restart has to learn again
CHECKPOINT_IDLE_SECONDS = 30.0
UNLOAD_SECONDS = 900.0
RETRY_SECONDS = 2.0


class Schedule:
    def __init__(self, model: LiveModel) -> None:
        self.model = model
        self._copy: WorkingCopy | None = None
        self._trickle_ends: float | None = None
        self._opened_at = 0  # the newest entry known when the copy was made
        self._failures: dict[int, str] = {}

    def turn(self) -> float | None:
        """Do a short piece of work. Returns the seconds until there is more, if there will be."""
        model, pause = self.model, None
        try:
            return self._work()
        except EntryFailed:
            pause = 0.0
        except (Gone, NotOwner):
            model.epoch = None
        except Unavailable as error:
            log.error("Model %s cannot use the database: %s", model.name, error)
            model.interrupt(error)
            pause = RETRY_SECONDS
        except Exception as error:
            log.exception("Model %s has a fault", model.name)
            self._report(model.describe_fault(error))
        self._unload()
        return pause

    def finish(self) -> None:
        """Checkpoint before a clean stop, so that the next start has nothing to learn again."""
        if (copy := self._copy) and not copy.is_mid_entry and copy.entry > self.model.checkpointed:
            with suppress(Gone, NotOwner, Unavailable):
                copy.save()

    def _report(self, fault: str) -> None:
        """Show a fault and end the waits, unless a recovery has been asked for meanwhile."""
        model = self.model

        def write(connection: Connection) -> int:
            models.lock_as_owner(connection, model.id, model.epoch)
            recovery = max(journal.of_kind(connection, model.id, Recover.kind()), default=0)
            if recovery <= self._opened_at:
                models.change(connection, model.id, fault=fault)
            return recovery

        with suppress(Gone, NotOwner, Unavailable):
            if (recovery := model.database.write(write)) > self._opened_at:
                model.wake(recovery)
                return
        model.fault = fault
        model.interrupt(ModelFault(fault))

    def _work(self) -> float | None:
        model, view, epoch = self.model, self.model.view, self.model.epoch
        if self._copy and self._copy.epoch != epoch:
            self._unload()
        if self._copy is None:
            at_rest = view and view.settled and view.checkpointed >= model.entries
            if epoch is None or (at_rest and not model.fault):
                return self._unload_when_unused()
            self._unload()  # a state loaded for a reader may be older than the checkpoint
            self._opened_at = model.entries
            self._copy = WorkingCopy(model, epoch, self._failures)
            if self._copy.entry >= model.entries:
                self._copy.publish()
        if self._trickle_ends:
            if (pause := self._trickle_ends - time.monotonic()) > 0 and not model.goals:
                return pause
            self._trickle_ends = None
            self._append(self._copy, EndTrickle())
        if not self._copy.advance():
            return self._rest(self._copy)
        if not self._copy.is_mid_entry:
            self._share(self._copy)
        return 0

    def _share(self, copy: WorkingCopy) -> None:
        """Publish or checkpoint, if a request waits for it or it is due."""
        model, unsaved = self.model, copy.unsaved
        if copy.entry == model.checkpointed:
            return
        drained = copy.entry >= model.entries
        settled = drained and copy.state.is_settled
        goals = [goal for goal in list(model.goals.values()) if goal.entry <= copy.entry]
        age = time.monotonic() - copy.published_at
        if model.database.shared:  # a request on another replica may be waiting
            wanted = age >= SHARED_PUBLISH_SECONDS or settled or (drained and unsaved.rows > 0)
        else:
            wanted = any(goal.checkpointed or (goal.settled and settled) for goal in goals)
            awaited = any(not goal.settled for goal in goals)
            if not wanted and copy.entry > copy.published and (awaited or age >= PUBLISH_SECONDS):
                copy.publish()
        if (
            wanted
            or unsaved.seconds >= CHECKPOINT_WORK_SECONDS
            or unsaved.rows >= limits.JOURNAL_ROWS / 2
            or unsaved.bytes >= limits.JOURNAL_BYTES / 2
            or copy.entry - model.checkpointed >= limits.JOURNAL_ENTRIES / 2
        ):
            copy.save()

    def _rest(self, copy: WorkingCopy) -> float | None:
        """The journal is drained: publish, rehearse, checkpoint and unload, each in its time."""
        model, now = self.model, time.monotonic()
        self._share(copy)
        if copy.reader.is_mid_trickle:
            self._trickle_ends = now + TRICKLE_SECONDS
            return 0
        if not copy.state.is_settled:
            awaited = any(goal.settled for goal in list(model.goals.values()))
            if not awaited and now < copy.taught_at + QUIET_SECONDS:
                return PUBLISH_SECONDS
            self._append(copy, Rehearse())
            return 0
        if copy.entry > model.checkpointed:
            if copy.entry > copy.published:
                return PUBLISH_SECONDS
            if (pause := copy.published_at + CHECKPOINT_IDLE_SECONDS - now) > 0:
                return pause
            copy.save()
        return self._unload_when_unused()

    def _unload_when_unused(self) -> float | None:
        if (pause := self.model.used_at + UNLOAD_SECONDS - time.monotonic()) > 0:
            return pause
        self._unload()
        return None

    def _unload(self) -> None:
        with self.model.lock:
            self._copy = self._trickle_ends = self.model.state = None

    def _append(self, copy: WorkingCopy, entry: Entry) -> None:
        """What the clock decides is journalled before it is done, so that it can be done again."""

        def write(connection: Connection) -> int:
            row = models.lock_as_owner(connection, self.model.id, copy.epoch)
            return journal.append(connection, row, [entry.draft()], row.schema, time.time())

        self.model.wake(self.model.database.write(write))
