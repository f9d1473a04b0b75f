"""One model's learning, as the service sees it: arrays in, arrays out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Batch, Forecast, Held
from everlearn.learning.course import Course
from everlearn.learning.heads import Classes
from everlearn.learning.loading import SPARSE, load_course
from everlearn.learning.memory import Memory
from everlearn.learning.predictor import Predictor
from everlearn.learning.rows import NO_SLOTS, Rows
from everlearn.learning.saved import State, flatten, generator, require
from everlearn.learning.settings import Settings
from everlearn.learning.student import Student


class Learner:
    """The same calls in the same order give the same weights, bit for bit."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._course: Course | None = None  # sized by the first batch

    @property
    def course(self) -> Course:
        assert self._course is not None, "nothing has been learned"
        return self._course

    @property
    def student(self) -> Student:
        return self.course.student

    @property
    def memory(self) -> Memory:
        if self._course is None:
            return Memory(self.settings, np.zeros(0, np.int32), generator(0))
        return self._course.memory

    @property
    def _table(self) -> Rows:
        return self.memory.rows

    @property
    def _classes(self) -> int:
        counted = self._course and self.settings.task == "classification"
        return self.student.outputs if counted else 0

    @property
    def size(self) -> int:
        return len(self._table)

    @property
    def discarded_steps(self) -> int:
        return self._course.tutor.discarded if self._course else 0

    @property
    def retired(self) -> int:
        return int(self._course.retirement.retired.sum()) if self._course else 0

    @property
    def owed(self) -> int:
        """Slices of quiet-time rehearsal still due."""
        if not self.settings.idle or not self.size:
            return 0
        return self.course.tutor.owed(self.student)

    def learn(self, batch: Batch) -> Forecast | None:
        """Learn one journal entry. Returns what was served for its rows before they were.

        A model's very first rows had no answer, so the forecast may cover only the last ones.
        """
        targets = batch.targets
        outputs = int(targets.max()) + 1 if targets.ndim == 1 else targets.shape[1]
        if self._course is None:
            rng = generator(self.settings.seed)
            student = Student.sized_for(self.settings, batch.features, outputs, rng)
            self._course = Course(self.settings, student)
        self._course.make_room(batch.features, outputs)
        said = self._course.learn(batch)
        if not said:
            return None
        margins = [part.margins for part in said if part.margins is not None]
        values = np.concatenate([part.values for part in said])
        return Forecast(values, np.concatenate(margins) if margins else None)

    def rehearse(self) -> None:
        """One slice of quiet-time rehearsal."""
        if self._course:
            self._course.rehearse()

    def predictor(self) -> Predictor | None:
        return self.student.predictor() if self._course and self.student.knows_something else None

    def audit(self) -> tuple[Array, Array]:
        """How many of each class's held-out rows are answered rightly, and how many there are."""
        table, classes = self._table, self._classes
        labels = right = table.labels[table.held_out]
        if len(labels):
            said = self.student.predictor(frozen=False).predict(table.features(table.held_out))
            right = labels[said.values.argmax(axis=1) == labels]
        return np.bincount(right, minlength=classes), np.bincount(labels, minlength=classes)

    def report(self) -> dict[str, Any]:
        table, classes, slots = self._table, self._classes, self._table.slots()
        held, retired, units = np.bincount(table.labels[slots], minlength=classes), NO_SLOTS, []
        if self._course:
            retired = self._course.retirement.retired
            sample = table.features(slots[:: len(slots) // 512 + 1])
            layers = self.student.predictor(frozen=False).forward(sample)[0][1:]
            units = [self.student.health.report(i, part[:, 1:]) for i, part in enumerate(layers)]
        return {
            "classes": {"held": held[:classes].tolist(), "retired": retired[:classes].tolist()},
            "dormant": int(table.marks["dormant"].sum()),
            "held_out": len(table.held_out),
            "units": units,
        }

    def take_changes(self) -> tuple[Held | None, Array]:
        """Rows changed, and slots emptied, since the last call."""
        return self._table.take_changes()

    def held(self, slots: Array | None = None) -> Held | None:
        table = self._table
        return table.held(table.slots() if slots is None else np.asarray(slots, np.int64))

    def find(self, *, id: str | None = None, position: int | None = None) -> int | None:
        return self._table.locate(id, position)

    def correct(self, slot: int, target: Array) -> None:
        course, table, head = self.course, self._table, self.student.head
        targets = np.asarray(target, table.targets.dtype).reshape(1, *table.targets.shape[1:])
        if isinstance(head, Classes):
            course.make_room(table.features(NO_SLOTS), int(targets[0]) + 1)
            head.usual[targets[0]] += 1
        withdrawn = table.labels[[slot]]
        slots = course.memory.relabel(np.array([slot]), targets)
        with table.changing(slots):
            table.marks["dormant"][slots] = table.marks["held_out"][slots] = False
        course.take_back(withdrawn)
        course.replay.note(slots)
        course.tutor.stress(slots)

    def erase(self, slot: int) -> None:
        self._table.remove(np.array([slot]))

    def merge(self, source: int, into: int) -> None:
        if source < self._classes and isinstance(head := self.student.head, Classes):
            self.course.make_room(self._table.features(NO_SLOTS), into + 1)
            slots = self._members(source)
            self.memory.relabel(slots, np.full(len(slots), into, np.int32))
            head.merge(source, into)
            self.retire(source)
            self.course.tutor.earn(self.student, len(slots))

    def retire(self, number: int) -> None:
        if number < self._classes and isinstance(head := self.student.head, Classes):
            self._table.remove(self._members(number))
            head.forget(number)
            self.course.retirement.suspicion[number] = 0
            for layer in self.student.last_layers:
                layer[:, number] = 0

    def _members(self, number: int) -> Array:
        return np.flatnonzero(self._table.live & (self._table.labels == number))

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        self.memory.resize(settings)

    def rebuild(self) -> Iterator[None]:
        """Train fresh weights and scales from the memory alone. The old ones serve meanwhile."""
        if self._course:
            yield from self._course.rebuild()

    def state(self) -> dict[str, Array]:
        """Everything but the memory's rows. The arrays are live, so save them at once."""
        if self._course is None:
            return {}
        sparse = {} if self.student.sparse is None else self.student.sparse.state()
        return dict(flatten(self._course)) | {SPARSE + key: sparse[key] for key in sparse}

    @classmethod
    def load(cls, settings: Settings, state: State, held: Held | None) -> "Learner":
        """Continue exactly where `state` and `held` were taken. ValueError if they are damaged."""
        require(state or held is None, "there are rows but no weights")
        learner = cls(settings)
        if state:
            learner._course = load_course(settings, state, held)
        return learner
