"""Finds remembered rows whose answers are no longer true.

The network's mistakes on new rows only raise a suspicion. Rows are retired when two things
hold: the rows around them used to give one answer and now give another; and nothing but their
age tells them from those newer rows. Noise fails the first test, and a new class that merely
resembles an old one fails the second.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, shape_of
from everlearn.learning.memory.distances import squared_distances
from everlearn.learning.memory.table import MOST_CLASSES, NO_SLOTS, Table

TOLERANCE = 0.15  # added to the usual rate of mistakes
INTERVAL = 256  # new rows between inquiries
REST = 2048  # and before a suspect that was cleared is looked into again
SAMPLE = 96  # rows of each kind that an inquiry looks at
FEWEST = 24
NEIGHBOURS = 7
REACH = 1.5  # both ages speak for a place only if their rows are about equally near it
SEPARABLE = 0.65  # two sets of rows that can be told apart this often are different things

Describe = Callable[[Array], tuple[Array, Array, Array]]
"""Gives the points of some slots; what each says, which is whether it is of the suspected class or
how far it is from its estimate; and that estimate, by the member that was never trained on it."""


class Retirement(Part):
    """Keeps a running sum of surplus mistakes for each class, or each output of a regression."""

    STORED: ClassVar = {
        "suspicion": "suspicion",
        "onsets": "onsets",
        "rests": "rests",
        "retired": "retired",
        "error_rate": "usual",
        "clock": "clock",
        "next_inquiry": "next_inquiry",
    }

    def __init__(self, table: Table, alarm: float, rng: np.random.Generator) -> None:
        self.table, self.alarm, self.rng = table, alarm, rng
        self.suspicion = np.zeros(0)
        self.onsets = np.zeros(0, np.int64)  # the position at which each sum left zero
        self.rests = np.zeros(0, np.int64)  # when each may be looked into again
        self.retired = np.zeros(0, np.int64)
        self.usual = 0.0
        self.clock = self.next_inquiry = 0  # in rows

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
        if self.clock < self.next_inquiry:
            return None
        suspicion = self.suspicion * (self.rests <= self.clock)
        return (
            int(suspicion.argmax()) if suspicion.max() >= self.alarm / (3 if quiet else 1) else None
        )

    def inquire(self, suspect: int, describe: Describe) -> Array:
        """Retire what newer rows contradict about one class or output. Returns their slots."""
        self.next_inquiry = self.clock + INTERVAL
        self.suspicion[suspect] *= 0.8
        old, new = self._witnesses(suspect)
        if min(len(old), len(new)) < FEWEST:
            return NO_SLOTS
        places, answers, estimates = describe(np.concatenate([old, new]))
        steady = ~clocks(places, self.table.positions[np.concatenate([old, new])], len(old))
        places = places[:, steady]
        verdict = self._verdict(places, answers, estimates, len(old))
        if verdict is False:
            self.suspicion[suspect], self.rests[suspect] = 0, self.clock + REST
        if not verdict:
            return NO_SLOTS

        table, stale = self.table, [NO_SLOTS]
        earlier = table.live & ~table.marks["dormant"] & (table.positions < self.onsets[suspect])
        slots = np.flatnonzero(earlier & self._concerns(suspect, slice(None)))
        for part in np.array_split(slots, len(slots) // 512 + 1):
            squares = squared_distances(describe(part)[0][:, steady], places)
            stale.append(part[has_changed(squares, answers, len(old), strictness=0.6)])
        slots = np.concatenate(stale)
        with table.changing(slots):
            table.marks["dormant"][slots] = True
        self.retired[suspect] += len(slots)
        return slots

    def _verdict(self, places: Array, answers: Array, estimates: Array, old: int) -> bool | None:
        """Whether the first `old` witnesses are out of date; None if it is too soon to say."""
        squares, late = squared_distances(places, places), np.arange(len(places)) >= old
        np.fill_diagonal(squares, np.inf)
        disputed = has_changed(squares, answers, old)
        if answers.dtype == bool:
            # If its rivals were there all along, a class has only paused.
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

    def _concerns(self, suspect: int, slots: Array | slice) -> Array:
        targets = self.table.targets[slots]
        return targets == suspect if targets.ndim == 1 else ~np.isnan(targets[:, suspect])

    def _witnesses(self, suspect: int) -> tuple[Array, Array]:
        """Rows from before and since the onset: the suspect's own, and its rivals'."""
        table, pool = self.table, self.table.survey(self.onsets[suspect], self.rng)
        late, own = table.positions[pool] >= self.onsets[suspect], self._concerns(suspect, pool)
        sides, most = [own], 2 * SAMPLE
        if table.targets.ndim == 1:
            labels = table.labels[pool]
            mistaken = labels[late & ~own & (table.marks["guess"][pool] == suspect)]
            rivals = np.bincount(mistaken, minlength=MOST_CLASSES) > len(mistaken) / 8
            sides, most = [own, rivals[labels]], SAMPLE
        old, new = ([self._some(pool[side & age], most) for side in sides] for age in (~late, late))
        return np.concatenate(old), np.concatenate(new)

    def _some(self, slots: Array, most: int) -> Array:
        return slots if len(slots) <= most else self.rng.choice(slots, most, replace=False)


def clocks(places: Array, positions: Array, old: int) -> Array:
    """Which coordinates only tell a row's age, as dates and counters do."""
    found = np.ones(places.shape[1], bool)
    for age in slice(old), slice(old, None):
        centred, times = places[age] - places[age].mean(0), positions[age] - positions[age].mean()
        lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(times)
        found &= np.abs(times @ centred) > 0.8 * lengths
    return found


def has_changed(squares: Array, answers: Array, old: int, strictness: float = 1.0) -> Array:
    """Whether the answer around each place is now another.

    `squares` holds its distances to the witnesses, of which the first `old` are the old ones.
    """
    means, variances, nearest, furthest = np.zeros((4, 2, len(squares)))
    for age, part in enumerate((slice(old), slice(old, None))):
        ordered, said = np.sort(squares[:, part]), answers[part].astype(np.float32)
        nearest[age], furthest[age] = ordered[:, 0], ordered[:, NEIGHBOURS - 1]
        near = (squares[:, part] <= ordered[:, NEIGHBOURS - 1, None]).astype(np.float32)
        means[age], power = (near @ np.column_stack([said, said * said])).T / near.sum(axis=1)
        variances[age] = np.maximum(power - means[age] ** 2, 0)
    shared = (nearest <= REACH * furthest[::-1] + 1e-3).all(axis=0)
    if answers.dtype == bool:
        return shared & (means[0] - means[1] > 0.65 * strictness)
    return shared & (np.abs(means[0] - means[1]) > 2 * strictness * np.sqrt(variances.sum(axis=0)))


def separability(squares: Array) -> float:
    """How often kernel ridge regression tells the first half of some rows from the second, each
    row being left out of the fit that judges it."""
    count = len(squares)
    np.fill_diagonal(squares, 0)
    kernel = np.exp(-squares / (squares.mean() + 1e-6))
    kernel -= kernel.mean(axis=0) + kernel.mean(axis=1, keepdims=True) - kernel.mean()
    sides = np.where(np.arange(count) < count // 2, 1.0, -1.0)
    inverse = np.linalg.inv(kernel + 0.3 * np.eye(count))
    left_out = sides - inverse @ sides / inverse.diagonal()
    return float(np.mean(left_out * sides > 0))
