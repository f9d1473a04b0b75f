"""The part of a learner that is trained: scalers, weights, and the average that is served."""

import numpy as np

from everlearn.learning.batch import Array, Batch, Features
from everlearn.learning.blend import Blend
from everlearn.learning.heads import Classes, Numbers, Slope
from everlearn.learning.health import Health
from everlearn.learning.inputs import WIDE, Inputs
from everlearn.learning.network import Network, random_weights
from everlearn.learning.optimiser import Optimiser
from everlearn.learning.predictor import Predictor
from everlearn.learning.saved import Saved
from everlearn.learning.settings import Settings
from everlearn.learning.sparse import SparseLayer
from everlearn.learning.variation import Variation
from everlearn.learning.whitening import whitener_for

SOFTNESS = {"relu": 0.02, "sigmoid": 0.2}  # 0.2 makes a yes or a no into 0.9 or 0.1
NARROW = (128, 128)
BROAD = (160, 128)
TEXT = (128, 256)


class Student(Saved):
    SAVED = (
        "inputs",
        "network",
        "average",
        "optimiser",
        "head",
        "steps",
        "variation",
        "blend",
        "health",
    )

    def __init__(
        self,
        settings: Settings,
        inputs: Inputs,
        hidden: tuple[int, ...],
        outputs: int,
        rng: np.random.Generator,
    ) -> None:
        self.inputs, self.rng = inputs, rng
        widths = [inputs.size, *hidden, outputs]
        self.network = Network.random(widths, settings.activation, settings.init_scale, rng)
        self.network.layers[-1][:] = 0
        self.average = self.network.copy()
        self.optimiser = Optimiser(self.network.layers)
        self.sparse: SparseLayer | None = None
        self.head: Classes | Numbers = (
            Classes(outputs, SOFTNESS[settings.activation])
            if settings.task == "classification"
            else Numbers(outputs)
        )
        self.steps = 0
        self.variation = Variation()
        self.health = Health(hidden, settings.activation)
        self.blend = Blend(self.head.costs)

    @classmethod
    def sized_for(
        cls, settings: Settings, features: Features, outputs: int, rng: np.random.Generator
    ) -> "Student":
        inputs = Inputs()
        inputs.widen(features.groups, rng)
        narrow = inputs.width <= WIDE and features.sparse is None
        return cls(
            settings,
            inputs,
            settings.hidden or (NARROW if narrow else BROAD if features.sparse is None else TEXT),
            outputs,
            rng,
        )

    @property
    def outputs(self) -> int:
        return int(self.network.layers[-1].shape[1])

    @property
    def knows_something(self) -> bool:
        return self.steps > 0 and (isinstance(self.head, Numbers) or bool(self.head.usual.any()))

    @property
    def last_layers(self) -> list[Array]:
        return [self.network.layers[-1], self.average.layers[-1]]

    def make_room(self, features: Features, outputs: int) -> None:
        """New columns and classes get weights of zero, so no answer changes."""
        inputs = self.inputs
        if features.dense.shape[1] > inputs.width:
            width, size = inputs.width, inputs.size
            inputs.widen(features.groups, self.rng)
            columns = inputs.width - width
            places = np.repeat([1 + width, 1 + size], [columns, inputs.size - size - columns])
            for network in self.network, self.average:
                network.layers[0] = np.insert(network.layers[0], places, 0, axis=0)
            self.optimiser.whiteners[0] = whitener_for(1 + inputs.size)
        if features.sparse is not None:
            self.sparse = self.sparse or SparseLayer(self.network.layers[0].shape[1])
        if isinstance(self.head, Classes) and (more := outputs - self.outputs) > 0:
            self.head.widen(outputs)
            for network in self.network, self.average:
                network.layers[-1] = np.pad(network.layers[-1], ((0, 0), (0, more)))

    def take_in(self, new: Batch, weights: Array) -> None:
        """Note the classes and words of rows that are about to be taught for the first time."""
        if isinstance(self.head, Classes):
            self.head.count(new.targets, weights)
        self.take_in_words(new.features)

    def take_in_words(self, features: Features) -> None:
        if self.sparse is not None and features.sparse is not None:
            self.sparse.admit(features.sparse)

    def fit_scales(self, sample: Batch, pull: float) -> None:
        span = self.inputs.fit(sample.features, pull)
        if isinstance(self.head, Numbers):
            self.head.fit(sample.targets, pull, self.last_layers)
        else:
            self.variation.fit(self.inputs.scaled(sample.features.dense[:64]), span)

    def step(self, batch: Batch, weights: Array, slope: Slope, rate: float, noise: Array) -> bool:
        """One step of training. False if it was not finite, and so was discarded."""
        features, extra = batch.features, None
        x = self.variation(self.inputs, features.dense, noise, self.rng)
        if self.sparse is not None and features.sparse is not None:
            extra = self.sparse.forward(
                features.sparse, self.rng, embedded=self.inputs.width > WIDE
            )
        with np.errstate(all="ignore"):
            given, outputs = self.network.forward(x, extra)
            error = slope(outputs, batch.targets)
            error *= weights[:, None]
            deltas = self.network.backward(given, error)
            if not self.optimiser.step(self.network.layers, given, deltas, rate):
                return False
        if self.sparse is not None and extra is not None:
            self.sparse.step(deltas[0])
        self.steps += 1
        if self.steps % 8 == 0:
            for depth, units in enumerate(given[1:]):
                if len(idle := self.health.idle(depth, units[:, 1:])):
                    self._recycle(depth, idle, x, extra)
        return True

    def _recycle(self, depth: int, units: Array, x: Array, extra: Array | None) -> None:
        """Start afresh those that the average does not use either. They begin unheard."""
        units = self.health.confirm(
            depth, units, self.average.forward(x, extra)[0][1 + depth][:, 1:]
        )
        fresh = random_weights(len(self.network.layers[depth]) - 1, len(units), 1.0, self.rng)
        for network in self.network, self.average:
            network.layers[depth][:, units] = fresh
            network.layers[depth + 1][1 + units] = 0
        if depth == 0 and self.sparse is not None:
            self.sparse.table[:, units] *= -0.5  # the words that kept them off now turn them on

    def absorb(self, steps: int, pace: float) -> None:
        """Move the average after some steps."""
        share = max(1 - (1 - pace) ** steps, 4 * steps / (3 + self.steps))
        self.average.approach(self.network, min(share, 1.0))

    def weigh(self, batch: Batch) -> None:
        """Score each blend and prior on rows that are not yet learned."""
        x, sparse, extra = self.inputs(batch.features.dense), batch.features.sparse, None
        if self.sparse is not None and sparse is not None:
            extra = self.sparse.project(sparse)
        slow, fast = (network.forward(x, extra)[1] for network in (self.average, self.network))
        self.blend.score(self.head.losses(Blend.candidates(slow, fast), batch.targets))

    def predictor(self, *, frozen: bool = True) -> Predictor:
        """Unless it is frozen it shares this student's arrays, and is good until the next step."""
        blend, network = self.blend, self.average.copy()
        head = self.head.frozen(blend.best()[1], blend.trust * blend.nearness)
        if movement := blend.movement:
            network.approach(self.network, movement)
        if not frozen:
            return Predictor(self.inputs, network, self.sparse, head)
        sparse = None if self.sparse is None else self.sparse.frozen()
        return Predictor(self.inputs.frozen(), network, sparse, head)
