"""What a journal entry can say. A model is its last checkpoint plus these, in order.

Tags and field names are spelled out because journals keep them. Never edit one.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec import Struct, field

from everlearn import limits
from everlearn.service.errors import Damaged
from everlearn.service.model.packing import decoder_for, pack, unpack
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.tally import Tally
from everlearn.store.types import Draft

ENTRY_ROWS = 2048
ENTRY_BYTES = 4 * limits.MIB

Address = str | int
"""An exemplar's id, or the position of one that has none."""


class Entry(Struct, tag_field="type", tag=lambda _: "", omit_defaults=True):
    @classmethod
    def kind(cls) -> str:
        """Its tag, which is also stored in a column of the journal. Base classes have none."""
        return str(cls.__struct_config__.tag)

    def draft(self) -> Draft:
        rows = len(self.targets) if isinstance(self, Teach | CorrectRows) else 0
        return Draft(self.kind(), pack(self), rows)


class Scores(Struct):
    """Answers that were served, scored against late labels; see `evidence.scores`."""

    scored: np.ndarray = field(name="scored")
    keys: np.ndarray = field(name="keys")
    chances: np.ndarray | None = field(name="chances", default=None)
    """Each class's probability, if there are few enough to rank by."""
    weights: np.ndarray | None = field(name="weights", default=None)
    """For withdrawn scores: the weights that they were counted with."""

    def part(self, rows: slice) -> "Scores":
        chances = None if self.chances is None else self.chances[rows]
        return Scores(self.scored[rows], self.keys[rows], chances)


