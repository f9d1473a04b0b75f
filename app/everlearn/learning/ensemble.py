"""All that is trained: a few networks, each of which never learns from one fold of the rows."""

import copy
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Features, Sample
from everlearn.learning.checkpoint import Part, State, grown, require, restore, shape_of
from everlearn.learning.config import Settings
from everlearn.learning.features.augmentation import LAGS, jittered, shifted
from everlearn.learning.features.hashing import SOURCES
from everlearn.learning.features.inputs import Inputs
from everlearn.learning.heads import HEADS
from everlearn.learning.heads.base import Pass
from everlearn.learning.network import layers as mlp
from everlearn.learning.network.embedding import Embedding, Selection
from everlearn.learning.network.gains import Gains
from everlearn.learning.network.optimiser import Optimiser
from everlearn.learning.predictor import Predictor, finite
from everlearn.learning.steps import Steps

GAIN_STEPS = 2  # steps for each change of the gains


class Ensemble(Part):
    STORED: ClassVar = {
        "inputs": "inputs",
        "head": "head",
        "tokens": "embedding",
        "layers": "layers",
        "average": "average",
        "gains": "gains",
        "optimiser": "optimiser",
        "lags": "lags",
        "augmented": "augmented",
    }

    embedding: Embedding
    gains: Gains
    optimiser: Optimiser

    def __init__(self, settings: Settings) -> None:
        """It has no inputs or outputs until `follow` and `make_room` add them."""
        self.settings, self.tuning = settings, settings.tuning
        self.inputs, self.head = Inputs(self.tuning), HEADS[settings.task](settings)
        self.lags = np.zeros(LAGS, np.int64)  # by which a list of numbers may be shifted
        self.augmented = True
        self._build(settings.hidden or self.tuning.hidden)

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    def start(self, rng: np.random.Generator, smaller: float = 1) -> None:
        """Forget all that was trained, and draw small random weights."""
        self._build(self.settings.hidden or self.tuning.hidden)
        smaller *= min(1, self.tuning.first_layer_init / self.layers[0].shape[1])
        for depth, layer in enumerate(self.layers[:-1]):
            scale = self.settings.init_scale * (1 if depth else smaller)
            layer[:] = self.average[depth][:] = mlp.random_weights(layer.shape, scale, rng)

    def make_room(self, targets: Array) -> None:
        """New classes get weights of zero."""
        self.head.make_room(targets)
        for layers in self.layers, self.average:
            if layers[-1].shape[2] < self.head.outputs:
                layers[-1] = grown(layers[-1], self.head.outputs, axis=2)

    def follow(self, features: Features, targets: Array, rng: np.random.Generator) -> None:
        """Add inputs, with weights of zero, for a sample's new columns, and update the scales."""
        before = self.inputs.sizes
        self.inputs.take_up(features, rng)
        if len(places := before.cumsum().repeat(self.inputs.sizes - before)):
            for layers in self.layers, self.average:
                layers[0] = np.insert(layers[0], places, 0, axis=1)
            self.optimiser.widen(self.layers[0].shape[1])
            self.gains.widen(SOURCES + 1 + 2 * len(self.inputs.columns))
        self.inputs.follow(features)
        self.inputs.observe(features)
        self.head.follow(targets, [self.layers[-1], self.average[-1]])

    def observe(self, features: Features) -> None:
        """Note the values and tokens of rows that are about to be trained on for the first time."""
        self.inputs.observe(features)
        if features.tokens is not None:
            self.embedding.observe(features.tokens)

    def training(
        self,
        sample: Sample,
        steps: int,
        rate: float,
        pace: float,
        rng: np.random.Generator,
        *,
        evidence: int = 0,
        noise: Array | float = 0,
        dropout: bool = True,
    ) -> Steps[int]:
        """Train on a sample in so many steps. Returns how many were discarded as not finite.

        The weights' moving average follows at `pace`. Gains are tuned too if `evidence`, the number
        of held-out rows that they can count on, is above 0.
        """
        values, tokens = self.inputs.values(sample.features), sample.features.tokens
        if self.augmented and self.lags.any():
            values = shifted(values, self.lags, rng)
        if np.any(noise):
            values = jittered(values, noise * self.inputs.fine_scale, rng)
        gradient, weights = self.head.gradient(sample), (sample.weights * sample.shares)[:, None]
        held_out = sample.folds == np.arange(self.tuning.members)[:, None]
        activation, sources, discarded = self.settings.activation, self.inputs.sources, 0
        for step in range(steps := min(steps, len(sample))):
            rows = slice(step, None, steps)
            x, words, extra = self.inputs(values[rows]), None, None
            with np.errstate(all="ignore"):
                if tokens is not None:
                    dropper = rng if dropout else None
                    words = self.embedding.select(tokens[rows], self.gains.of_tokens, dropper)
                    extra = words.sums()
                given, outputs = mlp.forward(self.layers, activation, x, extra)
                error = gradient(outputs, rows) * weights[rows]
                if not (tunes := evidence and self.optimiser.steps % GAIN_STEPS == 1):
                    error[held_out[:, rows]] = 0  # no member learns from its own fold
                deltas = mlp.backward(self.layers, activation, given, error)
                if tunes:
                    judging = deltas[0] * held_out[:, rows, None]
                    self._tune_gains(x, words, judging, sources, evidence)
                    for delta in deltas:
                        delta[held_out[:, rows]] = 0
                move = None if words is None else words.step(deltas[0])
                gains = self.gains.of_inputs(sources)
                discarded += not self.optimiser.step(self.layers, given, deltas, rate, gains, move)
            yield
        # A young average leans on the latest weights, so that it soon forgets the random ones.
        share = min(max(1 - (1 - pace) ** steps, 4 * steps / (3 + self.optimiser.steps)), 1)
        self.average = self._blend(share)
        return discarded

    def predictor(self, latest: float = 0) -> Predictor:
        """The predictor shares this ensemble's arrays, so it is good until they next change.

        Its weights are the share `latest` of the way from the average to the latest ones. The
        calibration fades by as much, since it was fitted to the average and to the past.
        """
        layers, gains, head = self._weights(latest), self.gains.of_tokens, self.head.faded(latest)
        return Predictor(self.inputs, self.embedding, gains, layers, self.settings.activation, head)

    def outputs(self, through: Pass, latest: float) -> Array:
        """What another blend of the weights gives for rows that have already been run."""
        layers, x = self._weights(latest), through.given[0]
        return finite(mlp.forward(layers, self.settings.activation, x, through.token_sums)[1])

    def step_seconds(self) -> float:
        """Roughly what a step takes on one core. It is an estimate, so that no clock is read."""
        tokens = min(self.embedding.tokens_per_row, 1500) * self.embedding.table.shape[1]
        return 3e-4 + 7e-9 * self.size + 1e-6 * len(self.inputs.columns) + 1.3e-7 * tokens

    def _tune_gains(
        self, x: Array, selection: Selection | None, delta: Array, sources: Array, evidence: int
    ) -> None:
        """One step of the gains. A dense input's change is multiplied into its weights, so that
        their moving average stays an average of networks that really were."""
        gradient = np.zeros(len(self.gains.logs))
        if len(self.inputs.logged) or (selection and len(self.inputs.columns)):
            effects = np.einsum("kij,kij->i", x.T @ delta, self.layers[0])
            gradient += np.bincount(SOURCES + sources, effects, len(gradient))
        if selection and (len(self.inputs.columns) or np.ptp(np.append(selection.sources, 0))):
            gradient[:SOURCES] = selection.gain_gradient(delta)
        if gradient.any():
            before = self.gains.of_inputs(sources)
            self.gains.step(gradient, evidence)
            self.layers[0] *= (self.gains.of_inputs(sources) / before)[:, None]

    def _weights(self, latest: float) -> mlp.Layers:
        return self.layers if latest == 1 else self._blend(latest) if latest else self.average

    def _blend(self, share: float) -> mlp.Layers:
        pairs = zip(self.average, self.layers, strict=True)
        return [old + share * (new - old) for old, new in pairs]

    def _build(self, hidden: tuple[int, ...]) -> None:
        members, inputs = self.tuning.members, int(self.inputs.sizes.sum())
        shapes = mlp.shapes(inputs, hidden, self.head.outputs)
        self.layers = [np.zeros((members, *shape), np.float32) for shape in shapes]
        self.average = copy.deepcopy(self.layers)
        self.embedding = Embedding(members, hidden[0], self.tuning)
        self.optimiser, self.gains = Optimiser(self.layers, self.tuning), Gains(self.tuning)
        self.gains.widen(SOURCES + 1 + 2 * len(self.inputs.columns))

    def prepare(self, state: State) -> None:
        """Sizes come from the arrays' shapes, so a small file cannot claim a huge network."""
        restore(self.inputs, state, "inputs.")
        restore(self.head, state, "head.")
        depth = sum(key.startswith("layers.") for key in state)
        shapes = [shape_of(state, f"layers.{number}", 3) for number in range(depth)]
        hidden = tuple(shape[2] for shape in shapes[:-1])
        require(hidden and min(hidden) > 0, "a layer is missing")
        require(self.settings.hidden in (None, hidden), "the layers are not those its spec names")
        fitting = mlp.shapes(int(self.inputs.sizes.sum()), hidden, self.head.outputs)
        require(shapes == [(self.tuning.members, *s) for s in fitting], "the layers do not fit")
        self._build(hidden)

    def verify(self) -> None:
        require((self.lags <= len(self.inputs.columns) // 4).all(), "a shift is too long")
        require(self.head.columns <= len(self.inputs.columns), "the head has too many columns")
