"""One model's learning: answer new rows, remember them, weigh the evidence, train; and rehearse."""

import math
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from everlearn.learning import revising
from everlearn.learning.batch import Array, Batch, Features, Forecast, Held
from everlearn.learning.checkpoint import Part, State, flatten, generator, require, restore
from everlearn.learning.config import Settings
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.evidence.drift import Drift
from everlearn.learning.evidence.held_out import balance_new_classes, calibrate
from everlearn.learning.evidence.recent import Recent
from everlearn.learning.heads.base import Pass
from everlearn.learning.memory.admission import Arrivals, Memory
from everlearn.learning.memory.corrections import Corrections
from everlearn.learning.memory.distances import distinctness, points
from everlearn.learning.memory.recurring import Recurring
from everlearn.learning.memory.replay import Replay
from everlearn.learning.memory.retirement import INTERVAL, Retirement
from everlearn.learning.predictor import Predictor
from everlearn.learning.rehearsal import FEW, Rehearsal
from everlearn.learning.steps import Steps, finish

CHUNK = 256  # rows that are learned together; a larger request is a bulk upload, not live traffic
SCALE_ROWS = 256  # rows from which each column's centre and spread are measured
REFRESH = 2048  # new rows between measurements of the scales, and of the calibration
AT_ONCE = 2  # a new row's weight is capped at this many times the mean; replay uses all of it

Answered = tuple[Array, Forecast] | None
"""Which rows of a batch had never been trained on, and the answers that they got beforehand."""


class FirstAnswers(NamedTuple):
    """The model's answers to new rows, given before it learns them."""

    through: Pass
    expected: Array
    own: Forecast
    """From the networks alone. Drift shows in their mistakes."""
    served: Forecast
    """What a caller would have got, with the newest rows' and people's corrections."""