class Teach(Entry, tag="Teach"):
    """Checked `Rows`, with `y` as targets. `x` is in `vectors`, or for records, in `raw`."""

    targets: np.ndarray = field(name="targets")
    vectors: np.ndarray | None = field(name="vectors", default=None)
    raw: list[bytes] | None = field(name="raw", default=None)
    ids: list[str | None] | None = field(name="ids", default=None)
    served: Scores | None = field(name="served", default=None)
    """For late labels: what to score in place of the model's answers at the time of learning."""
    withdrawn: Scores | None = field(name="withdrawn", default=None)
    """For late labels that replace earlier ones: the scores to take back."""
    weights: np.ndarray | None = field(name="weights", default=None)
    sender: str | None = field(name="sender", default=None)
    """The name of the scoped key that sent all these rows."""

    @classmethod
    def of(cls, rows: Rows, targets: np.ndarray) -> "Teach":
        inputs, ids = rows.inputs, None if rows.ids is None else list(rows.ids)
        raw = inputs.stored() if inputs.vectors is None else None
        return cls(targets, inputs.vectors, raw, ids, weights=rows.weights, sender=rows.sender)

    def inputs(self) -> RawInputs:
        return (
            RawInputs.from_stored(self.raw, are_records=True)
            if self.raw
            else RawInputs(self.vectors)
        )

    def pieces(self) -> Iterator["Teach"]:
        """Split into entries short enough that weights are often published."""
        rows = len(self.targets)
        size = sum(map(len, self.raw or ())) if self.vectors is None else 4 * self.vectors.size
        step = max(1, min(ENTRY_ROWS, rows * ENTRY_BYTES // size))
        for start in range(0, rows, step):
            part, is_first = slice(start, start + step), start == 0
            yield type(self)(
                self.targets[part],
                None if self.vectors is None else self.vectors[part],
                self.raw and self.raw[part],
                self.ids and self.ids[part],
                self.served and self.served.part(part),
                self.withdrawn if is_first else None,
                None if self.weights is None else self.weights[part],
                self.sender,
            )

    @classmethod
    def joined(cls, parts: Sequence["Teach"]) -> "Teach":
        if len(parts) == 1 and type(parts[0]) is cls:
            return parts[0]
        whole = cls(np.concatenate([part.targets for part in parts]), sender=parts[0].sender)
        if vectors := [part.vectors for part in parts if part.vectors is not None]:
            whole.vectors = np.concatenate(vectors)
        else:
            whole.raw = list(chain.from_iterable(part.raw or () for part in parts))
        if any(part.ids for part in parts):
            whole.ids = [id for part in parts for id in part.ids or [None] * len(part.targets)]
        if any(part.weights is not None for part in parts):
            whole.weights = np.concatenate(
                [np.ones(len(p.targets)) if p.weights is None else p.weights for p in parts]
            )
        return whole


class Trickle(Teach, tag="Trickle"):
    """A few rows, sent while learning was behind. A run of these is learned as one, for speed."""


class Assumed(Teach, tag="Assumed"):
    """Late labels that nobody sent: the spec assumes them."""


class EndTrickle(Entry, tag="EndTrickle"):
    """Ends a run of trickles, when no other entry has come in time to end it."""


class Rehearse(Entry, tag="Rehearse"):
    """One slice of quiet-time rehearsal."""


class CorrectRows(Entry, tag="Corrections"):
    targets: np.ndarray = field(name="targets")
    inputs: list[bytes | None] = field(name="inputs")
    """As `RawInputs.stored` gives them. With None, the `x` of the exemplar with the row's id."""
    ids: list[str | None] = field(name="ids")
    sender: str | None = field(name="sender", default=None)


class Command(Entry):
    """A change that is applied and checkpointed before its request is answered."""


class Correct(Command, tag="Correct"):
    address: Address = field(name="address")
    target: np.ndarray = field(name="target")


class Erase(Command, tag="Erase"):
    address: Address | list[Address] = field(name="address")

    @property
    def addresses(self) -> list[Address]:
        return self.address if isinstance(self.address, list) else [self.address]


class Rename(Command, tag="Rename"):
    """It changes only the schema, which the journal stores beside the entry."""


class Merge(Command, tag="Merge"):
    source: int = field(name="source")
    into: int = field(name="into")


class Retire(Command, tag="Retire"):
    number: int = field(name="number")


class Reconfigure(Command, tag="Reconfigure"):
    spec: str = field(name="spec")


class PinSnapshot(Reconfigure, tag="PinSnapshot"):
    snapshot: int = field(name="snapshot")


class Undo(Command, tag="Undo"):
    first: int = field(name="first")
    last: int = field(name="last")


class Rebuild(Command, tag="Rebuild"):
    pass


class TakeSnapshot(Command, tag="TakeSnapshot"):
    note: str = field(name="note")


class Restore(Command, tag="Restore"):
    snapshot: int = field(name="snapshot")


class Recover(Restore, tag="Recover"):
    """What format 1 called the restore of a damaged model."""


RESTORES = {Restore.kind(), Recover.kind()}
NEED_A_SNAPSHOT = {*RESTORES, PinSnapshot.kind()}
TALLIED = {
    Correct.kind(): "corrections",
    Rename.kind(): "renames",
    Merge.kind(): "merges",
    Retire.kind(): "retirements",
    Rebuild.kind(): "rebuilds",
}
"""The commands that a restore reverses, each with its name in checkpoints and in answers."""


def all_tallies(rows: Tally, commands: dict[str, Tally]) -> dict[str, Tally]:
    return {"rows": rows} | {name: commands.get(name, Tally()) for name in TALLIED.values()}


_DECODER = decoder_for(
    Teach
    | Trickle
    | Assumed
    | EndTrickle
    | Rehearse
    | Correct
    | Erase
    | Rename
    | Merge
    | Retire
    | Reconfigure
    | CorrectRows
    | PinSnapshot
    | Undo
    | Rebuild
    | TakeSnapshot
    | Restore
    | Recover
)


def read_entry(payload: bytes) -> Entry:
    return unpack(payload, _DECODER)


class _SenderOnly(Struct):
    sender: str | None = field(name="sender", default=None)


_SENDER_DECODER = decoder_for(_SenderOnly)


def sender_of(payload: bytes) -> str | None:
    """Without decoding its rows. Damage is left for `read_entry` to report."""
    try:
        return unpack(payload, _SENDER_DECODER).sender
    except Damaged:
        return None
