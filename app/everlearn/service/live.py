"""A model as this process knows it: the view being served, and the requests waiting on it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from sqlalchemy import Connection

from everlearn.service.alerting import Alerts
from everlearn.service.errors import Damaged, ModelFault, OutOfTime, Rewound
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import State, read_summary
from everlearn.service.model.view import View
from everlearn.service.trainer import loading
from everlearn.store import models
from everlearn.store.database import Database
from everlearn.store.models import ModelRow, NotOwner

P = ParamSpec("P")
T = TypeVar("T")
RATE_SECONDS = 5.0


class Goal(NamedTuple):
    """What a request waits for."""

    entry: int
    checkpointed: bool = False
    settled: bool = False


class Read(NamedTuple):
    """A function that waits to be run on a worker's copy, once that has applied `entry`."""

    entry: int
    look: Callable[..., Any]
    arguments: tuple[Any, ...]
    answer: asyncio.Future[Any]


class LiveModel:
    """Only its own methods change it, and they run on the event loop."""

    def __init__(
        self, row: ModelRow, database: Database, wake: Callable[[], None], shown: int
    ) -> None:
        """`shown` is the newest entry that readers may have seen before this process started."""
        self.id, self.name, self.database = row.id, row.name, database
        self.created_at = row.created_at
        self.spec, self._spec_at = read_spec(row.spec), row.entries
        self.epoch = None if database.shared else row.epoch
        """The number of this replica's claim to train the model; None if it has no claim."""
        self.entries, self.checkpointed = row.entries, row.checkpointed
        """The newest entry and checkpoint that this process has heard of."""
        self.view: View | None = None
        self.fault = row.fault
        """Lasting damage. A restore mends it, or a worker that still has a good copy."""
        self.is_stored_damaged = False
        """Whether a read has found damage since the model was last written out whole."""
        self.trouble: str | None = None
        """A failure that will pass by itself, such as a lack of memory."""
        self.alerts = Alerts(row.name, read_summary(row.summary))
        self.ended: Exception | None = None
        """Set once the model is deleted or reloaded: the error for those still using it."""
        self.goals: dict[asyncio.Future[View], Goal] = {}
        self.reads: deque[Read] = deque()
        self.used_at = self._advanced_at = time.monotonic()
        self._learned_lately: deque[tuple[float, int]] = deque(maxlen=1000)
        self._replayed_at = shown  # after a restart, readers wait until this entry is relearned
        self._published = row.checkpointed  # the newest checkpoint that any replica may serve
        self._rested_at = 0  # the last entry after which the trainer had nothing to do
        self._loading = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None
        self._wake = wake

    @property
    def shown(self) -> int:
        """The newest entry that any reader was ever shown."""
        return max(self._replayed_at, self.view.entry if self.view else 0)

    @property
    def needs_training(self) -> bool:
        view = self.view
        at_rest = view and view.settled and min(view.entry, self.checkpointed) >= self.entries
        return self.epoch is not None and not (at_rest and not self.fault)

    def lock(self, connection: Connection) -> ModelRow:
        """Every write to the model starts with this, on whichever thread has the transaction."""
        row = models.get(connection, self.id, lock=True)
        if self._is_ahead_of(row) or row.created_at != self.created_at:
            raise Rewound
        return row

    def lock_as_owner(self, connection: Connection, epoch: int | None) -> ModelRow:
        if (row := self.lock(connection)).epoch != epoch:
            raise NotOwner
        return row

    # For requests

    def wake(self, entry: int = 0) -> None:
        self._note_entry(entry)
        self._wake()

    async def current(self, timeout: float = 60) -> View:
        """The newest view. It is never older than one served before, even across a restart."""
        if self._is_stale():
            async with self._loading:
                if self._is_stale():
                    view = await self.read(partial(loading.view, model_id=self.id))
                    self.note_checkpoint(view.entry)
                    self.show(view)
        assert self.view is not None
        if self.view.entry < self._replayed_at:
            return await self.reach(Goal(self._replayed_at), timeout)
        return self.view

    async def reach(self, goal: Goal, timeout: float) -> View:
        if self.view and self._meets(self.view, goal):
            return self.view
        if self.ended:
            raise self.ended
        future: asyncio.Future[View] = asyncio.get_running_loop().create_future()
        self.goals[future] = goal
        self.wake(goal.entry)
        self.follow()
        try:
            return await asyncio.wait_for(future, timeout)
        except TimeoutError:
            raise OutOfTime from None
        finally:
            del self.goals[future]

    async def inspect(
        self, look: Callable[Concatenate[State, P], T], /, *arguments: P.args, **_: P.kwargs
    ) -> T:
        """Run `look(state, *arguments)` in the model's worker, which alone has its memory."""
        entry, self.used_at = (await self.current()).entry, time.monotonic()
        if self.ended:
            raise self.ended
        # Identical reads share an answer. Not the first in line, which may already have begun.
        waiting = (read for read in list(self.reads)[1:] if read.entry == entry)
        read = next((each for each in waiting if each.look is look and not arguments), None)
        if read is None:
            read = Read(entry, look, arguments, asyncio.get_running_loop().create_future())
            self.reads.append(read)
            self.wake()
        if isinstance(answer := await asyncio.shield(read.answer), Exception):
            raise answer
        return answer

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Read something large from the database. Damage that is found becomes its fault."""
        try:
            return await self.database.read_at_length(work)
        except Damaged as error:
            self.note_fault(fault := self.describe_fault(error))
            self.is_stored_damaged = True
            if self.view and self.epoch is not None:
                fault += " First see its status, since a copy that is in use is written out again."
                self.wake()
            raise ModelFault(fault) from error

    def rows_per_second(self) -> float:
        lately, now = self._learned_lately, time.monotonic()
        is_cut_short = len(lately) == lately.maxlen
        seconds = min(RATE_SECONDS, now - lately[0][0]) if is_cut_short else RATE_SECONDS
        return sum(rows for when, rows in lately if when >= now - seconds) / seconds

    # For its trainer

    def show(self, view: View) -> None:
        old = self.view
        if old is None or view.entry >= old.entry:
            self.view = view
            self.alerts.note_view(view)
            if old and (rows := view.summary.learned - old.summary.learned):
                self._learned_lately.append((time.monotonic(), rows))
            self._end_waits()

    def note_checkpoint(self, entry: int) -> None:
        if entry > self.checkpointed:
            self.checkpointed, self._advanced_at = entry, time.monotonic()
        self._end_waits()

    def note_rest(self, entry: int) -> None:
        self._rested_at = entry
        self._end_waits()

    def note_fault(self, fault: str | None) -> None:
        self.fault = fault
        self.alerts.note_fault(fault or self.trouble)

    def note_rewrite(self) -> None:
        self.is_stored_damaged = False

    def note_trouble(self, trouble: str | None) -> None:
        self.trouble = trouble
        self.alerts.note_fault(self.fault or trouble)

    def answer(self, read: Read, answer: Any) -> None:
        if not read.answer.done():
            self.reads.remove(read)
            read.answer.set_result(answer)

    def interrupt(self, error: Exception) -> None:
        """End every wait with this error."""
        for future in self.goals:
            if not future.done():
                future.set_exception(error)
        while self.reads:
            self.reads.popleft().answer.set_result(error)

    def end(self, error: Exception) -> None:
        """End every wait with this error, and any that is yet to begin."""
        self.ended = error
        self.interrupt(error)

    def describe_fault(self, error: Exception) -> str:
        cause = f"is damaged ({error})" if isinstance(error, Damaged) else f"failed ({error!r})"
        return (
            f"Model {self.name} {cause}. Restore one of its snapshots, "
            "or delete it and import an archive."
        )

    # Among replicas

    def assign(self, epoch: int | None) -> None:
        """Have this replica train the model under an epoch, or with None, leave it to another."""
        self.epoch = epoch

    def was_lost_by(self, row: ModelRow, read_at: float) -> bool:
        """Whether the database has gone back in time. A row read before our last write has not."""
        is_behind = self._advanced_at < read_at and self._is_ahead_of(row)
        return is_behind or row.created_at != self.created_at

    def hear(self, row: ModelRow) -> None:
        """Take in what other replicas have written."""
        self._note_entry(row.entries)
        if row.entries >= self._spec_at:
            self.spec, self._spec_at = read_spec(row.spec), row.entries
        if self.database.shared:
            self._published = max(self._published, row.checkpointed)
        if self.epoch is not None and row.epoch > self.epoch:
            self.epoch = None
        if self.epoch is None and (row.fault or row.checkpointed > self.checkpointed):
            self.note_fault(row.fault)
            self.note_checkpoint(row.checkpointed)

    def follow(self) -> None:
        """Catch up with the checkpoints of the replica that trains the model, for those waiting."""

        async def catch_up() -> None:
            try:
                while self._is_stale() and self.goals:
                    await self.current()
            except Exception as error:
                # With work queued, its owner will either mend the model or report the fault.
                if not isinstance(error, ModelFault) or self.entries == self.checkpointed:
                    self.interrupt(error)

        if self.epoch is None and (self._following is None or self._following.done()):
            self._following = asyncio.create_task(catch_up())

    def _note_entry(self, entry: int) -> None:
        if entry > self.entries:
            self.entries = entry
            self.used_at = self._advanced_at = time.monotonic()

    def _is_ahead_of(self, row: ModelRow) -> bool:
        return self.entries > row.entries or self.checkpointed > row.checkpointed

    def _is_stale(self) -> bool:
        return self.view is None or self.view.entry < self._published

    def _meets(self, view: View, goal: Goal) -> bool:
        if goal.settled:
            at_rest = view.settled and view.entry <= max(self.checkpointed, self._rested_at)
            return at_rest and view.entry >= goal.entry
        return goal.entry <= min(view.entry, self.checkpointed if goal.checkpointed else view.entry)

    def _end_waits(self) -> None:
        for future, goal in self.goals.items():
            if self.view and not future.done() and self._meets(self.view, goal):
                future.set_result(self.view)
