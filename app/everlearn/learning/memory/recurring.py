"""Notices that an input which keeps coming back, much the same each time, has a new answer.

Retirement needs dozens of mistakes about a class, which a daily report would take months to give.
Here each mistake opens a dispute about that one input. Any look-alike that keeps the old answer
closes it, and a run of those that have the new one has the old look-alikes examined.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, require, shape_of
from everlearn.learning.memory.distances import squared_distances
from everlearn.learning.memory.table import NO_SLOTS, Table

MOST_DISPUTES = 64
ALIKE = 0.2  # a squared distance, as a share of the usual one between two rows
RUNS = 5, 7, 10  # the lengths at which a run is examined
CHANCE = 1e-3  # a run counts if the input's past makes it less likely than this
LONG_PAST = 256  # an input with more past rows than this needs the longest run
SLACK = 1.5  # old rows may be this much further off than the run's own rows are
# An examination takes a pass over the memory, so they are rationed by a token bucket.
ROWS_AN_EXAMINATION, MOST_SAVED = 512, 6

Describe = Callable[[Array], tuple[Array, Array]]
"""Gives the points of some slots, and their targets in the form of the networks' answers."""


class Recurring(Part):
    STORED: ClassVar = {
        "points": "points",
        "answers": "answers",
        "onsets": "onsets",
        "runs": "runs",
        "spreads": "spreads",
        "spent": "spent",
    }

    points: Array
    answers: Array
    onsets: Array
    runs: Array
    spreads: Array

    def __init__(self) -> None:
        self.spent = 0  # rows that must come before every examination is paid for
        self._resize(0, 0, 0)

    def clear(self) -> None:
        self._resize(0, 0, 0)

    def observe(
        self,
        points: Array,
        targets: Array,
        said: Array,
        wrong: Array,
        positions: Array,
        unit: float,
    ) -> list[int]:
        """Take in new rows, with `unit` the usual squared distance. Returns disputes to examine."""
        self.spent = max(self.spent - len(points), 0)
        if (points.shape[1], targets.shape[1]) != (self.points.shape[1], self.answers.shape[2]):
            self._resize(0, points.shape[1], targets.shape[1])
        self._keep(np.flatnonzero(self.runs)[-MOST_DISPUTES:])
        before, opened = np.append(self.runs, np.zeros(len(wrong), np.int64)), len(self.runs)
        self._open(points[wrong], np.stack([targets[wrong], said[wrong]], 1), positions[wrong])
        if not len(self.runs):
            return []
        squares = squared_distances(self.points, points)
        is_alike = (squares <= ALIKE * unit) & (positions > self.onsets[:, None])
        disputes, rows = np.nonzero(is_alike)
        sides = _has_new_answer(_gaps(self.answers[disputes], targets[rows]))
        np.add.at(self.runs, disputes, 1)
        np.maximum.at(self.spreads, disputes, squares[disputes, rows])
        self.runs[disputes[~sides]] = 0
        # A mistake that carries an older run on needs no dispute of its own.
        self.runs[opened:][np.isin(wrong, rows[self.runs[disputes] > 0])] = 0
        due = np.searchsorted(RUNS, self.runs, "right") > np.searchsorted(RUNS, before, "right")
        return np.flatnonzero(due).tolist()

    def examine(
        self, dispute: int, table: Table, describe: Describe, unit: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The slots whose answer the run has overturned, and then those that agree with it."""
        if self.spent >= MOST_SAVED * ROWS_AN_EXAMINATION:
            return NO_SLOTS, NO_SLOTS
        self.spent += ROWS_AN_EXAMINATION
        onset, run = self.onsets[dispute], int(self.runs[dispute])
        slots = np.setdiff1d(table.survey(onset, rng, dormant_too=True), table.corrected, True)
        found = [self._measure(dispute, some, describe) for some in np.array_split(slots, 16)]
        squares, gaps = map(np.concatenate, zip(*found, strict=True))
        # A recurring input is an isolated cluster. Leave alone a mere patch of a larger cloud.
        inside, around = (np.count_nonzero(squares <= n * ALIKE * unit) for n in (1.5, 2.5))
        near = squares <= SLACK * self.spreads[dispute] + 1e-2
        if around > 2 * inside and self.spreads[dispute] > 1:
            return NO_SLOTS, NO_SLOTS
        slots, gaps = slots[near], gaps[near]
        sides = _has_new_answer(gaps)
        counts = (1 + table.marks["repeats"][slots]) * table.active[slots]
        against, agreeing = counts[~sides].sum(), max(counts[sides].sum() - run, 0)
        past = against + agreeing
        if not against or past * ((agreeing + 1) / (past + 2)) ** run > CHANCE:
            return NO_SLOTS, NO_SLOTS
        if past > LONG_PAST and run < RUNS[-1]:
            return NO_SLOTS, NO_SLOTS
        self.runs[dispute] = 0
        is_old = gaps[:, 1] < gaps[:, 0] * 2 / 3  # spares neighbours that have a third answer
        return slots[is_old & table.active[slots]], slots[sides]

    def _measure(self, dispute: int, slots: Array, describe: Describe) -> tuple[Array, Array]:
        """Each row's squared distance from the first of a run, and its `_gaps`."""
        if not len(slots):
            return np.zeros(0), np.zeros((0, 2))
        points, targets = describe(slots)
        squares = np.square(points - self.points[dispute]).sum(axis=1)
        return squares, _gaps(self.answers[[dispute]], targets)

    def _open(self, points: Array, answers: Array, positions: Array) -> None:
        if len(points):
            self.points = np.concatenate([self.points, points])
            self.answers = np.concatenate([self.answers, np.nan_to_num(answers)], dtype=np.float32)
            self.onsets = np.append(self.onsets, positions)
            self.runs = np.append(self.runs, np.ones(len(points), np.int64))
            self.spreads = np.append(self.spreads, np.zeros(len(points), np.float32))

    def _keep(self, disputes: Array) -> None:
        if len(disputes) < len(self.runs):
            for name in "points", "answers", "onsets", "runs", "spreads":
                setattr(self, name, getattr(self, name)[disputes])

    def _resize(self, disputes: int, width: int, outputs: int) -> None:
        self.points = np.zeros((disputes, width), np.float32)  # of each run's first row
        self.answers = np.zeros((disputes, 2, outputs), np.float32)  # its target, and what was said
        self.onsets, self.runs = np.zeros((2, disputes), np.int64)
        self.spreads = np.zeros(disputes, np.float32)  # the furthest of the run's rows, squared

    def prepare(self, state: State) -> None:
        (disputes, width), outputs = shape_of(state, "points", 2), shape_of(state, "answers", 3)[2]
        require(state["answers"].shape[0] == disputes, "the disputes are misshapen")
        self._resize(disputes, width, outputs)


def _gaps(answers: Array, targets: Array) -> Array:
    """Each target's squared distances from a dispute's new answer and from its old one."""
    return np.nansum(np.square(answers - targets[:, None]), axis=2)


def _has_new_answer(gaps: Array) -> Array:
    return gaps[:, 0] < gaps[:, 1] / 4
