"""Everything that a checkpoint holds, and how it turns into stored bytes and back.

Field names are spelled out because checkpoints and archives keep them. Never edit one.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import Struct, field

from everlearn.learning.evidence.quality import RECENT_ROWS, UPLOADED, Quality
from everlearn.learning.heads import Classification
from everlearn.learning.learner import Learner
from everlearn.service.errors import Damaged
from everlearn.service.model.exemplars import held_from, in_batches, rows_from
from everlearn.service.model.packing import decoder_for, pack, unpack
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.serving import PREFIX, Serving
from everlearn.service.model.spec import Spec, read_spec
from everlearn.service.model.tally import Runs, Tally
from everlearn.service.model.view import Failure, Summary, View
from everlearn.service.model.watch import Watch
from everlearn.store.types import Checkpoint, ExemplarRow, Saved

FORMAT = 2
YOUNG_ROWS = 4 * RECENT_ROWS  # before this, a model changes too fast to judge by past answers


class Progress(Struct):
    """How far through its journal a model is."""

    entry: int = field(name="entry", default=0)
    learned: int = field(name="learned", default=0)
    undone: Runs = field(name="undone", default_factory=list)
    """The positions whose learning a restore has undone."""
    erased_since_rebuild: bool = field(name="erased_since_rebuild", default=False)
    set_aside: list[Failure] = field(name="set_aside", default_factory=list)
    rehearsal_failed: bool = field(name="rehearsal_failed", default=False)
    """Stops rehearsal until new rows come, or it would fail in the same way for ever."""
    audited: int = field(name="audited", default=0)
    """The position at which the held-out rows were last tested."""
    last_labelled: int = field(name="last_labelled", default=0)
    """The number of the newest pending row to have been labelled."""
    disordered_until: int = field(name="disordered_until", default=0)
    """The position up to which late labels are taken to come out of order."""
    served_since: int = field(name="served_since", default=0)
    """The position at which a pin, unpin or undo last changed which weights are served."""
    tallies: dict[str, Tally] = field(name="tallies", default_factory=dict)
    """A count of each kind of command that a restore reverses; see `entries.TALLIED`."""

    @property
    def rows(self) -> Tally:
        return Tally(self.learned, self.undone)

    def count(self, name: str, events: int = 1) -> None:
        self.tallies = self.tallies | {name: self.tallies.get(name, Tally()).plus(events)}


class Header(Struct):
    format: int = field(name="format")
    spec: str = field(name="spec")
    schema: str = field(name="schema")
    progress: Progress = field(name="progress")
    watch: Watch = field(name="watch", default_factory=Watch)


class Stored(Struct):
    header: Header = field(name="header")
    learner: dict[str, np.ndarray] = field(name="learner")
    quality: dict[str, np.ndarray] = field(name="quality")
    in_parts: list[str] = field(name="in_parts", default_factory=list)
    """The keys of the learner's large arrays, which are stored apart; see `parts.py`."""
    corrected: list[int] = field(name="corrected", default_factory=list)
    """The slots of the corrections, which are the only rows that a view needs."""


_DECODER = decoder_for(Stored)


def read_stored(packed: bytes) -> Stored:
    return unpack(packed, _DECODER)