class Learner(Part):
    """The same calls in the same order give the same weights, bit for bit."""

    STORED: ClassVar = {
        "served": "ensemble",
        "memory": "memory",
        "replay": "replay",
        "retirement": "retirement",
        "rehearsal": "rehearsal",
        "drift": "drift",
        "recent": "recent",
        "recurring": "recurring",
        "unmeasured": "unmeasured",
        "discarded_steps": "discarded_steps",
        "random": "rng",
    }

    def __init__(self, settings: Settings) -> None:
        self.settings, self.tuning, self.rng = settings, settings.tuning, generator(settings.seed)
        self.ensemble = Ensemble(settings)
        self.memory = Memory(settings, self.rng)
        self.table = self.memory.table
        self.replay = Replay(self.table, self.tuning, self.rng)
        self.retirement = Retirement(self.table, self.tuning.alarm, self.rng)
        self.rehearsal = Rehearsal(settings, self.memory, self.replay)
        self.drift, self.recent = Drift(self.tuning), Recent(self.tuning)
        self.recurring = Recurring()
        self.unmeasured = self.discarded_steps = 0
        self._corrections: Corrections | None = None

    def learn(self, batch: Batch, *, in_order: bool = True) -> Answered:
        return finish(self.learning(batch, in_order=in_order))

    def rehearse(self) -> None:
        finish(self.rehearsing())

    def learning(self, batch: Batch, *, in_order: bool = True) -> Steps[Answered]:
        """Learn one journal entry.

        `in_order` is False for labels that came in another order than their events happened in.
        Such rows are not taken as evidence of drift.
        """
        self.table.widen(batch.features, batch.targets)
        self.make_room(batch.targets)
        is_live = in_order and len(batch) <= CHUNK
        if not is_live:
            self.recent.clear()
        scored, answers = [], []
        for rows in np.array_split(np.arange(len(batch)), math.ceil(len(batch) / CHUNK)):
            chunk = batch.pick(rows)
            first = self._answer(chunk)
            overruling = revising.overrule_corrections(self, chunk)
            rarest, said = self.ensemble.head.rarest(chunk.targets), first and first.own
            arrivals = self.memory.admit(chunk, rarest, said, self._weigh, self._locate)
            if first:
                scored.append(rows[~arrivals.resent])
                answers.append(first.served[~arrivals.resent])
            has_few_shot = False
            if len(new := arrivals.novel_rows):
                if first and len(unseen := new[~arrivals.resent[new]]):
                    self._weigh_evidence(chunk, first, unseen, is_live)
                has_few_shot = self.take_in(chunk.pick(new), arrivals)
            if not in_order:
                self.drift.clear()
            yield from self.train(arrivals, len(arrivals.novel_rows) * in_order)
            changed = arrivals.slots[overruling]
            if first and is_live:
                changed = np.append(changed, revising.follow_recurring(self, chunk, first))
            if len(changed) and self.settings.replay:
                self.discarded_steps += yield from self.rehearsal.train_until_right(
                    self.ensemble, changed, self.tuning.urgent_steps
                )
            if has_few_shot and len(batch) <= CHUNK:
                yield from self.train_few_shot()
        return (np.concatenate(scored), Forecast.joined(answers)) if answers else None

    def rehearsing(self) -> Steps[None]:
        """One slice of quiet-time rehearsal."""
        revising.revise(self, INTERVAL, quiet=True)
        if not self.owes_rehearsal:
            return
        if is_spell := self.rehearsal.spell_is_due:  # the networks catch up with the newest rows
            self.drift.clear()
            self.recent.clear()
            if self.rehearsal.challenger is None:
                revising.retire_bad_batch(self)
        self.ensemble, discarded = yield from self.rehearsal.advance(self.ensemble)
        self.discarded_steps += discarded
        if is_spell and not self.rehearsal.spell_is_due:
            yield from self.train_few_shot()

    @property
    def owes_rehearsal(self) -> bool:
        return self.settings.idle and self.rehearsal.is_due

    @property
    def size(self) -> int:
        return len(self.table)

    @property
    def retired(self) -> int:
        return int(self.retirement.retired.sum()) + self.retirement.in_bad_batches

    @property
    def ensembles(self) -> list[Ensemble]:
        """The served ensemble, and the challenger that rehearsal may be training beside it."""
        challenger = self.rehearsal.challenger
        return [self.ensemble] if challenger is None else [self.ensemble, challenger]

    def predictor(self) -> Predictor | None:
        """The predictor shares the learner's arrays, so use or copy it before learning more."""
        if not (self.ensemble.optimiser.steps and self.ensemble.head.can_answer):
            return None
        predictor = self.ensemble.predictor(self.drift.level)
        recent, corrections = self.recent if self.recent.is_useful else None, self.corrections
        if recent or corrections:
            return replace(predictor, recent=recent, corrections=corrections)
        return predictor

    @property
    def corrections(self) -> Corrections | None:
        table, inputs, laid_out = self.table, self.ensemble.inputs, self._corrections
        if not len(table.corrected):
            self._corrections = None
        elif not (laid_out and laid_out.is_current(table, inputs)):
            self._corrections = Corrections(table, table.corrected, inputs)
        return self._corrections

    def forget_newest(self) -> None:
        """Drop all that is kept about single rows outside the memory."""
        self.recent.clear()
        self.recurring.clear()

    def make_room(self, targets: Array) -> None:
        for ensemble in self.ensembles:
            ensemble.make_room(targets)
        self.retirement.widen(self.ensemble.head.outputs)

    def _answer(self, chunk: Batch) -> FirstAnswers | None:
        if predictor := self.predictor():
            through = predictor.run(chunk.features)
            own = predictor.head.forecast(expected := predictor.head.expected(through), through)
            served = predictor.answer(through) if predictor.recent else own
            return FirstAnswers(through, expected, own, predictor.overruled(served, chunk.features))
        self.start(chunk)
        return None

    def start(self, first: Batch) -> None:
        self.rehearsal.stop()
        self.ensemble.follow(first.features, first.targets, self.rng)
        self.ensemble.start(self.rng)

    def _weigh_evidence(self, chunk: Batch, first: FirstAnswers, new: Array, is_live: bool) -> None:
        """Update the drift detectors and the intervals from the answers to the `new` rows."""
        head, targets, through = self.ensemble.head, chunk.targets[new], first.through.pick(new)
        rows, claims, wrong = head.mistakes(first.own[new], targets)
        self.retirement.observe(claims, wrong, chunk.positions[new[rows]])
        # A new class's first rows are bound to be answered wrongly, which is no sign of drift.
        if len(told := np.flatnonzero(~self.rehearsal.are_few_shot(targets, head))):
            wrong = wrong[head.is_familiar(targets[rows])]
            self.drift.observe(self.ensemble, through.pick(told), targets[told], wrong)
            if is_live:
                self.recent.observe(
                    head, first.expected[new[told]], through.pick(told), targets[told]
                )
        for ensemble in self.ensembles:
            ensemble.head.note_mistakes(head.mistakes(first.served[new], targets)[2])

    def take_in(self, new: Batch, arrivals: Arrivals) -> bool:
        """Note new rows' columns, tokens, scales and classes. True if a class is few-shot."""
        self.replay.note(arrivals.novel_slots)
        self.unmeasured += len(new)
        has_new_columns = self.ensemble.inputs.untaken(new.features).any()
        if self._is_measuring or has_new_columns:
            # Scales come mostly from the memory, so that a flood of odd rows cannot move them.
            latest = self.replay.latest(SCALE_ROWS // 2 if has_new_columns else 0)
            old = self.rng.permutation(np.union1d(self.replay.lasting(SCALE_ROWS), latest))
            most = len(new) if has_new_columns else max(16, SCALE_ROWS - len(old))
            some = new.pick(np.arange(len(new))[-most:])
            for ensemble in self.ensembles:
                ensemble.follow(*self.table.stacked_with(some, old), self.rng)
        for ensemble in self.ensembles:
            ensemble.observe(new.features)
            ensemble.head.observe(new.targets, arrivals.novel_weights, new.positions)
            ensemble.head.withdraw(arrivals.withdrawn, self.table.class_sizes)
        if len(arrivals.replaced) <= FEW:  # a person's fixes; bulk relabelling may be noisy
            self.rehearsal.prioritise(arrivals.replaced)
        has_few_shot = self.rehearsal.note_newcomers(arrivals.novel_slots, self.ensemble.head)
        revising.revise(self, len(new), quiet=False)
        return has_few_shot

    def train(self, arrivals: Arrivals, novel: int) -> Steps[None]:
        """Train on new rows mixed with replayed ones. `novel` of them are live and not repeats."""
        if not len(new := arrivals.news):
            return
        if (heaviest := AT_ONCE * self.memory.importance.mean) < new.weights.max():
            new = replace(new, weights=np.minimum(new.weights, np.float32(heaviest)))
        size, effort = self.ensemble.size, self.settings.replay
        steps, sample = self.replay.beside(new, novel, size, effort, self.drift.staleness)
        # A few rows should not move the weights as far as many do.
        rate = self.ensemble.head.rate * min(4 * len(new) / (steps * self.tuning.batch), 1) ** 0.4
        training = self.ensemble.training(sample, steps, rate, self.drift.pace, self.rng)
        self.discarded_steps += yield from training
        self.rehearsal.note(float(new.weights.sum()) / self.memory.importance.mean)
        if self._is_measuring:
            calibrate(self.ensemble, self.replay, effort=0.25)
            self.unmeasured = 0

    def train_few_shot(self) -> Steps[None]:
        """Oversample the new classes that have only a few rows, and then set their biases."""
        slots = np.flatnonzero(self.table.active)
        slots = slots[self.rehearsal.are_few_shot(self.table.targets[slots], self.ensemble.head)]
        if len(slots) and self.settings.replay and self.tuning.new_class_share:
            is_embedded = self.ensemble.inputs.columns < self.table.layout.embedded
            noise = self.tuning.embedding_noise * is_embedded
            self.discarded_steps += yield from self.rehearsal.oversample(
                self.ensemble, slots, noise
            )
            balance_new_classes(self.ensemble, self.replay, np.unique(self.table.labels[slots]))

    @property
    def _is_measuring(self) -> bool:
        return self.unmeasured >= min(REFRESH, self.memory.seen // 4)

    def _weigh(self, features: Features) -> Array:
        earlier = self.table.features(self.replay.latest(16))
        return distinctness(features, earlier, self.ensemble.inputs, self.tuning.crowd)

    def _locate(self, features: Features, targets: Array) -> Array:
        return points(features, self.ensemble.inputs, self.ensemble.head.coordinates(targets))

    def state(self, *, newest: bool = True) -> dict[str, Array]:
        """Everything but the memory's rows. The arrays are live, so save them at once.

        With `newest` false, it leaves out the newest rows' activations, which could reveal them.
        """
        if not self.ensemble.optimiser.steps:
            return {}
        blanks = *flatten(Recent(self.tuning), "recent."), *flatten(Recurring(), "recurring.")
        return dict(flatten(self)) | ({} if newest else dict(blanks))

    def verify(self) -> None:
        served, last = self.ensembles[0], self.ensembles[-1]
        outputs = {served.head.outputs, last.head.outputs, len(self.retirement.retired)}
        require(len(outputs) == 1, "the outputs do not agree")
        require(np.array_equal(served.inputs.columns, last.inputs.columns), "the inputs differ")
        require(self.recent.fits(*served.layers[-1].shape[1:]), "the newest rows are misshapen")

    @classmethod
    def load(cls, settings: Settings, state: State) -> "Learner":
        """The memory is empty until `reload` fills it. Both raise ValueError on damage."""
        learner: Learner = restore(cls(settings), state) if state else cls(settings)
        learner.table.shape_targets(learner.ensemble.head.no_targets())
        return learner

    def reload(self, held: Held) -> None:
        """Put stored rows back in the memory. With all back, learning goes on exactly as before."""
        ensemble = self.ensemble
        require(ensemble.optimiser.steps, "there are rows but no weights")
        has_columns = (ensemble.inputs.columns < sum(held.batch.features.groups)).all()
        require(has_columns, "the rows lack a column")
        self.table.load(held, ensemble.head.are_known, self.tuning.members)
