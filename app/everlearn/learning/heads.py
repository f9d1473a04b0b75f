"""What the network's outputs mean: class probabilities, or numbers with an interval."""

import copy
from collections.abc import Callable

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.saved import Saved
from everlearn.learning.scaling import Scaler, measure

NEVER = np.float32(-1e4)  # the log of a zero probability
USUALLY = 200_000  # rows over which the lasting class rates are taken
LATELY = np.array([16, 128, 1024])  # and the passing ones
SWAY = np.array([4, 32], np.float32)  # how far passing rates may favour one class over another
WILD = 1e4  # a target this many spreads away teaches nothing until the scale has followed
UNLIMITED = 1e18
HEAD_START = 50  # rows credited to a class that has very few
JUDGED = 64  # answers for each class that its rate of mistakes is taken over
TAUGHT = 128  # rows over which the class rates of training are taken
MERCY = 0.05  # added to a probability before it is scored, so that no one row decides
MISSES = 512  # recent errors that an interval is drawn from

Slope = Callable[[Array, Array], Array]
"""From outputs and targets to the slope of the loss at those outputs."""


def softmax(logits: Array) -> Array:
    chances = logits - logits.max(axis=-1, keepdims=True)
    chances[chances < -40] = -40  # lower would go subnormal
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=-1, keepdims=True)
    return chances


def normalised(counts: Array) -> Array:
    return (counts / (counts.sum(axis=-1, keepdims=True) + 1e-30)).astype(np.float32)


class Classes(Saved):
    """The network learns how well an input fits each class, apart from how common classes are.

    Training is judged under the class rates of the rows being taught, and answers are given
    under the stream's. So the memory may balance classes without bending the probabilities,
    and a run of one class says little against the others.
    """

    SAVED = ("usual", "lately", "taught", "mistakes", "runner", "room")

    def __init__(self, outputs: int, softness: float) -> None:
        self.usual = np.zeros(outputs)
        self.lately = np.zeros((len(LATELY), outputs))
        self.taught = np.zeros(outputs)  # the classes of the rows last trained on
        self.mistakes = np.zeros((2, outputs))  # wrong answers, and answers, by true class
        self.runner, self.room = 0, UNLIMITED  # the latest label, and rows its run may still add
        self.softness = softness
        self.costs = np.log([1, *SWAY.repeat(len(LATELY))])

    def widen(self, outputs: int) -> None:
        more = (0, outputs - len(self.usual))
        self.usual, self.lately = np.pad(self.usual, more), np.pad(self.lately, ((0, 0), more))
        self.taught, self.mistakes = (
            np.pad(self.taught, more),
            np.pad(self.mistakes, ((0, 0), more)),
        )

    def merge(self, source: int, into: int) -> None:
        for counts in self.usual, *self.lately:
            counts[into] += counts[source]

    def forget(self, label: int) -> None:
        for counts in self.usual, self.lately, self.taught, self.mistakes:
            counts[..., label] = 0

    def inherit(self, old: "Classes | Numbers", kept: Array) -> None:
        """Take over what a former head knew of the stream, for the classes `kept`."""
        assert isinstance(old, Classes)
        self.usual, self.mistakes = old.usual * kept, old.mistakes * kept

    def record(self, labels: Array, wrong: Array) -> None:
        known = self.usual[labels] >= JUDGED  # not knowing a new class is no sign of noise
        labels, wrong = labels[known], wrong[known]
        counts = np.stack([np.bincount(labels, w, len(self.usual)) for w in (wrong, None)])
        self.mistakes += counts
        self.mistakes *= JUDGED / np.maximum(self.mistakes[1], JUDGED)

    def doubt(self) -> float:
        """The share of wrong answers of late, with each class counting about alike."""
        wrong, answered = self.mistakes.sum(axis=1)
        return float((wrong + 0.4) / (answered + 8))

    def count(self, labels: Array, weights: Array) -> None:
        counts = np.bincount(labels, weights, len(self.usual))
        total = counts.sum()
        lasting = self._without_long_run(labels, counts)
        usual = self.usual * np.exp(-lasting.sum() / USUALLY) + lasting
        self.usual = np.maximum(usual, usual > 0)
        self.lately = self.lately * np.exp(-total / LATELY)[:, None] + counts

    def _without_long_run(self, labels: Array, counts: Array) -> Array:
        """An unbroken run of a known class may double its count, but no more. A new class may
        run as long as it likes, as it does in a sorted file."""
        if (labels != self.runner).any():
            self.runner, known = int(labels[-1]), float(self.usual[labels[-1]])
            self.room = max(known, 1000.0) if known >= JUDGED else UNLIMITED
            return counts
        counts = np.minimum(counts, max(self.room, 0))
        self.room -= float(counts.sum())
        return counts

    def prior(self) -> Array:
        """The lasting class rates. A new class has had no time to show its own."""
        credit = min(HEAD_START, 0.003 * self.usual.sum()) * np.exp(-self.usual / (2 * HEAD_START))
        return normalised(self.usual + credit * (self.usual > 0))

    def priors(self) -> Array:
        """The class rates that answers might be given under, the lasting ones first."""
        usual = self.prior()
        ratios = normalised(self.lately * (usual > 0)) / (usual + 1e-12)
        floors = (ratios * ratios * usual).sum(axis=1, keepdims=True) / SWAY[:, None, None]
        return np.concatenate([usual[None], *normalised(usual * np.maximum(ratios, floors + 1e-9))])

    def losses(self, outputs: Array, labels: Array) -> Array:
        """(networks, rows, priors) from outputs of shape (networks, rows, classes)."""
        priors, odds = self.priors().T, softmax(outputs)
        right = odds[:, np.arange(len(labels)), labels, None] * priors[labels]
        return -np.log(right / (odds @ priors + 1e-30) + MERCY)

    def slope(self, labels: Array, weights: Array, replayed: bool) -> Slope:
        """The slope of the loss, for steps that between them teach these rows."""
        usual = self.prior()
        self.taught *= np.exp(-len(labels) / TAUGHT)
        self.taught += np.bincount(labels, weights, len(usual))
        rates = 0.98 * normalised(self.taught) + 0.02 * usual if replayed else usual
        offsets = np.log(rates + 1e-20)
        # Softening is less for a class that is taught more often than it occurs.
        softness = self.softness * np.minimum(usual / (rates + 1e-20), 2)

        def at(outputs: Array, labels: Array) -> Array:
            error, soft = softmax(outputs + offsets), softness[labels]
            error -= soft[:, None] * rates
            error[np.arange(len(labels)), labels] -= 1 - soft
            return error

        return at

    def frozen(self, choice: int, trust: float) -> "Probabilities":
        prior = self.prior()
        if choice:
            prior = normalised(prior ** (1 - trust) * self.priors()[choice] ** trust)
        return Probabilities(prior, self.softness)