@dataclass
class State:
    spec: Spec
    schema: Schema
    progress: Progress
    learner: Learner
    quality: Quality
    serving: Serving
    watch: Watch

    @classmethod
    def blank(cls, spec: Spec) -> "State":
        learner, quality = Learner(spec.settings()), Quality(None, 0, spec.task == "multilabel")
        return cls(spec, Schema(), Progress(), learner, quality, Serving(), Watch())

    @classmethod
    def load(cls, stored: Stored, memory: Iterable[ExemplarRow] = ()) -> "State":
        if stored.header.format != FORMAT:
            raise Damaged(f"it could not be converted from format {stored.header.format}")
        with _as_damage():
            spec, schema = read_spec(stored.header.spec), read_schema(stored.header.schema)
            own = {k: array for k, array in stored.learner.items() if not k.startswith(PREFIX)}
            learner = Learner.load(spec.settings(), own)
            serving = Serving.load(spec.settings(), stored.learner)
            has_sets = spec.task == "multilabel"
            quality = Quality.load(schema.outputs, len(schema.labels), stored.quality, has_sets)
        state = cls(
            spec, schema, stored.header.progress, learner, quality, serving, stored.header.watch
        )
        for rows in in_batches(memory):
            state.reload(rows)
        return state

    def reload(self, rows: Sequence[ExemplarRow]) -> None:
        with _as_damage():
            self.learner.reload(held_from(rows, self.schema))

    @property
    def is_settled(self) -> bool:
        return not self.learner.owes_rehearsal or self.progress.rehearsal_failed

    def use(self, new_schema: str | None) -> None:
        """Take up the schema that came with a journal entry, if one did."""
        if new_schema is not None:
            self.schema = read_schema(new_schema)
            if self.schema.outputs != self.quality.outputs:
                self.quality = Quality(self.schema.outputs)

    def stored(self, *, for_snapshot: bool = False) -> Stored:
        """Snapshots outlive erasures, so only their memory rows may hold an exemplar's values."""
        spec = self.spec.model_dump_json()
        header = Header(FORMAT, spec, self.schema.text, self.progress, self.watch)
        quality = self.quality.without_amounts() if for_snapshot else self.quality
        arrays = self.learner.state(newest=not for_snapshot) | self.serving.state()
        return Stored(header, arrays, quality.state(), [], self.learner.table.corrected.tolist())

    def checkpoint(self, saved: Saved | None = None, whole_memory: bool = True) -> Checkpoint:
        """By default a complete one. Otherwise it holds only what changed since the last."""
        table = self.learner.table
        changed, vacated = table.take_changes()
        return Checkpoint(
            entry=self.progress.entry,
            schema=self.schema.text,
            saved=saved or Saved(pack(self.stored())),
            summary=msgspec.json.encode(self.summary()).decode(),
            settled=self.is_settled,
            changed=rows_from(table.held(table.slots()) if whole_memory else changed),
            vacated=None if whole_memory else vacated.tolist(),
        )

    def summary(self) -> Summary:
        return Summary(
            learned=self.progress.learned,
            size=self.learner.size,
            retired=self.learner.retired,
            discarded_steps=self.learner.discarded_steps,
            erased_since_rebuild=self.progress.erased_since_rebuild,
            set_aside=self.progress.set_aside,
            quality=self.quality.headline(self.progress.learned),
            undone=self.progress.undone,
            tallies=self.progress.tallies,
            pinned_at=None if self.serving.pinned is None else self.serving.pinned.position,
            alerts=self.watch.alerts,
            classes=len(self.schema.numbers),
        )

    def view(self) -> View:
        """It shares the learner's arrays, and is good until they change."""
        entry, predictor = self.progress.entry, self.learner.predictor()
        pinned = self.serving.pinned
        weights, arrivals = None if pinned is None else pinned.weights, None
        if self.spec.task == "classification" and not self.trusts_held_out(recent=True):
            arrivals = self.quality.confidences(self.progress.served_since)
        summary, profile = self.summary(), self.watch.profile
        return View(
            entry, self.is_settled, self.schema, predictor, summary, weights, arrivals, profile
        )

    def trusts_held_out(self, *, recent: bool) -> bool:
        """Whether held-out rows tell the model's precision better than newly arrived rows do.

        They test the very weights being served, but only new rows show a live stream's drift.
        """
        keys = self.quality.keys[self.quality.recent_since(self.progress.served_since)]
        head = (self.serving.pinned or self.learner).ensemble.head
        is_enough = isinstance(head, Classification) and head.precision.rows > len(keys) / 2
        is_live = np.count_nonzero(keys != UPLOADED) > RECENT_ROWS / 2
        return is_enough and not (recent and is_live and self.progress.learned >= YOUNG_ROWS)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise Damaged(str(error)) from error


def read_summary(text: str) -> Summary:
    return msgspec.json.decode(text, type=Summary)
