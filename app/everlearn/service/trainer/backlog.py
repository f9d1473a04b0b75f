"""Reading a model's journal in the units that a worker applies."""

from collections import deque

from everlearn.service.errors import Damaged
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import (
    ENTRY_BYTES,
    ENTRY_ROWS,
    Assumed,
    EndTrickle,
    Erase,
    Rehearse,
    Teach,
    Trickle,
    sender_of,
)
from everlearn.service.worker.messages import Unit
from everlearn.store import journal, models
from everlearn.store.models import NotOwner
from everlearn.store.types import JournalRow

READ_AHEAD, SMALL_READ_AHEAD = 8, 64  # entries
LEARNING = {each.kind() for each in (Teach, Trickle, Assumed, EndTrickle, Rehearse)}
ERASING = {Erase.kind()}


class Backlog:
    def __init__(self, model: LiveModel, after: int) -> None:
        self._model, self._last_read, self._limit = model, after, READ_AHEAD
        self._units: deque[Unit] = deque()
        self._trickle: list[JournalRow] = []  # a run that has not ended
        self._trickle_bytes = 0
        self._trickle_sender: str | None = None

    @property
    def is_mid_trickle(self) -> bool:
        """After `next` has given nothing: whether a run has begun and not ended."""
        return bool(self._trickle)

    async def next(self) -> list[Unit]:
        """One command, a run of erasures, or about an entry's worth of learning.

        The same units come again until `done` takes them out.
        """
        while not self._units and await self._read_more():
            pass
        units: list[Unit] = []
        rows = size = 0
        alike = ERASING if self._units and self._units[0].kind in ERASING else LEARNING
        for unit in self._units:
            if unit.kind not in alike:
                return units or [unit]
            units.append(unit)
            rows, size = rows + unit.rows, size + unit.bytes
            if rows >= ENTRY_ROWS or size >= ENTRY_BYTES / 2:
                break
        return units

    def done(self, entry: int) -> list[Unit]:
        """Take out the units up to an entry."""
        return [self._units.popleft() for unit in list(self._units) if unit.entry <= entry]

    async def _read_more(self) -> bool:
        model = self._model
        if self._last_read >= model.entries:
            return False
        rows = await model.database.read_async(
            journal.after, model.id, self._last_read, self._limit
        )
        if not rows or rows[-1].entry != self._last_read + len(rows):
            now = await model.database.read_async(models.get, model.id)
            if now.checkpointed > self._last_read:  # by another replica
                raise NotOwner
            raise Damaged("an entry of its journal is missing")
        self._last_read += len(rows)
        is_small = sum(len(row.payload) for row in rows) < ENTRY_BYTES / SMALL_READ_AHEAD
        self._limit = SMALL_READ_AHEAD if is_small else READ_AHEAD
        for row in rows:
            self._take(row)
        return True

    def _take(self, row: JournalRow) -> None:
        if row.kind != Trickle.kind():
            self._end_trickle()
            self._units.append(Unit([row]))
            return
        if (sender := sender_of(row.payload)) != self._trickle_sender:
            self._end_trickle()
            self._trickle_sender = sender
        self._trickle.append(row)
        self._trickle_bytes += len(row.payload)
        rows = row.stored - self._trickle[0].stored + self._trickle[0].rows
        if rows >= ENTRY_ROWS / 2 or self._trickle_bytes >= ENTRY_BYTES:
            self._end_trickle()

    def _end_trickle(self) -> None:
        if self._trickle:
            self._units.append(Unit(self._trickle))
            self._trickle, self._trickle_bytes = [], 0
