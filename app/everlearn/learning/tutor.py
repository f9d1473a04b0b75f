"""Decides how much is replayed, which rows, and how hard they are pressed."""

import math
from collections.abc import Iterator

import numpy as np

from everlearn.learning.batch import Array, Batch
from everlearn.learning.memory import Memory
from everlearn.learning.replay import Replay
from everlearn.learning.rows import NO_SLOTS, join, labels_of, pick
from everlearn.learning.saved import Saved
from everlearn.learning.student import Student

BATCH = 128  # rows in a step
WORK = 300_000  # weights times rows that one new row may cost
MOST_REPLAY = 3  # remembered rows for each new one, if that work allows
SMALL_STEPS = 4  # a small entry is cheap, so it is gone over again with recent rows
FIRST_STEPS = 32  # for rows that are all there is; fewer as they are less of it
RATE = 0.07
PACES = 0.004, 0.12  # of the average, each step: in a still world and in a moving one
CLEAN = 0.05  # the rate of mistakes up to which no noise is added
LOST = 0.2  # the rate of mistakes beyond which a moving world is taken to be a new one

REHEARSAL_RATE = 0.055
REHEARSAL_PACE = 0.01
PASSES = 100  # rows rehearsed for each new one
SLICE_WORK = 2.4e8  # weights times rows
MOST_SLICES = 120
NOISY = 0.12  # the rate of mistakes beyond which a still world is taken to be noisy
EASING = 800  # steps at the end of a spell, over which its rate falls
SCARCE = 0.7  # the noise on a stressed row that is the only one of its class
STRESS = 200  # steps of rehearsal that follow a correction


