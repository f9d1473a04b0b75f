"""Any number of labels for each row: a sigmoid for each (binary relevance), on shared layers."""

import copy
from typing import ClassVar

import numpy as np
from scipy.special import logit

from everlearn.learning.batch import LABEL_BYTES, Array, Forecast, Sample
from everlearn.learning.checkpoint import State, grown, require, shape_of
from everlearn.learning.config import Settings
from everlearn.learning.heads.base import Gradient, Head, HeldOut, Pass
from everlearn.learning.heads.classification import SPAN
from everlearn.learning.memory.marks import MOST_CLASSES

NO_LABEL = MOST_CLASSES - 1  # the memory's class for rows that have none
OVERDUE = 8  # rows that would have had a label sooner, had it been in use all along
THRESHOLDS = np.linspace(0.1, 0.5, 17)


def packed(has_label: Array) -> Array:
    """Targets, from whether each row has each label."""
    return grown(np.packbits(has_label, axis=1, bitorder="little"), LABEL_BYTES, axis=1)


def unpacked(targets: Array, labels: int = 8 * LABEL_BYTES) -> Array:
    return np.unpackbits(targets, axis=1, count=labels, bitorder="little").view(bool)


class Multilabel(Head):
    """As for one class a row, the networks learn how well each label fits, apart from its rate."""

    STORED: ClassVar = {
        "counts": "counts",
        "exposures": "exposures",
        "firsts": "firsts",
        "sharpness": "sharpness",
        "offsets": "offsets",
        "threshold": "threshold",
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.counts, self.offsets = np.zeros(0), np.zeros(0)
        self.exposures = np.zeros(0)  # rows since each label first came
        self.firsts = np.zeros(0, np.int64)  # the position at which it did
        self.sharpness = 1.0
        self.threshold = 0.5
        """The probability from which a label is given: that with the best held-out F1."""

    @property
    def outputs(self) -> int:
        return len(self.counts)

    @property
    def can_answer(self) -> bool:
        return self.outputs > 0

    def no_targets(self) -> Array:
        return np.zeros((0, LABEL_BYTES), np.uint8)

    def make_room(self, targets: Array) -> None:
        used = np.flatnonzero(unpacked(np.bitwise_or.reduce(targets, keepdims=True)))
        if (size := int(used.max(initial=0)) + 1) > self.outputs:
            self._resize(size)

    def are_known(self, targets: Array) -> bool:
        return not unpacked(targets)[:, self.outputs :].any()

    def observe(self, targets: Array, weights: Array, positions: Array) -> None:
        has, fading = unpacked(targets, self.outputs), np.exp(-weights.sum() / SPAN)
        if (is_first := has.any(axis=0) & (self.firsts == 0)).any():
            self.firsts = np.where(is_first, positions[has.argmax(axis=0)], self.firsts)
        is_exposed = (positions[:, None] >= self.firsts) & (self.firsts > 0)
        self.counts = self.counts * fading + weights @ has
        self.exposures = self.exposures * fading + weights @ is_exposed

    def rarest(self, targets: Array) -> Array:
        has = unpacked(targets, self.outputs)
        return np.where(has.any(axis=1), np.where(has, self.counts, np.inf).argmin(1), NO_LABEL)

    def withdraw(self, targets: Array, left: Array) -> None:
        self._count(targets, -np.ones(len(targets)))

    def reinstate(self, targets: Array, weights: Array, before: Array) -> None:
        self._count(targets, np.ones(len(targets)))

    def for_rebuild(self, settings: Settings, left: Array) -> "Multilabel":
        head = Multilabel(settings)
        head._resize(self.outputs)
        head.counts, head.exposures, head.firsts = self.counts, self.exposures, self.firsts
        return copy.deepcopy(head)

    def targets_of(self, label: int) -> Array:
        return packed(np.arange(label + 1)[None] == label)

    def replaced(self, targets: Array, old: int, new: int | None) -> Array:
        return targets & ~self.targets_of(old) | (0 if new is None else self.targets_of(new))

    def merge(self, source: int, into: int) -> None:
        both = [label for label in (source, into) if self.firsts[label]] or [into]
        self.firsts[into], self.exposures[into] = (
            self.firsts[both].min(),
            self.exposures[both].max(),
        )
        self.counts[into] = min(self.counts[both].sum(), self.exposures[into])

    def forget(self, label: int) -> None:
        self.counts[label] = self.exposures[label] = self.firsts[label] = self.offsets[label] = 0

    def gradient(self, sample: Sample) -> Gradient:
        has, asked = self.encoded(sample.targets), self._was_asked(sample)
        weights = sample.weights[:, None] * asked
        rates = ((weights * has).sum(axis=0) + self._rates()) / (weights.sum(axis=0) + 1)
        offsets, smoothing = logit(rates).astype(np.float32), 20 * self.tuning.smoothing
        soft = ((1 - smoothing) * has + smoothing * rates).astype(np.float32)
        return lambda outputs, rows: (_sigmoid(outputs + offsets) - soft[rows]) * asked[rows]

    def calibrate(self, held: HeldOut) -> None:
        """A few of Newton's steps, on each label's offset and on the temperature in turn."""
        has, weights = self.encoded(held.sample.targets), self._weights(held.sample)
        rows, outputs, stiffness = len(has), held.outputs, self.tuning.offset_prior / len(has)
        self.sharpness, self.offsets = 1.0, np.zeros(self.outputs)
        for _ in range(4):
            chances = self._probabilities(outputs)
            errors, curves = weights * (has - chances), weights * chances * (1 - chances)
            curve, pull = curves.sum(0) + stiffness, errors.sum(0) - stiffness * self.offsets
            tilt = (curves * outputs).sum(axis=0) / curve
            bend = np.vdot(curves, outputs**2) - curve @ tilt**2 + stiffness
            step = np.clip((np.vdot(errors, outputs) - tilt @ pull) / bend, -0.3, 0.3)
            self.sharpness = float(np.clip(self.sharpness + step, 0.05, 4))
            self.offsets = self.offsets + np.clip(pull / curve - tilt * step, -1, 1)
        trust = rows**2 / (rows**2 + self.tuning.few_rows**2)
        self.sharpness, self.offsets = self.sharpness**trust, trust * self.offsets

    def fit_uncertainty(self, held: HeldOut) -> None:
        has, weights = self.encoded(held.sample.targets), self._weights(held.sample)
        bands = THRESHOLDS.searchsorted(self._probabilities(held.outputs), "right").ravel()
        given, right = (
            np.bincount(bands, each.ravel(), len(THRESHOLDS) + 1)[:0:-1].cumsum()[::-1]
            for each in (weights, weights * has)
        )
        # With calibrated probabilities the best threshold is half the best F1 (Lipton et al.).
        best = (2 * right / (given + np.vdot(weights, has) + 1e-30)).max()
        trust = len(has) ** 2 / (len(has) ** 2 + self.tuning.few_rows**2)
        self.threshold = float(max(0.5 + trust * (best / 2 - 0.5), 0.2))

    def faded(self, share: float) -> "Multilabel":
        twin = copy.copy(self)
        twin.sharpness, twin.offsets = (
            self.sharpness ** float(1 - share),
            self.offsets * (1 - share),
        )
        return twin

    def loss(self, held: HeldOut, outputs: Array) -> float:
        chances, has = self._probabilities(outputs), unpacked(held.sample.targets, self.outputs)
        losses = -np.log(np.where(has, chances, 1 - chances) * 0.999 + 1e-3)
        return float(np.vdot(self._weights(held.sample), losses))

    def expected(self, through: Pass) -> Array:
        return self._probabilities(through.outputs).mean(axis=0)

    def encoded(self, targets: Array) -> Array:
        return unpacked(targets, self.outputs).astype(np.float32)

    def residuals(self, expected: Array, targets: Array) -> Array:
        return np.stack([self.encoded(targets) - expected, expected * (1 - expected)], axis=1)

    def corrected(self, expected: Array, residuals: Array, prior: Array) -> Array:
        """A step of Newton's method on each label's log odds, held within a factor of ten."""
        bound = -np.log(self.tuning.least_factor)
        odds = expected * np.exp(
            (residuals[..., 0, :] / (prior + residuals[..., 1, :])).clip(-bound, bound)
        )
        return odds / (odds + 1 - expected)

    def losses(self, expected: Array, targets: Array) -> Array:
        has = unpacked(targets, self.outputs)
        return -np.log(np.where(has, expected, 1 - expected) + 0.05).sum(axis=-1) / self._usual()

    def forecast(self, expected: Array, through: Pass) -> Forecast:
        return Forecast(expected * (self.counts > 0))

    def decided(self, said: Forecast) -> Array:
        return packed(said.values >= self.threshold)

    def output_weights(self, said: Forecast) -> Array:
        """The likeliest label's."""
        return (said.values.argmax(axis=1)[:, None] == np.arange(self.outputs)).astype(np.float32)

    def overruled(self, said: Forecast, shares: Array, targets: Array) -> Forecast:
        return Forecast(said.values + shares[:, None] * (self.encoded(targets) - said.values))

    def doubts(self, said: Forecast, through: Pass) -> Array:
        return (said.values * (1 - said.values)).sum(axis=1)

    def label_error(self, said: Forecast, targets: Array) -> Array:
        """Of the label whose presence or absence is the most surprising, beside its rate."""
        chances, has = said.values.clip(1e-6, 1 - 1e-6), unpacked(targets, self.outputs)
        return np.where(has, logit(self._rates()) - logit(chances), logit(chances)).max(axis=1)

    def mistakes(self, said: Forecast, targets: Array) -> tuple[Array, Array, Array]:
        rows, claims = np.nonzero(said.values >= 0.5)
        return rows, claims, ~unpacked(targets, self.outputs)[rows, claims]

    def involves(self, targets: Array, output: int) -> Array:
        return (targets[:, output // 8] >> output % 8 & 1).astype(bool)

    def observed(self, targets: Array, expected: Array, output: int) -> Array:
        return self.involves(targets, output)

    def _is_late(self) -> Array:
        """Whether each label came into use along the way, and was not just too rare to be seen."""
        return (self.counts - 1) * self.firsts > OVERDUE * (self.exposures + 1)

    def _was_asked(self, sample: Sample) -> Array:
        """That a row lacks a label says nothing if nobody gave that label then."""
        asked = sample.positions[:, None] >= self.firsts * self._is_late()
        return (asked | unpacked(sample.targets, self.outputs)).astype(np.float32)

    def _rates(self) -> Array:
        rows = np.where(self._is_late(), self.exposures, self.exposures.max())
        return ((self.counts + 0.5) / (rows + 1)).clip(1e-6, 1 - 1e-6)

    def _usual(self) -> float:
        """About how many labels a row has."""
        return max(float(self._rates().sum()), 1)

    def _probabilities(self, outputs: Array) -> Array:
        return _sigmoid(self.sharpness * outputs + np.float32(logit(self._rates()) + self.offsets))

    def _weights(self, sample: Sample) -> Array:
        weights = sample.weights * sample.shares
        return (weights / (weights.sum() + 1e-30)).astype(np.float32)[:, None] * self._was_asked(
            sample
        )

    def _count(self, targets: Array, weights: Array) -> None:
        self.counts = np.maximum(self.counts + weights @ unpacked(targets, self.outputs), 0)
        self.exposures = np.maximum(self.exposures + weights.sum() * (self.firsts > 0), self.counts)

    def _resize(self, size: int) -> None:
        self.counts, self.exposures, self.firsts, self.offsets = (
            grown(array, size) for array in (self.counts, self.exposures, self.firsts, self.offsets)
        )

    def prepare(self, state: State) -> None:
        self._resize(*shape_of(state, "counts", 1))

    def verify(self) -> None:
        are_counts = (self.counts >= 0).all() and (self.exposures >= 0).all()
        require(self.sharpness > 0 and are_counts, "a count is negative")
        require(self.outputs < NO_LABEL and 0 < self.threshold < 1, "the labels are misshapen")


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))  # several times as fast as SciPy's
