"""What the network's outputs mean: class probabilities, or numbers with an interval."""

import copy

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.saved import Saved
from everlearn.learning.scaling import Scaler, measure

NEVER = np.float32(-1e4)  # the log of a zero probability
LATELY = 64  # rows over which the passing class rates are taken
USUALLY = 200_000  # and the lasting ones
PASSING = 0.5  # the passing rates' share in the served prior
MISSES = 512  # recent errors that an interval is drawn from


def softmax(logits: Array) -> Array:
    chances = logits - logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(chances, -40, out=chances), out=chances)  # lower would go subnormal
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


def normalised(counts: Array) -> Array:
    return (counts / max(counts.sum(), 1e-30)).astype(np.float32)


class Classes(Saved):
    """The network learns how well an input fits each class, apart from how common classes are.

    Each row in training is judged under the class rates of the source it was drawn from, and
    answers are given under the stream's. So the memory may balance classes without bending the
    probabilities, and a run of one class says nothing against the others.
    """

    SAVED = ("usual", "lately", "passing")

    def __init__(self, outputs: int, softness: float) -> None:
        self.usual = np.zeros(outputs)
        self.lately = np.zeros(outputs)
        self.passing = 0.0
        self.softness = softness

    def widen(self, outputs: int) -> None:
        more = (0, outputs - len(self.usual))
        self.usual, self.lately = np.pad(self.usual, more), np.pad(self.lately, more)

    def count(self, labels: Array, weights: Array) -> None:
        counts = np.bincount(labels, weights, len(self.usual))
        total = counts.sum()
        self.usual = np.maximum(self.usual * np.exp(-total / USUALLY) + counts, self.usual > 0)
        self.lately = self.lately * np.exp(-total / LATELY) + counts
        self.passing += (PASSING - self.passing) * min(1.0, float(total) / LATELY)

    def prior(self, passing: float) -> Array:
        return (1 - passing) * normalised(self.usual) + passing * normalised(self.lately)

    def error(self, outputs: Array, labels: Array, priors: Array) -> Array:
        """The slope of the cross-entropy with soft targets, given each row's class rates."""
        error = softmax(outputs + np.log(priors + 1e-20))
        error -= self.softness * priors
        error[np.arange(len(labels)), labels] -= 1 - self.softness
        return error

    def frozen(self) -> "Probabilities":
        return Probabilities(self.prior(self.passing), self.softness)


class Probabilities:
    def __init__(self, prior: Array, softness: float) -> None:
        self.offsets = np.where(prior > 0, np.log(prior + 1e-20), NEVER)
        self.softening = softness * prior
        self.floor = np.float32(0.01) * (prior > 0)
        self.arrays = [prior]

    def __call__(self, outputs: Array) -> Forecast:
        soft = softmax(outputs + self.offsets)
        chances = np.maximum(soft - self.softening, soft * self.floor)
        chances /= chances.sum(axis=1, keepdims=True)
        return Forecast(chances)

    @staticmethod
    def loss(forecast: Forecast, labels: Array) -> Array:
        return -np.log(forecast.values[np.arange(len(labels)), labels] + 0.02)


class Numbers(Saved):
    """The network predicts scaled targets. Intervals come from errors on rows not yet learned."""

    SAVED = ("scaler", "misses", "missed")

    def __init__(self, outputs: int) -> None:
        self.scaler = Scaler(outputs, np.float64)
        self.misses = np.zeros((outputs, MISSES))
        self.missed = np.zeros(outputs, np.int64)

    def fit(self, sample: Array, pull: float, last_layers: list[Array]) -> None:
        """Follow the targets' scale, and adjust the last layers so that answers stay put."""
        centre, scale = self.scaler.centre, self.scaler.scale
        middle, spread = measure(sample.clip(-1e150, 1e150))
        self.scaler.follow(middle, spread, pull)
        ratio, shift = scale / self.scaler.scale, (centre - self.scaler.centre) / self.scaler.scale
        sane = (ratio < 8) & (np.abs(shift) < 8) & (pull < 1)  # else the old answers were wild
        for layer in last_layers:
            layer *= np.where(sane, ratio, 0).astype(np.float32)
            layer[0] += np.where(sane, shift, 0).astype(np.float32)

    def record(self, misses: Array) -> None:
        for output, column in enumerate(np.abs(misses).T):
            taught = column[np.isfinite(column)]
            self.misses[output, (self.missed[output] + np.arange(len(taught))) % MISSES] = taught
            self.missed[output] += len(taught)

    def scaled(self, targets: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((targets - self.scaler.centre) / self.scaler.scale).clip(-1e6, 1e6)

    def error(self, outputs: Array, targets: Array) -> Array:
        """The slope of Huber's loss, so that no wild target outweighs the rest."""
        error = (outputs - self.scaled(targets)).clip(-3, 3)
        return np.where(np.isnan(targets), 0, error).astype(np.float32)

    def frozen(self) -> "Estimates":
        count = np.minimum(self.missed, MISSES)
        rank = MISSES - np.maximum((count + 1) // 10, 1)  # unused places hold zeros
        margins = np.sort(self.misses)[np.arange(len(count)), rank]
        margins = np.where(count < 9, np.maximum(margins, 1.645 * self.scaler.scale), margins)
        return Estimates(copy.copy(self.scaler), margins)


class Estimates:
    def __init__(self, scaler: Scaler, margins: Array) -> None:
        self.scaler, self.margins = scaler, margins
        self.arrays = [scaler.centre, scaler.scale, margins]

    def __call__(self, outputs: Array) -> Forecast:
        values = outputs * self.scaler.scale + self.scaler.centre
        return Forecast(values, self.margins[None].repeat(len(values), axis=0))

    def loss(self, forecast: Forecast, targets: Array) -> Array:
        with np.errstate(over="ignore"):
            misses = np.abs(forecast.values - targets) / self.scaler.scale
        return np.nansum(np.minimum(misses, 3), axis=1)
