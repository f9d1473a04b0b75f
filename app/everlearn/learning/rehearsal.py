"""Rehearsal in quiet time: challengers train on the memory, and held-out rows pick the winner.

A spell has up to three trials. The first two go on from the served weights, with augmentation and
without. The third starts afresh, which is the only cure for noise already learned by heart. Each
ends when its held-out loss stops falling, and its weights are served only if they are the best.
"""

import copy
import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, require, shape_of
from everlearn.learning.config import Settings
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.evidence.held_out import calibrate, judge
from everlearn.learning.heads import Head
from everlearn.learning.memory.admission import Memory
from everlearn.learning.memory.replay import Replay
from everlearn.learning.steps import Steps

NONE, AUGMENTED, PLAIN, AFRESH = range(4)
SLICE_SECONDS = 0.04  # of rehearsal between two chances for new rows to go first
SMALL_MEMORY = 256  # rows
VOCABULARY_ROWS = 16_384  # rows whose tokens a fresh start counts
MOST_PRIORITY = 64
OVERSAMPLING = 8  # steps of oversampling between two checks of the answers
FEW = 8  # a new class with no more rows than this is few-shot


class Rehearsal(Part):
    STORED: ClassVar = {
        "unrehearsed": "unrehearsed",
        "trial": "trial",
        "seconds_left": "seconds_left",
        "challenger": "challenger",
        "steps": "steps",
        "judged_at": "judged_at",
        "best_at": "best_at",
        "best_loss": "best_loss",
        "loss_to_beat": "loss_to_beat",
        "priority": "priority",
        "priority_left": "priority_left",
    }

    def __init__(self, settings: Settings, memory: Memory, replay: Replay) -> None:
        self.settings, self.tuning, self.memory = settings, settings.tuning, memory
        self.replay, self.table, self.rng = replay, replay.table, replay.rng
        self.unrehearsed = 0.0  # rows since the last spell began
        self.trial, self.seconds_left = NONE, 0.0
        self.challenger: Ensemble | None = None
        self.steps = self.judged_at = self.best_at = 0  # within the trial
        self.best_loss = 0.0
        self.loss_to_beat = 0.0  # the served weights' held-out loss, or 0 if it is out of date
        self.priority = np.zeros((0, 2), np.int64)  # slots, and the positions that they held
        self.priority_left = 0  # steps

    @property
    def spell_is_due(self) -> bool:
        """When enough is new. A large memory also needs held-out rows, for early stopping."""
        rows = int(self.table.class_sizes.sum())
        is_safe = rows <= SMALL_MEMORY or self.table.held_out >= SMALL_MEMORY / 2
        is_new = self.unrehearsed >= max(self.tuning.rehearsal_due * rows, 1)
        return rows > 0 and (self.trial != NONE or (is_new and is_safe))

    @property
    def is_due(self) -> bool:
        return self.spell_is_due or len(self._priority_slots()) > 0

    def note(self, rows: float) -> None:
        """Count new or changed rows towards the next spell."""
        self.unrehearsed += rows
        self.loss_to_beat = 0.0

    def prioritise(self, slots: Array) -> None:
        """Have these rows oversampled in quiet time, until they are answered rightly."""
        if len(slots) and self.tuning.priority_steps:
            added = np.column_stack([slots, self.table.positions[slots]])
            self.priority = np.concatenate([self.priority, added])[-MOST_PRIORITY:]
            self.priority_left = self.tuning.priority_steps

    def note_newcomers(self, slots: Array, head: Head) -> bool:
        """Make a spell due each time a new class doubles. True if one is still few-shot."""
        slots = slots[head.is_newcomer(self.table.targets[slots])]
        sizes = self.table.class_sizes[self.table.labels[slots]]
        self.note(self.tuning.rehearsal_due * len(self.table) * float(np.sum(1 / sizes)))
        return bool((sizes <= FEW).any())

    def are_few_shot(self, targets: Array, head: Head) -> Array:
        """Whether each target is a new class that has only a few rows."""
        found = head.is_newcomer(targets)
        if found.any():
            found &= self.table.class_sizes[targets] <= FEW
        return found

    def stop(self) -> None:
        self.trial, self.challenger = NONE, None

    def advance(self, served: Ensemble) -> Steps[tuple[Ensemble, int]]:
        """One short slice. Returns the ensemble to serve, and how many steps were discarded."""
        if not self.spell_is_due:
            return served, (yield from self._oversample_priority(served))
        if self.challenger is None:
            self._begin_spell(served, AUGMENTED)
        challenger, tuning = self.challenger, self.tuning
        assert challenger is not None
        # Weights change fastest at the start, so judgements grow further apart.
        due = self.judged_at * 5 // 4 + (8 if self.trial == AFRESH else 32)
        steps = max(1, min(math.ceil(SLICE_SECONDS / challenger.step_seconds()), due - self.steps))
        warmth = min((self.steps + steps) / tuning.warm_up, 1) if self.trial == AFRESH else 1
        discarded = yield from challenger.training(
            self.replay.draw(steps * self.replay.batch),
            steps,
            tuning.rehearsal_rate * warmth,
            tuning.averaging[0],
            self.rng,
            evidence=self._evidence,
            noise=tuning.noise * (self.trial == AUGMENTED),
            # If no row is held out, every input keeps recurring and is best fitted exactly.
            dropout=self.trial != PLAIN or self.table.held_out > 0,
        )
        self.steps += steps
        self.seconds_left -= steps * challenger.step_seconds()
        if self.steps >= due or self.seconds_left <= 0:
            served = self._judge(served, challenger)
            patience = max(self.best_at // 2, tuning.patience * min(1 + self._doubt, 2.5))
            has_stalled = warmth == 1 and self.steps >= self.best_at + patience
            last = AFRESH if self._doubt < 1 else max(self.trial, PLAIN)
            if self.seconds_left <= 0 or (has_stalled and self.trial == last):
                self.stop()
                calibrate(served, self.replay)
            elif has_stalled:
                self._begin_trial(served, self.trial + 1)
        return served, discarded

    def replacement(self, old: Ensemble, *, afresh: bool) -> Steps[Ensemble]:
        """Train weights that replace the old ones even if they score worse, as after an undo.

        A fresh start gets a second spell, to add what augmentation gives.
        """
        self._begin_spell(old, AFRESH if afresh else AUGMENTED)
        assert self.challenger is not None
        best, self.loss_to_beat = self.challenger, math.inf
        for _ in range(1 + afresh):
            while self.spell_is_due:
                best, _ = yield from self.advance(best)
            self.unrehearsed = float(len(self.table))
        self.unrehearsed = self.loss_to_beat = 0.0
        return best

    @property
    def _evidence(self) -> int:
        """How many held-out rows the gains' tuning may count on.

        Fewer if nearly all are of one class. Fewer too for weights that have trained long, whose
        gains would overfit the held-out rows.
        """
        others = int(self.table.class_sizes.sum() - self.table.class_sizes.max())
        rows = min(self.table.held_out, 6 * others or self.table.held_out)
        return rows if self.trial == AFRESH else rows // 5

    @property
    def lost(self) -> float:
        """The share of past rows that the memory no longer has."""
        return max(self.memory.seen - len(self.table), 0) / max(self.memory.seen, 1)

    @property
    def _doubt(self) -> float:
        """The relative error to allow for in a held-out loss."""
        return (self.tuning.few_rows / max(self.table.held_out, 1)) ** 2

    def _begin_spell(self, served: Ensemble, trial: int) -> None:
        self._begin_trial(served, trial)
        longest = served.step_seconds() * (10 * self.tuning.patience + 2 * len(self.table))
        self.seconds_left = min(self.tuning.rehearsal_seconds, longest)
        self.unrehearsed = self.loss_to_beat = 0.0

    def _begin_trial(self, served: Ensemble, trial: int) -> None:
        self.trial, self.steps, self.judged_at, self.best_at, self.best_loss = trial, 0, 0, 0, 0.0
        self.challenger = challenger = copy.deepcopy(served)
        if trial == AFRESH:
            challenger.start(self.rng, self.tuning.fresh_init)
            challenger.gains = copy.deepcopy(served.gains)
            slots = self.table.slots()
            challenger.observe(self.table.features(slots[:: len(slots) // VOCABULARY_ROWS + 1]))
        else:
            challenger.augmented = trial == AUGMENTED

    def _judge(self, served: Ensemble, challenger: Ensemble) -> Ensemble:
        credit = 1 - self.tuning.evicted_worth * self.lost
        self.loss_to_beat = self.loss_to_beat or credit * judge(served, self.replay)
        loss, self.judged_at = judge(challenger, self.replay), self.steps
        self.seconds_left -= 12 * challenger.step_seconds()
        if not self.best_loss or loss < self.best_loss * (1 - 1e-3):
            self.best_loss, self.best_at = loss, self.steps
        if loss > self.loss_to_beat * self._allowance():
            return served
        self.loss_to_beat = min(loss, self.loss_to_beat)
        return copy.deepcopy(challenger)

    def _allowance(self) -> float:
        """The challenger's loss may be up to this many times the served weights'.

        With few held-out rows, more training gets the benefit of the doubt and a fresh start does
        not. The more rows have been evicted, the more the served weights are favoured, since only
        they have learned those.
        """
        if self.trial == AFRESH:
            return 1 / (1 + self._doubt + self.tuning.evicted_worth * self.lost)
        return float((1 + self._doubt) ** (1 - 2 * self.lost))

    def oversample(self, served: Ensemble, slots: Array, noise: Array | float = 0) -> Steps[int]:
        """A few steps in which these rows make up a quarter of each batch."""
        batch = self.replay.batch
        priority = self.table.sample(
            np.resize(self.rng.permutation(slots), OVERSAMPLING * batch // 4)
        )
        # Weight moves into `shares`, or logit adjustment would take their class for a common one.
        light = replace(priority, weights=priority.weights / batch, shares=priority.shares * batch)
        sample = light + self.replay.draw(3 * len(priority))
        rate, pace = self.tuning.rehearsal_rate, self.tuning.averaging[1]
        return (yield from served.training(sample, OVERSAMPLING, rate, pace, self.rng, noise=noise))

    def train_until_right(
        self, served: Ensemble, slots: Array, steps: int, share: float = 1
    ) -> Steps[int]:
        """Train on some rows until a `share` are answered rightly, for at most so many steps."""
        slots, discarded = np.unique(slots[(slots >= 0) & self.table.active[slots]]), 0
        for _ in range(steps // OVERSAMPLING):
            if not len(slots) or self._share_learned(served, slots) >= share:
                break
            discarded += yield from self.oversample(served, slots)
        return discarded

    def _share_learned(self, served: Ensemble, slots: Array) -> float:
        said = served.predictor().predict(self.table.features(slots))
        return float(served.head.are_right(said, self.table.targets[slots]).mean())

    def _oversample_priority(self, served: Ensemble) -> Steps[int]:
        discarded = yield from self.oversample(served, slots := self._priority_slots())
        self.priority_left = max(self.priority_left - OVERSAMPLING, 0)
        if not self.priority_left or self._share_learned(served, slots) == 1:
            self.priority = self.priority[:0]
        return discarded

    def _priority_slots(self) -> Array:
        slots, positions = self.priority[self.priority[:, 0] < self.table.top].T
        is_there = self.table.active[slots] & (self.table.positions[slots] == positions)
        return np.unique(slots[is_there])

    def prepare(self, state: State) -> None:
        self.priority = np.zeros((shape_of(state, "priority", 2)[0], 2), np.int64)
        if any(key.startswith("challenger.") for key in state):
            self.challenger = Ensemble(self.settings)

    def verify(self) -> None:
        require(self.trial <= AFRESH, "the trial is unknown")
        require((self.trial == NONE) == (self.challenger is None), "a trial has no challenger")
        require(self.seconds_left < 60 and self.priority_left < 10_000, "too much rehearsal is due")
