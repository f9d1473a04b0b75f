"""Plain records that go into the store or come out of it. Worker processes share them."""

from collections.abc import Sequence
from typing import NamedTuple


class Draft(NamedTuple):
    """A journal entry that has no number yet."""

    kind: str
    payload: bytes
    rows: int = 0


class JournalRow(NamedTuple):
    entry: int
    kind: str
    rows: int
    stored: int
    created_at: float
    schema: str | None
    payload: bytes


class ExemplarRow(NamedTuple):
    slot: int
    position: int
    id: str | None
    marks: bytes
    y: bytes
    x: bytes


class Saved(NamedTuple):
    """A model's state without its memory, as a checkpoint or a snapshot has it."""

    state: bytes
    """All but the large arrays."""
    first_part: int = 1
    last_part: int = 0
    """The parts that, applied in order, give the large arrays."""
    parts: Sequence[bytes] = ()
    """When read, all of those. When written, only the last ones, which are new."""


class Checkpoint(NamedTuple):
    entry: int
    schema: str
    saved: Saved
    summary: str
    settled: bool
    changed: Sequence[ExemplarRow]
    vacated: Sequence[int] | None
    """Slots emptied since the last checkpoint; None if `changed` is the whole memory."""