class Tutor(Saved):
    SAVED = ("debt", "stressed", "discarded")

    def __init__(self, memory: Memory, replay: Replay) -> None:
        self.memory, self.table, self.replay = memory, memory.rows, replay
        self.debt = 0.0  # steps of rehearsal
        self.stressed = 0  # steps still owed to corrections
        self.discarded = 0

    def teach(
        self, student: Student, new: Batch, weights: Array, shares: Array, novel: int
    ) -> None:
        """Train on new rows, of which `novel` are not repeats, mixed with remembered ones."""
        count, effort, movement = len(new), self.memory.settings.replay, student.blend.movement
        affordable = min(max(WORK / student.network.size - 1, 1), MOST_REPLAY)
        if student.sparse is not None:  # words cost more than the weights do
            affordable = MOST_REPLAY
        lasting = math.ceil(count * effort * (1 + (affordable - 1) * appetite(student)))
        steps = max(math.ceil((count + lasting) / BATCH), min(SMALL_STEPS, math.ceil(count / 4)))
        if effort and len(self.table):
            steps = max(steps, FIRST_STEPS * novel // max(self.memory.seen, count))
        old = max(lasting, int(effort * min(BATCH // 2, 8 + 8 * count) * steps) - count)
        if lost := min(max(6 * (student.head.doubt() - LOST), 0), 0.8) * movement:
            lasting = int(lasting * (1 - lost))
        slots = self._draw(old, recent=(old - lasting) * novel // count)
        self._train(student, new, weights, shares, slots, steps, quiet=False)
        student.absorb(steps, PACES[0] * (PACES[1] / PACES[0]) ** movement)

    def earn(self, student: Student, rows: float) -> None:
        """New rows earn rehearsal, and more if they are much of what is known."""
        earned = rows * PASSES / BATCH + 400 * min(1, 4 * rows / max(len(self.table), 1))
        share = appetite(student)
        self.debt = min(self.debt + share * earned, share * self.longest_spell(student))

    def stress(self, slots: Array) -> None:
        """Have rehearsal dwell on these corrected rows, and on scarce classes."""
        self.replay.note_corrected(slots)
        self.stressed = STRESS

    def longest_spell(self, student: Student) -> float:
        return float(min(MOST_SLICES * slice_steps(student), 600 + 3 * len(self.table)))

    def start_over(self, student: Student) -> Iterator[None]:
        """Train a new student from the memory alone, a slice at a time."""
        passes = PASSES * min(1, NOISY / (student.head.doubt() + 1e-9)) ** 4
        self.debt = min(self.longest_spell(student), 600 + len(self.table) * passes / BATCH)
        while self.debt > 0:
            self._drill(student, slice_steps(student))
            self.debt -= slice_steps(student)
            yield

    def owed(self, student: Student) -> int:
        steps = max(min(self.debt, self.longest_spell(student)), min(self.stressed, STRESS))
        return math.ceil(steps / slice_steps(student))

    def rehearse(self, student: Student) -> None:
        debt = min(self.debt, self.longest_spell(student))
        if self.stressed and not len(self.replay.stressed()):  # the new class has grown since
            self.stressed = 0
        steps = min(slice_steps(student), math.ceil(max(debt, self.stressed)))
        self._drill(student, steps)
        self.debt = max(0.0, debt - steps)
        self.stressed = max(0, min(self.stressed, STRESS) - steps)
        if not self.stressed:
            self.replay.corrections = 0

    def _drill(self, student: Student, steps: int) -> None:
        """Train on remembered rows alone."""
        rows = steps * min(BATCH, 16 + 4 * len(self.table))
        slots = self._draw(rows, recent=int(rows * student.blend.movement / 2))
        stressed = self.replay.stressed() if self.stressed else NO_SLOTS
        stressed = self.replay.rng.permutation(stressed)
        stressed = np.resize(stressed, min(8 * len(stressed), 32) * steps)
        ones = np.ones(len(stressed), np.float32)
        self._train(student, self.table.batch(stressed), ones, ones, slots, steps, quiet=True)
        student.absorb(steps, REHEARSAL_PACE)
        student.blend.note_rehearsal(steps / max(appetite(student), 0.01))

    def _draw(self, count: int, recent: int) -> Array:
        slots = self.replay.recent(recent, self.memory.recent)
        return np.concatenate([slots, self.replay.lasting(count - len(slots))])

    def _train(
        self,
        student: Student,
        new: Batch,
        weights: Array,
        shares: Array,
        slots: Array,
        steps: int,
        quiet: bool,
    ) -> None:
        """Deal the new rows and the slots out over some steps."""
        table, head, count = self.table, student.head, len(new)
        weights = np.concatenate([weights, np.minimum(table.marks["weight"][slots], 1)])
        targets = np.concatenate([new.targets, table.targets[slots]])
        noises = np.zeros(len(weights), np.float32)
        if quiet:  # stressed rows are left out of the class rates, so that they are not discounted
            rate = REHEARSAL_RATE * min(max(self.debt / EASING, self.stressed / STRESS, 0.15), 1)
            noises[count:] = min(max(2.5 * (head.doubt() - CLEAN), 0), 0.6)
            noises[:count] = SCARCE / np.sqrt(table.class_sizes[labels_of(new.targets)])
            slope = head.slope(targets[count:], weights[count:], replayed=True)
        else:
            rate = RATE * (min(count / steps, 32) / 32) ** 0.4
            slope = head.slope(targets, weights, replayed=len(slots) > 0)
        weights *= np.concatenate([shares, table.shares(slots)])
        for step in range(min(steps, max(count, len(slots)))):
            batch = table.batch(slots[step::steps])
            order = np.arange(count + step, len(weights), steps)
            if step < count:
                rows = np.arange(step, count, steps)
                batch, order = join(pick(new, rows), batch), np.concatenate([rows, order])
            done = student.step(batch, weights[order], slope, rate, noises[order, None])
            self.discarded += not done


def appetite(student: Student) -> float:
    """From 0 to 1: how much replay is worth. Mistakes that persist in a world that stands still
    are noise, which replay would only learn by heart."""
    moving = min(max(2.5 * (student.blend.unrest - 0.4), 0), 1)
    return max(moving, (NOISY / max(student.head.doubt(), NOISY)) ** 8)


def slice_steps(student: Student) -> int:
    """The steps in a slice of rehearsal, which should take about 30 ms."""
    words = 0 if student.sparse is None else 1600 * max(100, student.sparse.length)
    work = 0.6 * student.network.size + 36_000 + words
    return math.ceil(SLICE_WORK / (BATCH * work))
