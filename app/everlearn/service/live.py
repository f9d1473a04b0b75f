"""A model as this process knows it: the view being served, and the requests waiting on it."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from everlearn.service.errors import Damaged, ModelFault, OutOfTime
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import State, View, read_summary
from everlearn.store import checkpoints, exemplars
from everlearn.store.database import Database
from everlearn.store.models import ModelRow

T = TypeVar("T")
RATE_SECONDS = 5.0
_COUNTERS = threading.Lock()


class Goal(NamedTuple):
    """What a request waits for."""

    entry: int
    checkpointed: bool = False
    settled: bool = False

    def is_met(self, view: View) -> bool:
        if self.settled:
            return view.settled and view.checkpointed == view.entry >= self.entry
        return (view.checkpointed if self.checkpointed else view.entry) >= self.entry


class LiveModel:
    """Its coroutines and `follow` run on the event loop; the rest may run on any thread."""

    def __init__(
        self,
        row: ModelRow,
        database: Database,
        wake: Callable[["LiveModel"], None],
        after_crash: bool,
    ) -> None:
        self.id, self.name, self.database = row.id, row.name, database
        self.spec, self._spec_at = read_spec(row.spec), row.entries
        self.epoch = None if database.shared else row.epoch
        """None while this replica is not the one that trains the model."""
        self.entries, self.checkpointed = row.entries, row.checkpointed
        """The newest entry and checkpoint that this process has heard of."""
        self.view: View | None = None
        self.fault = row.fault
        self.goals: dict[asyncio.Future[View], Goal] = {}
        self.state: State | None = None
        self.lock = threading.RLock()
        """Held while `state` is changed or read: by the trainer, for one entry at a time."""
        self.used_at = time.monotonic()
        self._learned_lately: deque[tuple[float, int]] = deque(maxlen=1000)
        # Before a crash, readers may have seen anything up to here, so they wait for its replay.
        self._replayed_at = row.entries if after_crash else 0
        self._published = row.checkpointed  # the newest checkpoint that any replica may serve
        self._loop = asyncio.get_running_loop()
        self._loading = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None
        self._wake = wake

    @property
    def is_checkpointed(self) -> bool:
        """Whether the checkpoint has all that any reader was ever shown."""
        return self.checkpointed >= max(self._replayed_at, self.view.entry if self.view else 0)

    def wake(self, entry: int = 0) -> None:
        with _COUNTERS:
            self.entries = max(self.entries, entry)
        self._wake(self)

    def hear(self, row: ModelRow) -> None:
        """Take in what other replicas have written."""
        with _COUNTERS:
            self.entries = max(self.entries, row.entries)
            if row.entries >= self._spec_at:
                self.spec, self._spec_at = read_spec(row.spec), row.entries
            if self.database.shared:
                self._published = max(self._published, row.checkpointed)
            if self.epoch is not None and row.epoch > self.epoch:
                self.epoch = None
            if self.epoch is None and (row.fault or row.checkpointed > self.checkpointed):
                self.checkpointed, self.fault = max(self.checkpointed, row.checkpointed), row.fault

    def follow(self) -> None:
        """Catch up with the checkpoints of the replica that trains the model, for those waiting."""

        async def catch_up() -> None:
            try:
                while self._is_stale() and self.goals:
                    await self.current()
            except Exception as error:
                # With work queued, its owner will either mend the model or report the fault.
                if not isinstance(error, ModelFault) or self.entries == self.checkpointed:
                    self._reject(error)

        if self.epoch is None and (self._following is None or self._following.done()):
            self._following = self._loop.create_task(catch_up())

    def publish(self, view: View) -> None:
        self._loop.call_soon_threadsafe(self._show, view)

    def interrupt(self, error: Exception) -> None:
        """End every wait with this error."""
        self._loop.call_soon_threadsafe(self._reject, error)

    def loaded(self) -> State:
        """The whole model, memory included; read from the checkpoint on first use."""
        with self.lock:
            if self.state is None or self.state.progress.entry < self.checkpointed:
                self.state = self.database.read(_read_state, self.id)
                self.checkpointed = self.state.progress.entry
            return self.state

    async def current(self, timeout: float = 60) -> View:
        """The newest view, which has at least all that any reader was ever shown."""
        if self._is_stale():
            async with self._loading:
                if self._is_stale():
                    self._show(await asyncio.to_thread(self.guarded, self._read_view))
        assert self.view is not None
        if self.view.entry < self._replayed_at:
            return await self.reach(Goal(self._replayed_at), timeout)
        return self.view

    async def reach(self, goal: Goal, timeout: float) -> View:
        if self.view and goal.is_met(self.view):
            return self.view
        future: asyncio.Future[View] = self._loop.create_future()
        self.goals[future] = goal
        self.wake(goal.entry)
        self.follow()
        try:
            return await asyncio.wait_for(future, timeout)
        except TimeoutError:
            raise OutOfTime from None
        finally:
            del self.goals[future]

    async def inspect(self, look: Callable[[State], T]) -> T:
        """Read the whole model off the event loop, between two of the trainer's entries."""

        def locked() -> T:
            with self.lock:
                return look(self.loaded())

        await self.current()
        self.used_at = time.monotonic()
        try:
            return await asyncio.to_thread(self.guarded, locked)
        finally:
            self.wake()  # the trainer unloads the state once it has gone unused

    def rows_per_second(self) -> float:
        lately, now = list(self._learned_lately), time.monotonic()
        is_cut_short = len(lately) == self._learned_lately.maxlen
        seconds = min(RATE_SECONDS, now - lately[0][0]) if is_cut_short else RATE_SECONDS
        return sum(rows for when, rows in lately if when >= now - seconds) / seconds

    def describe_fault(self, error: Exception) -> str:
        cause = f"is damaged ({error})" if isinstance(error, Damaged) else f"failed ({error!r})"
        return (
            f"Model {self.name} {cause}. Restore one of its snapshots, "
            "or delete it and import an archive."
        )

    def guarded(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except Damaged as error:
            self.fault = self.describe_fault(error)
            raise ModelFault(self.fault) from error

    def _is_stale(self) -> bool:
        return self.view is None or self.view.entry < self._published

    def _read_view(self) -> View:
        row, packed = self.database.read(checkpoints.load, self.id)
        view = State.load(packed, memory=()).view(row.checkpointed)
        return replace(view, settled=row.settled, summary=read_summary(row.summary))

    def _show(self, view: View) -> None:
        old = self.view
        if old is None or (view.entry, view.checkpointed) >= (old.entry, old.checkpointed):
            self.view = view
            if old and (rows := view.summary.learned - old.summary.learned):
                self._learned_lately.append((time.monotonic(), rows))
            for future, goal in self.goals.items():
                if goal.is_met(view) and not future.done():
                    future.set_result(view)

    def _reject(self, error: Exception) -> None:
        for future in self.goals:
            if not future.done():
                future.set_exception(error)


def _read_state(connection: Connection, model_id: int) -> State:
    _, packed = checkpoints.load(connection, model_id)
    return State.load(packed, exemplars.live(connection, model_id))
