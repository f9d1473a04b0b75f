"""A worker's copy of a model: the checkpoint, with the journal applied entry by entry."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from everlearn import limits
from everlearn.learning.steps import Steps
from everlearn.service.allocator import release_free_memory
from everlearn.service.errors import Damaged
from everlearn.service.migrations import format_1
from everlearn.service.model import parts
from everlearn.service.model.entries import (
    RESTORES,
    Command,
    CorrectRows,
    EndTrickle,
    Erase,
    Merge,
    Rebuild,
    Rehearse,
    Retire,
    TakeSnapshot,
    Teach,
    Undo,
)
from everlearn.service.model.exemplars import described
from everlearn.service.model.patches import Patcher
from everlearn.service.model.spec import Spec
from everlearn.service.model.state import Progress, State, Stored
from everlearn.service.model.view import Failure
from everlearn.service.worker import applying, pinning, watching
from everlearn.service.worker.messages import (
    REQUESTED,
    EntryFailed,
    Extras,
    NewSnapshot,
    Publication,
    Report,
    Unit,
    Whole,
    read_rows,
)
from everlearn.store.types import Checkpoint, Saved

T = TypeVar("T")

TURN_SECONDS = 0.05
SLACK, SNAPSHOT_SLACK = 1.0, 0.25  # see `Run.extend`; a snapshot keeps its run for days
CANNOT_BE_SKIPPED = {Merge.kind(), Retire.kind(), *RESTORES}
"""These are never set aside, because later entries number their classes by their result."""


class WorkingCopy:
    state: State
    _run: parts.Run

    def __init__(self) -> None:
        self._published, self._is_blank = Patcher(), False

    def load(self, whole: Whole) -> Steps[Report]:
        stored = parts.joined(whole.saved)
        self._run = parts.Run(whole.saved, stored)
        self.state = yield from _loaded(stored, whole.memory)
        return self._report()

    def start_blank(self, spec: Spec, progress: Progress, last_part: int) -> Report:
        """Stand in for a model too damaged to load, so that a queued restore can be applied."""
        self.state, self._run = State.blank(spec), parts.Run(Saved(b"", last_part + 1, last_part))
        self.state.progress, self._is_blank = progress, True
        return self._report()

    def apply(
        self, units: list[Unit], failures: Mapping[int, str], snapshot: Whole | None, publish: bool
    ) -> Steps[Report]:
        """Apply as many units as can be begun in one turn. Those that have `failures` are set
        aside, and a restore or a pin comes with its `snapshot`."""
        started, extras = time.monotonic(), None
        for unit in units:
            earlier: Extras | None = extras
            if unit.entry in failures:
                extras = self._set_aside(unit, failures[unit.entry])
            else:
                extras = yield from self._try(unit, snapshot)
            if earlier and extras:  # a run of erasures shares one checkpoint
                extras.erasures |= earlier.erasures
            self.state.progress.entry, self.state.progress.learned = unit.entry, unit.stored
            at_once = bool(unit.schema or extras) or (
                not unit.rows and unit.kind != EndTrickle.kind()
            )
            watching.review(self.state, unit.created_at, at_once=at_once)
            if (extras and not extras.erasures) or time.monotonic() - started >= TURN_SECONDS:
                break
        report = self._report()._replace(seconds=time.monotonic() - started, extras=extras)
        return report._replace(publication=self.publish()) if publish and not extras else report

    def publish(self) -> Publication:
        return Publication.of(self.state.view(), self._published)

    def checkpoint(self, extras: Extras) -> tuple[Checkpoint, bytes | None]:
        """The checkpoint, and the packed state for a snapshot if `extras` asks for one."""
        release_free_memory()
        slack = 0 if extras.whole_weights else SNAPSHOT_SLACK if extras.snapshot else SLACK
        saved = self._run.extend(self.state.stored(), slack)
        snapshot = extras.snapshot and parts.remainder(self.state.stored(for_snapshot=True))
        return self.state.checkpoint(saved, extras.whole_memory), snapshot

    def look(self, look: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        return look(self.state, *arguments)

    def _report(self) -> Report:
        progress = self.state.progress
        return Report(progress.entry, progress.learned, self.state.is_settled, self._is_blank)

    def _try(self, unit: Unit, snapshot: Whole | None) -> Steps[Extras | None]:
        try:
            entry = unit.read()
            if snapshot and unit.kind in RESTORES:
                return (yield from self._restore(unit, snapshot))
            self.state.use(unit.schema)
            if snapshot:
                pinning.pin(self.state, (yield from _opened(snapshot)))
            if isinstance(entry, Erase):
                return Extras(erasures={unit.entry: applying.erase(self.state, entry)})
            if isinstance(entry, Command):
                return (yield from self._mend(entry))
            if isinstance(entry, Teach):
                yield from applying.teach(self.state, entry, unit.created_at)
            elif isinstance(entry, CorrectRows):
                yield from applying.correct(self.state, entry, unit.created_at)
            elif isinstance(entry, Rehearse):
                yield from applying.rehearse(self.state)
            return None
        except Exception as error:
            if unit.kind in CANNOT_BE_SKIPPED or isinstance(error, MemoryError):
                raise
            raise EntryFailed(unit.entry, repr(error)) from error

    def _mend(self, command: Command) -> Steps[Extras]:
        extras = Extras(outcome=(yield from applying.mend(self.state, command)))
        extras.whole_weights = isinstance(command, Rebuild | Undo)
        extras.whole_memory = isinstance(command, Undo) and not self.state.learner.size
        if isinstance(command, TakeSnapshot):
            extras.snapshot = NewSnapshot(REQUESTED, command.note)
        return extras

    def _restore(self, unit: Unit, snapshot: Whole) -> Steps[Extras]:
        then = yield from _opened(snapshot)
        then.use(unit.schema)
        outcome = applying.restore(self.state, then, unit.stored)
        outcome["undo"] = None if self._is_blank else self.state.progress.entry
        outcome["left_out"] = snapshot.left_out
        self.state, self._is_blank = then, False
        return Extras(whole_memory=True, whole_weights=True, outcome=outcome)

    def _set_aside(self, unit: Unit, cause: str) -> Extras:
        state, first = self.state, unit.stored - unit.rows + 1
        state.use(unit.schema)
        kept = [each for each in state.progress.set_aside if each.first <= each.last]
        room = limits.SET_ASIDE_ENTRIES - bool(unit.rows)  # only exemplars push out exemplars
        state.progress.set_aside = [*kept[-room:], Failure(unit.entry, first, unit.stored, cause)]
        state.progress.rehearsal_failed |= unit.kind == Rehearse.kind()
        state.watch.set_aside_at, extras = unit.created_at, Extras()
        with suppress(Damaged):
            if isinstance(entry := unit.read(), Teach):
                positions = range(first, unit.stored + 1)
                extras.set_aside = described(
                    state.schema, entry.inputs(), entry.targets, entry.ids, positions
                )
        return extras


def _opened(snapshot: Whole) -> Steps[State]:
    stored = format_1.upgraded(parts.joined(snapshot.saved), snapshot.rows())
    state = yield from _loaded(stored, snapshot.memory)
    state.progress.erased_since_rebuild = snapshot.predates_erasure
    return state


def _loaded(stored: Stored, memory: list[bytes]) -> Steps[State]:
    """It empties `memory`, from the highest slots down, so that the table is sized only once."""
    state = State.load(stored)
    while memory:
        state.reload(read_rows(memory.pop()))
        yield
    return state
