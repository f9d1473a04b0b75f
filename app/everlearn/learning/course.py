"""What happens to new rows: they are forecast, remembered, judged and then taught."""

import math
from collections.abc import Iterator

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Forecast
from everlearn.learning.distances import distinctness, points
from everlearn.learning.heads import Classes, Numbers
from everlearn.learning.memory import Arrivals, Memory
from everlearn.learning.replay import Replay
from everlearn.learning.retirement import INTERVAL, Retirement
from everlearn.learning.rows import join, pick
from everlearn.learning.saved import Saved
from everlearn.learning.settings import Settings
from everlearn.learning.student import Student
from everlearn.learning.tutor import Tutor

CHUNK = 256  # rows that are forecast and admitted together
REFIT = 1024  # new rows between measurements of the scales


class Course(Saved):
    SAVED = ("student", "memory", "replay", "tutor", "retirement", "unfitted", "rng")

    def __init__(self, settings: Settings, student: Student) -> None:
        self.student, self.rng, outputs = student, student.rng, student.outputs
        counted = isinstance(student.head, Classes)
        target_like = np.zeros(0, np.int32) if counted else np.zeros((0, outputs))
        self.memory = Memory(settings, target_like, self.rng)
        self.table = self.memory.rows
        self.replay = Replay(self.table, outputs if counted else 1, self.rng)
        self.tutor = Tutor(self.memory, self.replay)
        self.retirement = Retirement(self.table, outputs, self.rng)
        self.unfitted = 0  # rows since the scales were last measured

    def make_room(self, features: Features, outputs: int) -> None:
        if features.dense.shape[1] > self.student.inputs.width:
            self.unfitted += REFIT
        if outputs > self.student.outputs:
            self.replay.widen(outputs)
            self.retirement.widen(outputs)
        self.student.make_room(features, outputs)
        self.table.widen(features.groups)

    def learn(self, batch: Batch) -> list[Forecast]:
        """Returns the answers served for each chunk, but for one that found nothing learned."""
        self.student.blend.note_entry(len(batch))
        if len(batch) <= CHUNK:
            return self._learn_chunk(batch)
        chunks = np.array_split(np.arange(len(batch)), math.ceil(len(batch) / CHUNK))
        return [said for rows in chunks for said in self._learn_chunk(pick(batch, rows))]

    def _learn_chunk(self, batch: Batch) -> list[Forecast]:
        student, said, guesses = self.student, [], np.zeros(len(batch), np.int16)
        if student.knows_something:
            said = [student.predictor(frozen=False).predict(batch.features)]
            guesses = said[0].values.argmax(axis=1)
        else:
            student.fit_scales(batch, 1.0)

        arrivals = self.memory.admit(batch, guesses, self._weigh, self._locate)
        rows, slots = arrivals.rows, arrivals.slots
        weights, novel = arrivals.weights, arrivals.novel
        self.replay.note(slots[novel & (slots >= 0)])
        if novel.any():
            unseen = pick(batch, rows[novel])
            if said:
                self._judge(unseen, said[0], rows[novel])
            student.take_in(unseen, weights[novel])
            self._stress(arrivals)
            if self._fit_scales(unseen):  # rows that seemed near-copies were only badly scaled
                weights[:], kept = 1, slots[slots >= 0]
                self.table.reweigh(kept, np.maximum(self.table.marks["weight"][kept], 1))
            self._review(len(unseen), quiet=False)
        self.tutor.earn(student, float(weights.sum()))

        # A repeat is news only if it shifts the balance between rival answers for its input.
        shares = np.ones(len(rows), np.float32)
        shares[slots >= 0] = self.table.shares(slots[slots >= 0])
        news = novel | (shares < 1) | (not said)
        if news.any():
            taught = pick(batch, rows[news])
            self.tutor.teach(student, taught, weights[news], shares[news], int(novel.sum()))
        return said

    def _stress(self, arrivals: Arrivals) -> None:
        table, slots = self.table, arrivals.slots[arrivals.novel & (arrivals.slots >= 0)]
        if len(arrivals.replaced) or self.replay.scarce()[table.labels[slots]].any():
            self.tutor.stress(arrivals.replaced)
            self.take_back(arrivals.withdrawn)

    def take_back(self, labels: Array) -> None:
        """Stop counting labels that were corrected, so that a mistyped one is not served."""
        if isinstance(head := self.student.head, Classes):
            left = head.usual - np.bincount(labels, minlength=len(head.usual))
            head.usual = np.maximum(left, self.table.class_sizes[: len(left)] > 0)

    def rehearse(self) -> None:
        self._review(INTERVAL, quiet=True)
        self.tutor.rehearse(self.student)

    def rebuild(self) -> Iterator[None]:
        table, old = self.table, self.student
        sample = table.batch(self.replay.lasting(512))
        student = Student.sized_for(self.memory.settings, sample.features, old.outputs, self.rng)
        student.head.inherit(old.head, table.class_sizes[: old.outputs] > 0)
        if len(sample):
            student.fit_scales(sample, 1.0)
            student.make_room(sample.features, old.outputs)
            if student.sparse is not None:
                for slots in np.array_split(table.slots(), len(table) // CHUNK + 1):
                    student.take_in_words(table.features(slots))
                    yield
            yield from self.tutor.start_over(student)
        self.student, self.tutor.debt = student, 0.0

    def _weigh(self, batch: Batch) -> Array:
        earlier = self.table.features(self.replay.latest(16))
        return distinctness(batch.features, earlier, self.student.inputs)

    def _locate(self, batch: Batch) -> Array:
        """Rows as points for thinning. In a regression, their answers count too."""
        head = self.student.head
        answers = head.scaled(batch.targets).clip(-8, 8) if isinstance(head, Numbers) else None
        return points(batch.features, self.student.inputs, answers)

    def _judge(self, new: Batch, said: Forecast, rows: Array) -> None:
        """Learn what the answers served for new rows say about the model."""
        head, values = self.student.head, said.values[rows]
        self.student.weigh(pick(new, np.arange(0, len(new), len(new) // 33 + 1)))
        if isinstance(head, Classes):
            taught, claims = np.arange(len(new)), values.argmax(axis=1)
            wrong = claims != new.targets
            head.record(new.targets, wrong)
        else:
            assert said.margins is not None
            misses = np.abs(values - new.targets)
            head.record(misses)
            taught, claims = np.nonzero(~np.isnan(misses))
            wrong = (misses > said.margins[rows])[taught, claims]
        if len(taught):
            self.retirement.observe(claims, wrong, new.positions[taught])

    def _review(self, rows: int, *, quiet: bool) -> None:
        student, head, table = self.student, self.student.head, self.table
        if (suspect := self.retirement.due(rows, quiet=quiet)) is None:
            return

        def describe(slots: Array) -> tuple[Array, Array]:
            features = table.features(slots)
            places = points(features, student.inputs)
            if isinstance(head, Classes):
                return places, table.labels[slots] == suspect
            outputs = student.predictor(frozen=False).forward(features)[1]
            return places, (head.scaled(table.targets[slots]) - outputs)[:, suspect]

        retired = self.retirement.inquire(suspect, describe)
        if retired and isinstance(head, Classes):
            left = table.class_sizes[suspect]
            head.usual[suspect] = max(1, head.usual[suspect] * left / (left + retired))

    def _fit_scales(self, new: Batch) -> bool:
        """Measure mostly the memory, which no flood can take over. True if a scale collapsed."""
        scaler = self.student.inputs.scaler
        before = scaler.scale
        self.unfitted += len(new)
        if self.unfitted >= min(REFIT, self.memory.seen // 4):
            slots = self.rng.permutation(np.unique(self.replay.lasting(256)))
            fresh = pick(new, np.arange(min(len(new), max(16, 256 - len(slots)))))
            self.student.fit_scales(join(fresh, self.table.batch(slots)), 0.0)
            self.unfitted = 0
        return scaler.scale is not before and bool((scaler.scale < before / 1000).any())
