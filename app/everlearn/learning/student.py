"""The part of a learner that is trained: scalers, weights, and the average that is served."""

import numpy as np

from everlearn.learning.batch import Array, Features
from everlearn.learning.heads import Classes, Numbers
from everlearn.learning.inputs import Inputs
from everlearn.learning.network import Network
from everlearn.learning.optimiser import Optimiser, Whitener
from everlearn.learning.predictor import Predictor
from everlearn.learning.saved import Saved
from everlearn.learning.settings import Settings
from everlearn.learning.sparse import SparseLayer

SOFTNESS = {"relu": 0.01, "sigmoid": 0.2}  # 0.2 makes a yes or a no into 0.9 or 0.1
DROPOUT = 0.5  # of columns that are alike
NARROW = (128, 128)
WIDE = (256, 256)


class Student(Saved):
    SAVED = ("inputs", "network", "average", "optimiser", "head", "steps")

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

    @classmethod
    def sized_for(
        cls, settings: Settings, features: Features, outputs: int, rng: np.random.Generator
    ) -> "Student":
        inputs = Inputs()
        inputs.widen(features.groups, rng)
        narrow = inputs.width <= 256 and features.sparse is None
        return cls(settings, inputs, settings.hidden or (NARROW if narrow else WIDE), outputs, rng)

    @property
    def outputs(self) -> int:
        return int(self.network.layers[-1].shape[1])

    @property
    def last_layers(self) -> list[Array]:
        return [self.network.layers[-1], self.average.layers[-1]]

    def make_room(self, features: Features, outputs: int) -> None:
        """New columns, words and classes get weights of zero, so no answer changes."""
        inputs = self.inputs
        if features.dense.shape[1] > inputs.width:
            width, size = inputs.width, inputs.size
            inputs.widen(features.groups, self.rng)
            columns = inputs.width - width
            places = np.repeat([1 + width, 1 + size], [columns, inputs.size - size - columns])
            for network in self.network, self.average:
                network.layers[0] = np.insert(network.layers[0], places, 0, axis=0)
            self.optimiser.whiteners[0] = Whitener(1 + inputs.size)
        if features.sparse is not None:
            self.sparse = self.sparse or SparseLayer(self.network.layers[0].shape[1])
            self.sparse.admit(features.sparse)
        if isinstance(self.head, Classes) and (more := outputs - self.outputs) > 0:
            self.head.widen(outputs)
            for network in self.network, self.average:
                network.layers[-1] = np.pad(network.layers[-1], ((0, 0), (0, more)))

    def fit_scales(self, features: Features, targets: Array, pull: float) -> None:
        self.inputs.fit(features.dense, features.groups, pull)
        if isinstance(self.head, Numbers):
            self.head.fit(targets, pull, self.last_layers)

    def step(
        self,
        features: Features,
        targets: Array,
        weights: Array,
        priors: Array,
        rate: float,
        pace: float,
    ) -> bool:
        """One step of training. False if it was not finite, and so was discarded."""
        x, extra = self._perturbed(self.inputs(features.dense)), None
        if self.sparse is not None and features.sparse is not None:
            extra = self.sparse.forward(features.sparse, self.rng)
        with np.errstate(all="ignore"):
            given, outputs = self.network.forward(x, extra)
            if isinstance(self.head, Classes):
                error = self.head.error(outputs, targets, priors)
            else:
                error = self.head.error(outputs, targets)
            error *= weights[:, None]
            deltas = self.network.backward(given, error)
            if not self.optimiser.step(self.network.layers, given, deltas, rate):
                return False
        if self.sparse is not None and extra is not None:
            self.sparse.step(deltas[0])
        self.steps += 1
        self.average.approach(self.network, max(pace, 4 / (3 + self.steps)))
        return True

    def predictor(self, *, frozen: bool = True) -> Predictor:
        """Unless it is frozen it shares this student's arrays, and is good until the next step."""
        if not frozen:
            return Predictor(self.inputs, self.average, self.sparse, self.head.frozen())
        sparse = None if self.sparse is None else self.sparse.frozen()
        return Predictor(self.inputs.frozen(), self.average.copy(), sparse, self.head.frozen())

    def _perturbed(self, x: Array) -> Array:
        if self.inputs.alike.any():
            columns = x[:, 1 : 1 + self.inputs.width]
            dice = np.frombuffer(self.rng.bytes(columns.size), np.uint8).reshape(columns.shape)
            limits = (self.inputs.alike * (256 * DROPOUT)).astype(np.uint8)
            columns *= dice >= limits
            columns *= 256 / (256 - limits.astype(np.float32))
        return x
