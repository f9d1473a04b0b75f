"""What the server and its workers say to each other."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.service.model.entries import Address, Entry, Teach, read_entry
from everlearn.service.model.patches import Patch, Patcher, patched
from everlearn.service.model.view import View
from everlearn.store.types import ExemplarRow, JournalRow, Saved

REQUESTED, AUTOMATIC = "requested", "automatic"
BEFORE_RESTORE, BEFORE_UNDO = "before-restore", "before-undo"
PATCHED_BYTES = limits.MIB  # a smaller array is quicker to send whole than to compare


class Call(NamedTuple):
    """Run `function(copy, *arguments)`. If that is a generator, advance it for one turn."""

    copy: int
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Resume(NamedTuple):
    copy: int


class Drop(NamedTuple):
    copy: int


class Paused:
    """The answer when a turn ends before the work does. `Resume` goes on with it."""


class EntryFailed(Exception):
    """Its arguments are the entry and the cause. The copy may be half changed."""


class Unit:
    """What a worker applies as one: an entry, or a run of trickles. They are still packed."""

    def __init__(self, rows: list[JournalRow]) -> None:
        self._payloads = [row.payload for row in rows]
        self.kind, self.created_at = rows[0].kind, rows[0].created_at
        self.entry, self.stored = rows[-1].entry, rows[-1].stored
        self.schema = next((row.schema for row in reversed(rows) if row.schema), None)
        self.rows = sum(row.rows for row in rows)
        self.bytes = sum(map(len, self._payloads))

    def read(self) -> Entry:
        entries = list(map(read_entry, self._payloads))
        return Teach.joined(cast(list[Teach], entries)) if entries[1:] else entries[0]


class Whole(NamedTuple):
    """A checkpoint or a snapshot with its memory, in packed batches to save room."""

    saved: Saved
    memory: list[bytes]
    predates_erasure: bool = False
    left_out: int = 0
    """Rows of a snapshot that are damaged or lost."""

    def rows(self) -> Iterator[ExemplarRow]:
        for batch in self.memory:
            yield from read_rows(batch)


read_rows = msgspec.msgpack.Decoder(list[ExemplarRow]).decode


class Publication(NamedTuple):
    """A view, with its large arrays as patches on those of the one before."""

    pickled: bytes
    large: int
    patches: list[Patch]

    @classmethod
    def of(cls, view: View, patcher: Patcher) -> "Publication":
        large: dict[str, Array] = {}

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < PATCHED_BYTES):
                large[str(len(large))] = np.asarray(buffer)
            return small

        pickled = pickle.dumps(view, 5, buffer_callback=is_small)
        return cls(pickled, len(large), patcher.patches(large))

    def opened(self, before: Sequence[Array]) -> tuple[View, list[Array]]:
        """The view and its large arrays."""
        arrays = patched({str(number): array for number, array in enumerate(before)}, self.patches)
        large = [arrays[str(number)] for number in range(self.large)]
        return pickle.loads(self.pickled, buffers=large), large


class NewSnapshot(NamedTuple):
    kind: str
    note: str = ""


@dataclass
class Extras:
    """What must be written in the same transaction as a checkpoint."""

    whole_memory: bool = False
    whole_weights: bool = False
    """Whether nothing of the earlier weights may be left."""
    snapshot: NewSnapshot | None = None
    erasures: dict[int, dict[Address, bool]] = field(default_factory=dict)
    """By entry: its addresses, and whether the memory held each."""
    set_aside: list[dict[str, Any]] | None = None
    outcome: dict[str, Any] | None = None


class Report(NamedTuple):
    """How far through the journal a worker's copy of a model has got."""

    entry: int
    learned: int
    settled: bool
    is_blank: bool
    """Whether it only stands in for a damaged model until its restore, and must not be saved."""
    seconds: float = 0
    """The time worked since the last report."""
    extras: Extras | None = None
    """If there are any, the copy must be checkpointed with them before it does more."""
    publication: Publication | None = None
