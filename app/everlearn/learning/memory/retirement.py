"""Finds remembered rows whose answers are no longer true.

The network's mistakes on new rows only raise a suspicion. Rows are retired when two things
hold: the rows around them used to give one answer and now give another; and nothing but their
age tells them from those newer rows. Noise fails the first test, and a new class that merely
resembles an old one fails the second. Retired rows wake if still newer ones agree with them.
"""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, shape_of
from everlearn.learning.memory.comparison import (
    NEIGHBOURS,
    Comparison,
    Describe,
    change,
    separability,
)
from everlearn.learning.memory.distances import squared_distances
from everlearn.learning.memory.marks import MOST_CLASSES
from everlearn.learning.memory.table import NO_SLOTS, Table

TOLERANCE = 0.15  # added to the usual rate of mistakes
INTERVAL = 256  # new rows between two searches for stale ones
REST = 2048  # new rows before a class that was found unchanged is searched again
SAMPLE = 96  # old rows and new rows of each class that are compared
FEWEST = 24  # with fewer on either side, nothing is decided
STALE = 0.6  # the change around a row that retires it, once its class is known to have changed
AGREED = 0.6  # the share of retired rows that new ones must agree with for all to wake
WORST_FITTING = 0.07  # in a split class, only rows that fit worse than this quantile are retired
SEPARABLE = 0.65  # two sets of rows that can be told apart this often are different things


