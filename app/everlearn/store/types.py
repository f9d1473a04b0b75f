"""What goes into the store and comes out. Workers import this, so it must not need SQLAlchemy."""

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
    """Everything except the large arrays, which are in `parts`."""
    first_part: int = 1
    last_part: int = 0
    """The range of parts that, applied in order, give the large arrays."""
    parts: Sequence[bytes] = ()
    """The whole range when loading. When saving, only the parts at its end that are new."""


class Checkpoint(NamedTuple):
    entry: int
    schema: str
    saved: Saved
    summary: str
    settled: bool
    changed: Sequence[ExemplarRow]
    vacated: Sequence[int] | None
    """Slots emptied since the last checkpoint; None if `changed` is the whole memory."""
