"""Reading a model's journal in the units that the trainer applies."""

from collections import deque
from typing import cast

from everlearn.service.live import LiveModel
from everlearn.service.model.entries import (
    ENTRY_BYTES,
    ENTRY_ROWS,
    Entry,
    Teach,
    Trickle,
    read_entry,
)
from everlearn.store import journal
from everlearn.store.journal import JournalRow
from everlearn.store.models import NotOwner

READ_AHEAD, TRICKLES_READ_AHEAD = 8, 64  # entries


class Unit:
    """One entry, or a run of trickles. Where a run ends depends on the journal alone."""

    def __init__(self, parts: list[JournalRow]) -> None:
        self._parts = parts
        self.kind, self.created_at = parts[0].kind, parts[0].created_at
        self.entry, self.stored = parts[-1].entry, parts[-1].stored
        self.schema = next((part.schema for part in reversed(parts) if part.schema), None)
        self.rows = sum(part.rows for part in parts)
        self.bytes = sum(len(part.payload) for part in parts)

    def read(self) -> Entry:
        entries = [read_entry(part.payload) for part in self._parts]
        return Teach.joined(cast(list[Teach], entries)) if entries[1:] else entries[0]


class JournalReader:
    def __init__(self, model: LiveModel, after: int) -> None:
        self._model, self._last_read = model, after
        self._queue: deque[JournalRow] = deque()

    @property
    def is_mid_trickle(self) -> bool:
        """After `next` has given None: whether a run has begun and not ended."""
        return bool(self._queue)

    def next(self) -> Unit | None:
        while not (length := self._unit_length()):
            if not self._read_more():
                return None
        return Unit([self._queue.popleft() for _ in range(length)])

    def _unit_length(self) -> int:
        length = rows = size = 0
        for part in self._queue:
            if part.kind != Trickle.kind():
                return max(length, 1)
            length, rows, size = length + 1, rows + part.rows, size + len(part.payload)
            if rows >= ENTRY_ROWS / 2 or size >= ENTRY_BYTES:
                return length
        return 0

    def _read_more(self) -> bool:
        model, limit = self._model, TRICKLES_READ_AHEAD if self._queue else READ_AHEAD
        if self._last_read >= model.entries:
            return False
        parts = model.database.read(journal.after, model.id, self._last_read, limit)
        if parts and parts[0].entry != self._last_read + 1:
            raise NotOwner  # only another replica's checkpoint leaves a gap
        self._queue.extend(parts)
        self._last_read += len(parts)
        return bool(parts)