class Retirement(Part):
    """Keeps a CUSUM of surplus mistakes for each class, or each output of a regression."""

    STORED: ClassVar = {
        "suspicion": "suspicion",
        "onsets": "onsets",
        "rests": "rests",
        "retired": "retired",
        "in_bad_batches": "in_bad_batches",
        "error_rate": "usual",
        "clock": "clock",
        "next_search": "next_search",
        "next_recheck": "next_recheck",
        "patience": "patience",
    }

    def __init__(self, table: Table, alarm: float, rng: np.random.Generator) -> None:
        self.table, self.alarm, self.rng = table, alarm, rng
        self.suspicion = np.zeros(0)
        self.onsets = np.zeros(0, np.int64)  # the position at which each sum left zero
        self.rests = np.zeros(0, np.int64)  # when each may be looked into again
        self.retired = np.zeros(0, np.int64)
        self.in_bad_batches = 0  # retired rows that were never really of their class
        self.usual = 0.0
        self.clock = self.next_search = self.next_recheck = 0  # in rows
        self.patience = INTERVAL  # rows between rechecks; it grows while they wake nothing

    def widen(self, outputs: int) -> None:
        if outputs > len(self.suspicion):
            arrays = self.suspicion, self.onsets, self.rests, self.retired
            self.suspicion, self.onsets, self.rests, self.retired = (
                grown(array, outputs) for array in arrays
            )

    def forget(self, output: int) -> None:
        self.suspicion[output] = self.rests[output] = self.retired[output] = 0

    def prepare(self, state: State) -> None:
        self.widen(*shape_of(state, "suspicion", 1))

    def observe(self, claims: Array, wrong: Array, positions: Array) -> None:
        """Note which class or output each answer was for, and whether it was wrong."""
        if not len(claims):
            return
        first = np.full(len(self.onsets), positions[-1])
        np.minimum.at(first, claims[wrong], positions[wrong])
        self.onsets = np.where(self.suspicion > 0, self.onsets, first)
        surplus = np.bincount(claims, wrong - min(self.usual + TOLERANCE, 0.6), len(first))
        self.suspicion = np.minimum(np.maximum(self.suspicion + surplus, 0), 16 * self.alarm)
        self.usual += (np.count_nonzero(wrong) - self.usual * len(wrong)) / (len(wrong) + 4000)

    def due(self, rows: int, *, quiet: bool) -> int | None:
        """The class or output to look into, if any, now that `rows` more have come."""
        self.clock += rows
        if self.clock < self.next_search:
            return None
        suspicion = self.suspicion * (self.rests <= self.clock)
        return (
            int(suspicion.argmax()) if suspicion.max() >= self.alarm / (3 if quiet else 1) else None
        )

    def find_stale(self, suspect: int, own: Array, describe: Describe) -> tuple[Array, int]:
        """The slots that newer rows contradict about one class or output, and the position of
        those rows. `own` says which slots concern it."""
        self.next_search = self.clock + INTERVAL
        self.suspicion[suspect] *= 0.8
        table, onset = self.table, self.onsets[suspect]
        # Rows that this same change has already retired still tell how things were.
        pool = table.survey(onset, self.rng, dormant_too=True)
        is_recent = (table.marks["decided"][pool] > onset - INTERVAL) & (
            table.positions[pool] < onset
        )
        pool = pool[table.active[pool] | is_recent]
        late, sides = table.positions[pool] >= onset, self._sides(suspect, own, pool, onset)
        old, new = (
            np.concatenate(
                [self._some(pool[side & age], 2 * SAMPLE // len(sides)) for side in sides]
            )
            for age in (~late, late)
        )
        if min(len(old), len(new)) < FEWEST:
            return NO_SLOTS, 0
        comparison = Comparison(table, old, new, describe)
        verdict = self._verdict(
            comparison.places, comparison.answers, comparison.estimates, len(old)
        )
        if verdict is False:
            self.suspicion[suspect], self.rests[suspect] = 0, self.clock + REST
        if not verdict:
            return NO_SLOTS, 0

        # If the class was split, its new rows show how well those that stayed in it still fit.
        against = new[~own[new]] if len(sides) > 1 and not own[new].all() else new
        times = table.positions[against]
        has_stayed = own[new] & (table.positions[new] > np.quantile(times, 0.25)) & (len(sides) > 1)
        has_stayed[has_stayed] = comparison.changes(new[has_stayed])[0] > -STALE
        stayed = comparison.estimates[len(old) :][has_stayed]
        ceiling = np.quantile(stayed, WORST_FITTING) if len(stayed) > NEIGHBOURS else np.inf
        accused = own & table.active & (table.positions < onset)
        accused[table.corrected] = False
        slots = np.flatnonzero(accused)
        changes, fits = comparison.changes(slots)
        slots = slots[(changes > STALE) & (fits < ceiling)]
        self.retired[suspect] += len(slots)
        self.patience = INTERVAL
        self.next_recheck = min(self.next_recheck, self.clock + INTERVAL)
        return slots, int(np.median(times))

    def due_for_recheck(self) -> int | None:
        """A random retired row that may wake, if a recheck is due."""
        table = self.table
        if self.clock < self.next_recheck or len(table) == table.class_sizes.sum():
            return None
        self.next_recheck = self.clock + self.patience
        slots = np.flatnonzero(table.marks["dormant"] & table.marks["may_wake"])
        return int(self.rng.choice(slots)) if len(slots) else None

    def recheck(self, slot: int, suspect: int, own: Array, describe: Describe) -> Array:
        """The rows retired together with `slot`, if the newest rows agree with them again."""
        table, marks, decided = self.table, self.table.marks, self.table.marks["decided"][slot]
        is_fellow = own & marks["dormant"] & marks["may_wake"]
        fellows = np.flatnonzero(is_fellow & (np.abs(marks["decided"] - decided) <= REST))
        era = table.positions[fellows].max()
        pool = table.survey(decided, self.rng, dormant_too=True)
        pool = pool[np.any(self._sides(suspect, own, pool, era + 1), axis=0)]
        pool = pool[np.argsort(table.positions[pool])]
        new = pool[table.positions[pool] > decided][-SAMPLE:]
        old = self._some(pool[table.positions[pool] <= era], len(new))
        if min(len(old), len(new)) >= FEWEST:
            comparison = Comparison(table, old, new, describe)
            if np.mean(comparison.changes(self._some(fellows, SAMPLE))[0] < STALE / 2) > AGREED:
                self.patience, self.next_recheck = INTERVAL, self.clock
                return fellows[~(comparison.changes(fellows)[0] > 1)]
        self.patience = min(self.patience * 5 // 4, 4 * INTERVAL)
        return NO_SLOTS

    def _verdict(self, places: Array, answers: Array, estimates: Array, old: int) -> bool | None:
        """Whether the first `old` rows are out of date beside the rest; None if it is too soon."""
        squares, late = squared_distances(places, places), np.arange(len(places)) >= old
        np.fill_diagonal(squares, np.inf)
        disputed = change(squares, answers, old) > 1
        if answers.dtype == bool:
            # If the other classes were always found in this region, the class has only paused.
            then, now = (disputed[~answers & age] for age in (~late, late))
            if len(now) >= 2 * FEWEST and now.mean() < 3 * then.sum() / (len(then) + FEWEST) + 0.1:
                return False
            disputed &= answers != late
        sides = np.flatnonzero(disputed & ~late), np.flatnonzero(disputed & late)
        count = min(*map(len, sides), SAMPLE)
        if count < FEWEST:
            return None
        both = np.concatenate([self._some(side, count) for side in sides])
        told_apart, margin = separability(squares[both][:, both]), (0.5 / count) ** 0.5
        if answers.dtype == bool:  # the networks may see a difference that distances miss
            ranked = np.mean(estimates[sides[0], None] > estimates[sides[1]])
            told_apart = max(told_apart, float(ranked))
        return None if abs(told_apart - SEPARABLE) < margin else told_apart < SEPARABLE

    def _sides(self, suspect: int, own: Array, pool: Array, onset: int) -> list[Array]:
        """Which of some slots are the suspect's own, and which are of classes mistaken for it."""
        table, labels = self.table, self.table.labels[pool]
        if table.targets.dtype.kind == "f":
            return [own[pool]]
        is_late = table.positions[pool] >= onset
        mistaken = labels[is_late & ~own[pool] & (table.marks["guess"][pool] == suspect)]
        rivals = np.bincount(mistaken, minlength=MOST_CLASSES) > len(mistaken) / 8
        return [own[pool], rivals[labels] & ~own[pool]]

    def _some(self, slots: Array, most: int) -> Array:
        return slots if len(slots) <= most else self.rng.choice(slots, most, replace=False)
