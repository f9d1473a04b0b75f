"""One class for each row: a softmax with label smoothing and logit adjustment."""

import copy
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from everlearn.learning.batch import Array, Forecast, Sample
from everlearn.learning.checkpoint import State, grown, require, shape_of
from everlearn.learning.config import Settings
from everlearn.learning.heads.base import Gradient, Head, HeldOut, Pass
from everlearn.learning.heads.precision import Precision

NEVER = -1e4  # the log of a zero probability
SPAN = 200_000  # rows over which the class rates are taken
SIGMOID_SMOOTHING = 0.2  # makes a yes or a no into 0.9 or 0.1


class Classification(Head):
    """The networks learn how well an input fits each class, apart from how common classes are.

    Training adds the log rates of the rows being trained on, and answers add the stream's. So the
    memory may balance classes without bending the probabilities, and a run of one class says
    little against the others. A temperature and offsets, fitted on held-out rows, undo the rest.
    """

    STORED: ClassVar = {
        "counts": "counts",
        "ages": "ages",
        "sharpness": "sharpness",
        "offsets": "offsets",
        "precision": "precision",
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.least_smoothing = SIGMOID_SMOOTHING * (settings.activation == "sigmoid")
        self.counts = np.zeros(0)
        self.ages = np.zeros(0)  # rows since each class first came
        self.sharpness = 1.0  # one over the temperature
        self.offsets = np.zeros(0)
        self.precision = Precision()
        self._known = b"", self.counts, self.counts  # see `_priors`

    @property
    def outputs(self) -> int:
        return len(self.counts)

    @property
    def can_answer(self) -> bool:
        return bool(self.counts.any())

    @property
    def newcomers(self) -> Array:
        """Which classes first came in the last tenth of the stream."""
        return (self.counts > 0) & (self.ages < self.ages.max(initial=0) / 10)

    def no_targets(self) -> Array:
        return np.zeros(0, np.int32)

    def make_room(self, targets: Array) -> None:
        if (size := int(targets.max()) + 1) > self.outputs:
            self._resize(size)

    def are_known(self, targets: Array) -> bool:
        return bool(((targets >= 0) & (targets < self.outputs)).all())

    def observe(self, targets: Array, weights: Array, positions: Array) -> None:
        counts = self.counts * np.exp(-weights.sum() / SPAN)
        counts += np.bincount(targets, weights, self.outputs)
        self.counts = np.maximum(counts, counts > 0)
        self.ages = (self.ages + weights.sum()) * (counts > 0)

    def withdraw(self, targets: Array, left: Array) -> None:
        if len(targets):
            gone, left = np.bincount(targets, minlength=self.outputs), left[: self.outputs]
            self.counts *= np.where(gone, left / np.maximum(left + gone, 1), 1)

    def reinstate(self, targets: Array, weights: Array, before: Array) -> None:
        back, before = np.bincount(targets, minlength=self.outputs), before[: self.outputs]
        each = np.where(before, self.counts / np.maximum(before, 1), np.inf)
        self.counts += np.fmin(
            back * np.minimum(each, 1e30), np.bincount(targets, weights, self.outputs)
        )
        self.ages = np.where((back > 0) & (self.ages == 0), self.ages.max(), self.ages)

    def is_familiar(self, targets: Array) -> Array:
        return self.counts[targets] >= self.counts.sum() / np.count_nonzero(self.counts)

    def is_newcomer(self, targets: Array) -> Array:
        return (self.ages < self.ages.max(initial=0) / 10)[targets]

    def for_rebuild(self, settings: Settings, left: Array) -> "Classification":
        head = Classification(settings)
        head._resize(self.outputs)
        head.counts, head.ages = self.counts * (left[: self.outputs] > 0), self.ages.copy()
        return head

    def targets_of(self, label: int) -> Array:
        return np.array([label], np.int32)

    def replaced(self, targets: Array, old: int, new: int | None) -> Array | None:
        return None if new is None else np.full_like(targets, new)

    def merge(self, source: int, into: int) -> None:
        self.counts[into] += self.counts[source]
        self.ages[into] = self.ages[[source, into]].max()

    def forget(self, label: int) -> None:
        self.counts[label] = self.ages[label] = self.offsets[label] = 0

    def prior(self) -> Array:
        """The stream's class rates. A new class, whose count lags, is credited with extra rows."""
        return self._priors()[0]

    def gradient(self, sample: Sample) -> Gradient:
        counts = np.bincount(sample.targets, sample.weights, self.outputs) + self.prior()
        rates = (counts / counts.sum()).astype(np.float32)
        offsets = np.log(rates + 1e-20)
        smoothing = max(self.tuning.smoothing * min(self.outputs, 20), self.least_smoothing)
        soft = (1 - smoothing) * self.encoded(sample.targets) + smoothing * rates
        return lambda outputs, rows: softmax(outputs + offsets) - soft[rows]

    def calibrate(self, held: HeldOut) -> None:
        labels, tuning, weights = held.sample.targets, self.tuning, self._weights(held.sample)
        rows, base, each = len(labels), self._log_prior(), np.arange(len(labels))
        # A class's offset is held in units of its standard error, which makes the search quick.
        seen = np.bincount(labels, minlength=self.outputs)
        mass = np.bincount(labels, weights, self.outputs)
        stiffness = tuning.offset_prior * np.maximum(mass, 1e-6) / np.maximum(seen, 1e-6)
        units = np.append(1, (mass + stiffness) ** -0.5)

        def objective(point: Array) -> tuple[float, Array]:
            sharpness, offsets = np.exp(point[0]), (point * units)[1:]
            error = softmax(np.float32(sharpness) * held.outputs + np.float32(base + offsets))
            loss = weights @ -np.log(error[each, labels]) + stiffness @ offsets**2 / 2
            error[each, labels] -= 1
            by_sharpness = sharpness * weights @ np.einsum("ij,ij->i", error, held.outputs)
            return loss, np.append(by_sharpness, weights @ error + stiffness * offsets) * units

        bounds = [(-4, 2), *[(None, None)] * self.outputs]
        start, options = np.zeros(len(units)), {"maxfun": 12, "ftol": 1e-4}
        found = minimize(objective, start, jac=True, bounds=bounds, options=options).x * units
        found[0] -= tuning.optimism / rows**0.5
        found *= rows**2 / (rows**2 + tuning.few_rows**2)
        self.sharpness, self.offsets = float(np.exp(found[0])), found[1:]

    def fit_uncertainty(self, held: HeldOut) -> None:
        chances = self._probabilities(held.outputs)
        is_right = chances.argmax(axis=1) == held.sample.targets
        self.precision = Precision.of(chances.max(axis=1), is_right, self._weights(held.sample))

    def faded(self, share: float) -> "Classification":
        if not share:
            return self
        twin = copy.copy(self)
        twin.sharpness = self.sharpness ** float(1 - share)
        twin.offsets = self.offsets * (1 - share)
        return twin

    def loss(self, held: HeldOut, outputs: Array) -> float:
        """A bounded log loss. Held-out rows are answered by single members, whose rare gross errors
        would otherwise stop rehearsal while the ensemble is still improving."""
        labels = held.sample.targets
        chances, floor = (
            self._probabilities(outputs)[np.arange(len(labels)), labels],
            self.prior()[labels].clip(1e-9, 0.1),
        )
        return float(self._weights(held.sample) @ np.log((1 + floor) / (chances + floor)))

    def expected(self, through: Pass) -> Array:
        # Members that overfit disagree, and a mean of their logits would understate rare classes.
        if self.sharpness < 1:
            return self._probabilities(through.outputs).sum(axis=0) / len(through.outputs)
        return self._probabilities(through.outputs.sum(axis=0) / len(through.outputs))

    def encoded(self, targets: Array) -> Array:
        return (targets[:, None] == np.arange(self.outputs)).astype(np.float32)

    def residuals(self, expected: Array, targets: Array) -> Array:
        return np.stack([self.encoded(targets), expected], axis=1)

    def corrected(self, expected: Array, residuals: Array, prior: Array) -> Array:
        """Each class's odds are multiplied by how often it came over how often it was expected."""
        factors = (prior + residuals[..., 0, :]) / (prior + residuals[..., 1, :])
        chances = expected * np.maximum(factors, self.tuning.least_factor)
        return chances / chances.sum(axis=-1, keepdims=True)

    def losses(self, expected: Array, targets: Array) -> Array:
        return -np.log(expected[..., np.arange(len(targets)), targets] + 0.05)

    def forecast(self, expected: Array, through: Pass) -> Forecast:
        return Forecast(expected * (self.counts > 0))

    def decided(self, said: Forecast) -> Array:
        return said.values.argmax(axis=1)

    def output_weights(self, said: Forecast) -> Array:
        """The gradient of the likeliest class's log odds."""
        chosen = self.encoded(self.decided(said))
        others = said.values * (1 - chosen)
        return chosen - others / (others.sum(axis=1, keepdims=True) + 1e-30)

    def overruled(self, said: Forecast, shares: Array, targets: Array) -> Forecast:
        return Forecast(said.values + shares[:, None] * (self.encoded(targets) - said.values))

    def doubts(self, said: Forecast, through: Pass) -> Array:
        """Margin sampling: how near the two likeliest classes are."""
        ordered = np.sort(np.pad(said.values, ((0, 0), (1, 0))))
        return 1 - (ordered[:, -1] - ordered[:, -2])

    def label_error(self, said: Forecast, targets: Array) -> Array:
        chances = said.values[np.arange(len(targets)), targets]
        return np.log((said.values.max(axis=1) + 1e-9) / (chances + 1e-9))

    def mistakes(self, said: Forecast, targets: Array) -> tuple[Array, Array, Array]:
        claims = said.values.argmax(axis=1)
        return np.arange(len(targets)), claims, claims != targets

    def involves(self, targets: Array, output: int) -> Array:
        return targets == output

    def observed(self, targets: Array, expected: Array, output: int) -> Array:
        return targets == output

    def _log_prior(self) -> Array:
        return self._priors()[1]

    def _priors(self) -> tuple[Array, Array]:
        """The rates and their logs, which are asked for several times between two changes."""
        if (key := self.counts.tobytes() + self.ages.tobytes()) != self._known[0]:
            credit = min(self.tuning.new_class_credit, self.counts.sum() / (4 * self.outputs))
            counts = np.maximum(self.counts, credit * self.newcomers)
            prior = counts / (counts.sum() + 1e-30)
            self._known = key, prior, np.where(prior > 0, np.log(prior + 1e-30), NEVER)
        return self._known[1:]

    def _probabilities(self, outputs: Array) -> Array:
        return softmax(self.sharpness * outputs + np.float32(self._log_prior() + self.offsets))

    def _weights(self, sample: Sample) -> Array:
        """Row weights that add up to 1, and give the sample's classes the stream's rates."""
        labels = sample.targets
        weights = (
            sample.weights * self.prior()[labels] / np.bincount(labels, sample.weights)[labels]
        )
        weights *= sample.shares
        return (weights / (weights.sum() + 1e-30)).astype(np.float32)

    def _resize(self, size: int) -> None:
        self.counts, self.ages, self.offsets = (
            grown(array, size) for array in (self.counts, self.ages, self.offsets)
        )

    def prepare(self, state: State) -> None:
        self._resize(*shape_of(state, "counts", 1))

    def verify(self) -> None:
        require(self.sharpness > 0 and (self.counts >= 0).all(), "a count is negative")


def softmax(logits: Array) -> Array:
    # NumPy reduces slowly along short rows, so this reduces down columns and by a product.
    highest = np.ascontiguousarray(logits.T).max(axis=0).T
    chances = logits - highest[..., None]
    chances[chances < -40] = -40  # lower would go subnormal
    np.exp(chances, out=chances)
    chances /= (chances @ np.ones(chances.shape[-1], chances.dtype))[..., None]
    return chances