class Probabilities:
    def __init__(self, prior: Array, softness: float) -> None:
        self.offsets = np.where(prior > 0, np.log(prior + 1e-20), NEVER)
        self.softening = softness * prior + (prior == 0)
        self.floor = np.float32(0.01) * (prior > 0)
        self.arrays = [prior]

    def __call__(self, outputs: Array) -> Forecast:
        soft = softmax(outputs + self.offsets)
        chances = np.maximum(soft - self.softening, soft * self.floor)
        chances /= chances.sum(axis=1, keepdims=True)
        return Forecast(chances)


class Numbers(Saved):
    """The network predicts scaled targets. Intervals come from errors on rows not yet learned."""

    SAVED = ("scaler", "misses", "missed")

    def __init__(self, outputs: int) -> None:
        self.scaler = Scaler(outputs, np.float64)
        self.misses = np.zeros((outputs, MISSES))
        self.missed = np.zeros(outputs, np.int64)
        self.costs = np.zeros(1)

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

    def inherit(self, old: "Classes | Numbers", kept: Array) -> None:
        assert isinstance(old, Numbers)
        self.misses, self.missed = old.misses, old.missed

    def record(self, misses: Array) -> None:
        for output, column in enumerate(np.abs(misses).T):
            taught = column[np.isfinite(column)]
            self.misses[output, (self.missed[output] + np.arange(len(taught))) % MISSES] = taught
            self.missed[output] += len(taught)

    def doubt(self) -> float:
        misses = np.minimum(self.misses, self.scaler.scale[:, None]) / self.scaler.scale[:, None]
        return float(np.square(misses).mean()) / 4

    def scaled(self, targets: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((targets - self.scaler.centre) / self.scaler.scale).clip(-1e6, 1e6)

    def losses(self, outputs: Array, targets: Array) -> Array:
        misses = np.minimum(np.abs(outputs - self.scaled(targets)), 3)
        return np.nansum(misses, axis=2, keepdims=True)

    def slope(self, targets: Array, weights: Array, replayed: bool) -> Slope:
        """The slope of Huber's loss, so that no wild target outweighs the rest."""

        def at(outputs: Array, targets: Array) -> Array:
            error = outputs - self.scaled(targets)
            return np.where(np.abs(error) < WILD, error.clip(-3, 3), 0).astype(np.float32)

        return at

    def frozen(self, choice: int, trust: float) -> "Estimates":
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
