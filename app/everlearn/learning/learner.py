"""One model's learning: new rows mixed with remembered ones, and rehearsal in quiet time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Batch, Features, Forecast, Held
from everlearn.learning.heads import Classes, Numbers
from everlearn.learning.inputs import Inputs
from everlearn.learning.memory import MARKS, Arrivals, Memory
from everlearn.learning.predictor import Predictor
from everlearn.learning.replay import Draw, Replay
from everlearn.learning.rows import MOST_CLASSES, NO_SLOTS, pick
from everlearn.learning.saved import Saved, State, entry, flatten, generator, require, restore
from everlearn.learning.settings import Settings
from everlearn.learning.sparse import SparseLayer, stack
from everlearn.learning.student import Student

CHUNK = 256  # rows that are forecast and admitted together
STEP = 32  # new rows in a step
RECENT_DRAWS = 32
LASTING_DRAWS = 64
RATE = 0.05
PACE = 0.1
REHEARSAL_ROWS = 128
REHEARSAL_RATE = 0.03
REHEARSAL_PACE = 0.01
SLICE_WORK = 2e8  # weights times rows
MOST_SLICES = 100.0


class Learner(Saved):
    SAVED = ("student", "memory", "replay", "debt", "unfitted", "discarded_steps", "losses", "rng")

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rng = generator(settings.seed)
        self.started = False
        self.debt = 0.0  # slices of rehearsal
        self.unfitted = 0  # rows since the scales were last fitted
        self.discarded_steps = 0
        self.losses = np.zeros(MOST_CLASSES, np.int64)  # rows retired, by class
        self.memory = Memory(settings, np.zeros(0, np.int32), self.rng)

    def _start(self, student: Student) -> None:
        self.student, self.started = student, True
        classes = student.outputs
        if isinstance(student.head, Numbers):
            self.memory, classes = Memory(self.settings, np.zeros((0, classes)), self.rng), 1
        self.replay = Replay(self.memory.rows, classes, self.rng)

    @property
    def size(self) -> int:
        return len(self.memory.rows)

    @property
    def retired(self) -> int:
        return int(self.losses.sum())

    @property
    def owed(self) -> int:
        return math.ceil(self.debt) if self.settings.idle and self.size else 0

    @property
    def _knows_something(self) -> bool:
        if not self.started or not self.student.steps:
            return False
        return isinstance(self.student.head, Numbers) or bool(self.student.head.usual.any())

    def learn(self, batch: Batch) -> Forecast | None:
        """Learn one journal entry. Returns what was served for its rows before they were."""
        targets, answered = batch.targets, self._knows_something
        outputs = int(targets.max()) + 1 if targets.ndim == 1 else targets.shape[1]
        if not self.started:
            self._start(Student.sized_for(self.settings, batch.features, outputs, self.rng))
        widened = batch.features.dense.shape[1] > self.student.inputs.width
        self.student.make_room(batch.features, outputs)
        self.memory.rows.widen(batch.features.groups)
        if targets.ndim == 1 and outputs > len(self.replay.known):
            self.replay.widen(outputs)
        if widened or not answered:
            self.unfitted = 10**6

        chunks = np.array_split(np.arange(len(batch)), math.ceil(len(batch) / CHUNK))
        parts = [self._learn_chunk(pick(batch, r) if len(chunks) > 1 else batch) for r in chunks]
        if not answered:
            return None
        said = [part for part in parts if part is not None]
        margins = [part.margins for part in said if part.margins is not None]
        values = np.concatenate([part.values for part in said])
        return Forecast(values, np.concatenate(margins) if margins else None)

    def _learn_chunk(self, batch: Batch) -> Forecast | None:
        student, head, table = self.student, self.student.head, self.memory.rows
        forecast = None
        if self._knows_something:
            forecast = student.predictor(frozen=False).predict(batch.features)
        weights = np.ones(len(batch), np.float32)
        arrivals = self.memory.admit(batch, weights)
        rows, slots, novel = arrivals.rows, arrivals.slots, arrivals.novel
        self.replay.note(slots[slots >= 0])
        if len(arrivals.replaced):
            self.replay.note_corrected(arrivals.replaced)
        self._fit_scales(batch, rows[novel])
        weights = weights[rows]
        if isinstance(head, Classes):
            head.count(batch.targets[rows[novel]], weights[novel])
        elif forecast is not None:
            head.record((forecast.values - batch.targets)[rows])
        weights[slots >= 0] = table.weights(slots[slots >= 0])
        self._train(batch, arrivals, weights)
        self._owe(len(rows))
        return forecast

    def _train(self, batch: Batch, arrivals: Arrivals, weights: Array) -> None:
        head, table, rows = self.student.head, self.memory.rows, arrivals.rows
        steps = math.ceil(len(rows) / STEP)
        effort = self.settings.replay * steps
        draws = [
            self.replay.recent(math.ceil(effort * RECENT_DRAWS), self.memory.recent),
            self.replay.lasting(math.ceil(effort * LASTING_DRAWS)),
        ]
        slots, priors = gather(draws)
        old_weights, new_priors = table.weights(slots), np.ones((len(rows), 1), np.float32)
        if isinstance(head, Classes):
            passing = 0.99 if self.settings.replay and self.settings.capacity else 0
            usual = head.prior(0) if passing else (head.usual > 0) / np.float32(len(head.usual))
            new_priors = np.where(arrivals.novel[:, None], head.prior(passing), usual)
            new_priors = new_priors.astype(np.float32)
        for step in range(steps):
            new, old = slice(step, None, steps), slice(step, None, steps)
            fresh, again = batch.features[rows[new]], table.features(slots[old])
            features = Features(
                np.concatenate([fresh.dense, again.dense]),
                fresh.groups,
                stack(fresh.sparse, len(fresh), again.sparse, len(again)),
            )
            self.discarded_steps += not self.student.step(
                features,
                np.concatenate([batch.targets[rows[new]], table.targets[slots[old]]]),
                np.concatenate([weights[new], old_weights[old]]),
                np.concatenate([new_priors[new], priors[old]]),
                RATE,
                PACE,
            )

    def _fit_scales(self, batch: Batch, rows: Array) -> None:
        self.unfitted += len(rows)
        if self.unfitted >= min(1024, self.memory.seen // 4) and len(rows):
            table, slots = self.memory.rows, self.replay.anywhere(256)
            rows = rows[: max(16, 256 - len(slots))]
            dense = np.concatenate([batch.features.dense[rows], table.dense[slots]])
            targets = np.concatenate([batch.targets[rows], table.targets[slots]])
            pull = 0.0 if self.student.steps else 1.0
            self.student.fit_scales(Features(dense, batch.features.groups), targets, pull)
            self.unfitted = 0

    def _owe(self, rows: int) -> None:
        self.debt = min(MOST_SLICES, max(self.debt, 2.0) + rows / 32)

    def rehearse(self) -> None:
        """One slice of quiet-time rehearsal."""
        if self.started:
            self._rehearse(self.student)
        self.debt = max(0.0, self.debt - 1)

    def _rehearse(self, student: Student) -> None:
        table, weights = self.memory.rows, sum(layer.size for layer in student.network.layers)
        steps = math.ceil(SLICE_WORK / (REHEARSAL_ROWS * (weights + 20_000)))
        lasting, corrected = self.replay.lasting(steps * REHEARSAL_ROWS), NO_SLOTS
        if len(lasting.slots):
            corrected = self.replay.corrections_held()
        slots, priors = gather([lasting, Draw(corrected.repeat(steps // 2 + 1), lasting.prior)])
        for step in range(min(steps, len(slots))):
            part = slots[step::steps]
            self.discarded_steps += not student.step(
                table.features(part),
                table.targets[part],
                table.weights(part),
                priors[step::steps],
                REHEARSAL_RATE,
                REHEARSAL_PACE,
            )
        if isinstance(student.head, Classes):
            student.head.passing *= 0.7

    def predictor(self) -> Predictor | None:
        return self.student.predictor() if self._knows_something else None

    def audit(self) -> tuple[Array, Array]:
        """How many of each class's held-out rows are answered rightly, and how many there are."""
        table, slots = self.memory.rows, self.memory.rows.held_out
        labels = right = table.labels[slots]
        if len(slots):
            chances = self.student.predictor(frozen=False).predict(table.features(slots)).values
            right = labels[chances.argmax(axis=1) == labels]
        classes = self._classes
        return np.bincount(right, minlength=classes), np.bincount(labels, minlength=classes)

    @property
    def _classes(self) -> int:
        counted = self.started and isinstance(self.student.head, Classes)
        return self.student.outputs if counted else 0

    def report(self) -> dict[str, Any]:
        table, classes = self.memory.rows, self._classes
        held = np.bincount(table.labels[table.slots()], minlength=classes)[:classes]
        units = []
        if self.started:
            slots = table.slots()
            sample = table.features(slots[:: len(slots) // 512 + 1])
            for layer in self.student.predictor(frozen=False).forward(sample)[0][1:]:
                dead: Any = np.zeros(0)
                saturated = dead
                if len(layer) and self.settings.activation == "relu":
                    dead = (layer[:, 1:] <= 0).all(axis=0)
                elif len(layer):
                    saturated = (np.abs(layer[:, 1:] - 0.5) > 0.49).all(axis=0)
                counts = {"dead": int(dead.sum()), "saturated": int(saturated.sum())}
                units.append({"width": layer.shape[1] - 1, **counts, "recycled": 0})
        return {
            "classes": {"held": held.tolist(), "retired": self.losses[:classes].tolist()},
            "dormant": int(table.marks["dormant"].sum()),
            "held_out": len(table.held_out),
            "units": units,
        }

    def take_changes(self) -> tuple[Held | None, Array]:
        """Rows changed, and slots emptied, since the last call."""
        return self.memory.rows.take_changes()

    def held(self, slots: Array | None = None) -> Held | None:
        table = self.memory.rows
        return table.held(table.slots() if slots is None else np.asarray(slots, np.int64))

    def find(self, *, id: str | None = None, position: int | None = None) -> int | None:
        return self.memory.rows.locate(id, position)

    def correct(self, slot: int, target: Array) -> None:
        table, head = self.memory.rows, self.student.head
        targets = np.asarray(target, table.targets.dtype).reshape(1, *table.targets.shape[1:])
        if isinstance(head, Classes):
            self.student.make_room(table.features(NO_SLOTS), int(targets[0]) + 1)
            self.replay.widen(self.student.outputs)
            head.usual[targets[0]] += 1
        slots = self.memory.relabel(np.array([slot]), targets)
        with table.changing(slots):
            table.marks["dormant"][slots] = table.marks["held_out"][slots] = False
        self.replay.note(slots)
        self.replay.note_corrected(slots)
        self._owe(1)

    def erase(self, slot: int) -> None:
        self.memory.rows.remove(np.array([slot]))

    def merge(self, source: int, into: int) -> None:
        head = self.student.head
        assert isinstance(head, Classes)
        self.student.make_room(self.memory.rows.features(NO_SLOTS), max(source, into) + 1)
        self.replay.widen(self.student.outputs)
        slots = self._members(source)
        self.memory.relabel(slots, np.full(len(slots), into, np.int32))
        for counts in head.usual, head.lately:
            counts[into] += counts[source]
        self.retire(source)
        self._owe(len(slots))

    def retire(self, number: int) -> None:
        if number < self._classes and isinstance(head := self.student.head, Classes):
            self.memory.rows.remove(self._members(number))
            head.usual[number] = head.lately[number] = 0
            for layer in self.student.last_layers:
                layer[:, number] = 0

    def _members(self, number: int) -> Array:
        slots = self.memory.rows.slots()
        return slots[self.memory.rows.labels[slots] == number]

    def reconfigure(self, settings: Settings) -> None:
        self.settings = settings
        self.memory.resize(settings)

    def rebuild(self) -> Iterator[None]:
        """Train fresh weights and scales from the memory alone. The old ones serve meanwhile."""
        if not self.started:
            return
        table, old = self.memory.rows, self.student
        slots = self.replay.anywhere(1024)
        sample = table.features(slots)
        student = Student.sized_for(self.settings, sample, old.outputs, self.rng)
        if old.sparse is not None:
            student.sparse = SparseLayer(student.network.layers[0].shape[1])
        if isinstance(student.head, Classes) and isinstance(old.head, Classes):
            kept = np.bincount(table.labels[table.slots()], minlength=old.outputs) > 0
            student.head.usual = old.head.usual * kept
        if len(slots):
            student.fit_scales(sample, table.targets[slots], 1.0)
            if old.sparse is not None:
                for part in np.array_split(table.slots(), len(table) // 2048 + 1):
                    student.make_room(table.features(part), old.outputs)
                    yield
            for _ in range(min(200, 8 + len(table) // 16)):
                self._rehearse(student)
                yield
        self.student, self.debt = student, 0.0

    def state(self) -> dict[str, Array]:
        """Everything but the memory's rows. The arrays are live, so save them at once."""
        if not self.started:
            return {}
        state = dict(flatten(self))
        if self.student.sparse is not None:
            state |= {f"sparse.{key}": array for key, array in self.student.sparse.state().items()}
        return state

    @classmethod
    def load(cls, settings: Settings, state: State, held: Held | None) -> "Learner":
        """Continue exactly where `state` and `held` were taken. ValueError if they are damaged."""
        learner = cls(settings)
        if not state:
            require(held is None, "there are rows but no weights")
            return learner
        depth = sum(name.startswith("student.network.layers.") for name in state)
        shapes = [entry(state, f"student.network.layers.{i}", 2).shape for i in range(depth)]
        width, waves = (len(entry(state, f"student.inputs.{n}", 1)) for n in ("alike", "phases"))
        sizes = [width + waves, *(outputs for _, outputs in shapes)]
        require(depth > 1 and min(sizes[1:]) > 0, "a layer is missing")
        require([rows - 1 for rows, _ in shapes] == sizes[:-1], "the layers do not fit together")
        require(settings.hidden in (None, tuple(sizes[1:-1])), "the layers are not those named")
        require(sizes[-1] <= MOST_CLASSES, "there are too many outputs")
        inputs = Inputs(width, waves)
        learner._start(Student(settings, inputs, tuple(sizes[1:-1]), sizes[-1], learner.rng))
        restore(learner, state)
        require((inputs.wave_columns < width).all(), "a wave has no column")
        require((inputs.scaler.scale > 0).all(), "a scale is not positive")
        require(0 <= learner.debt <= MOST_SLICES, "the rehearsal owed is out of range")
        if sparse := {k[7:]: array for k, array in state.items() if k.startswith("sparse.")}:
            learner.student.sparse = SparseLayer.from_state(sparse)

        table = learner.memory.rows
        table.widen((width,) if width else ())
        if held is not None:
            slots, batch, marks = held.slots, held.batch, held.marks
            count, dense, targets = len(slots), batch.features.dense, batch.targets
            require(dense.shape == (count, width) and dense.dtype == np.float32, "a row's width")
            require(marks.shape == (count,) and marks.dtype == MARKS, "a row's marks")
            require(targets.shape == (count, *table.targets.shape[1:]), "a row's target")
            require(((slots >= 0) & (slots < settings.capacity)).all(), "a slot is out of range")
            require(len(np.unique(slots)) == count, "a slot is used twice")
            require(targets.ndim > 1 or ((targets >= 0) & (targets < sizes[-1])).all(), "a class")
            table.widen(batch.features.groups)
            table.put_held(held)
            table.take_changes()
        return learner


def gather(draws: list[Draw]) -> tuple[Array, Array]:
    """The slots of several draws, and for each one the class rates of its own draw."""
    priors = np.stack([draw.prior for draw in draws]).repeat([len(d.slots) for d in draws], axis=0)
    return np.concatenate([draw.slots for draw in draws]), priors
