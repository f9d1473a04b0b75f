"""Answers inputs from a model's weights at one moment."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Features, Forecast, Sample
from everlearn.learning.checkpoint import flatten
from everlearn.learning.evidence.recent import Recent
from everlearn.learning.features.inputs import Inputs
from everlearn.learning.heads import Regression
from everlearn.learning.heads.base import Head, HeldOut, Pass
from everlearn.learning.memory.corrections import Corrections
from everlearn.learning.network.embedding import Embedding
from everlearn.learning.network.layers import Layers, forward

BLOCK = 256  # rows whose activations fit in the processor's cache


@dataclass(frozen=True)
class Predictor:
    inputs: Inputs
    embedding: Embedding
    token_gains: Array
    layers: Layers
    activation: str
    head: Head
    recent: Recent | None = None
    corrections: Corrections | None = None

    def predict(self, features: Features, levels: Array | None = None) -> Forecast:
        if len(features) > BLOCK:
            starts = range(0, len(features), BLOCK)
            return Forecast.joined([self.predict(features[i : i + BLOCK], levels) for i in starts])
        return self.overruled(self.answer(self.run(features), levels), features)

    def overruled(self, said: Forecast, features: Features) -> Forecast:
        """Apply people's corrections to some answers."""
        if self.corrections is None:
            return said
        return self.head.overruled(said, *self.corrections.say(features, self.inputs))

    def answer(self, through: Pass, levels: Array | None = None) -> Forecast:
        """A regression also gives its quantiles at the `levels`, if there are any."""
        expected = self.head.expected(through)
        if self.recent is not None:
            expected = self.recent.corrected(self.head, expected, through)
        said = self.head.forecast(expected, through)
        if levels is None or not isinstance(self.head, Regression):
            return said
        return replace(said, quantiles=self.head.quantiles(expected, through, levels))

    def run(self, features: Features) -> Pass:
        values, tokens = self.inputs.values(features), features.tokens
        sums = None if tokens is None else self._token_sums(tokens)
        given, outputs = forward(self.layers, self.activation, self.inputs(values), sums)
        return Pass(self.inputs, values, tokens, given, finite(outputs), sums)

    def held_out(self, sample: Sample) -> HeldOut:
        """Each row is answered by the member that never trained on it; with no fold, the first."""
        folds = np.maximum(sample.folds, 0)

        def answer(x: Array, tokens: csr_array | None) -> Array:
            outputs = np.zeros((len(x), self.head.outputs), np.float32)
            sums = None if tokens is None else self._token_sums(tokens)
            for member in range(len(self.layers[0])):
                one, rows = slice(member, member + 1), np.flatnonzero(folds == member)
                layers = [layer[one] for layer in self.layers]
                extra = None if sums is None else sums[one, rows]
                outputs[rows] = forward(layers, self.activation, x[rows], extra)[1][0]
            return finite(outputs)

        values, tokens = self.inputs.values(sample.features), sample.features.tokens
        outputs = answer(x := self.inputs(values), tokens)
        through = Pass(self.inputs, values, tokens, [x], outputs[None])
        return HeldOut(sample, through, outputs, lambda v, t: answer(self.inputs(v), t))

    def answer_held_out(self, sample: Sample) -> Forecast:
        """Each row's answer from the member that never trained on it."""
        through = self.held_out(sample).through
        if self.recent:  # the newest rows correct answers by where the whole model places them
            through = replace(through, given=self.run(sample.features).given)
        return self.answer(through)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        parts = [self.inputs, self.embedding, self.token_gains, self.layers, self.head, self.recent]
        if corrections := self.corrections:
            parts += corrections.keys, corrections.targets, corrections.reach
        for _, array in flatten(parts):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def _token_sums(self, tokens: csr_array) -> Array:
        return self.embedding.select(tokens, self.token_gains).sums()


def finite(outputs: Array) -> Array:
    if math.isfinite(np.vdot(outputs, outputs)):
        return outputs
    return np.nan_to_num(outputs).clip(-1e3, 1e3)
