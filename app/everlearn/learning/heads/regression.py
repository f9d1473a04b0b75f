"""One or more amounts for each row: Huber's loss on scaled targets, and conformal intervals."""

import copy
from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Forecast, Sample
from everlearn.learning.checkpoint import State, require, shape_of
from everlearn.learning.config import Settings
from everlearn.learning.features.scaling import Scaler, measure
from everlearn.learning.heads.base import Gradient, Head, HeldOut, Pass
from everlearn.learning.heads.uncertainty import Uncertainty

HUBER = 4  # Huber's delta, in spreads of the target
WILD = 1e4  # a target this many spreads away teaches nothing until the scale has followed
INTERVAL = np.array([0.05, 0.95])


class Regression(Head):
    STORED: ClassVar = {
        "scaler": "scaler",
        "slopes": "slopes",
        "offsets": "offsets",
        "signed": "signed",
        "uncertainty": "uncertainty",
    }

    slopes: Array
    offsets: Array
    signed: Array

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.rate *= self.tuning.amounts_rate
        self.scaler = Scaler(self.tuning.scale_slack)
        self._resize(0)

    @property
    def outputs(self) -> int:
        return len(self.slopes)

    @property
    def can_answer(self) -> bool:
        return self.outputs > 0

    @property
    def columns(self) -> int:
        return len(self.uncertainty.trends)

    def no_targets(self) -> Array:
        return np.zeros((0, self.outputs))

    def make_room(self, targets: Array) -> None:
        if not self.outputs:
            self._resize(targets.shape[1])

    def are_known(self, targets: Array) -> bool:
        return not np.isinf(targets).any()

    def observe(self, targets: Array, weights: Array, positions: Array) -> None:
        self.signed = self.signed | (targets < 0).any(axis=0)

    def follow(self, targets: Array, last_layers: list[Array]) -> None:
        centre, scale = self.scaler.centre, self.scaler.scale
        self.scaler.follow(*measure(targets))
        ratio, shift = scale / self.scaler.scale, (centre - self.scaler.centre) / self.scaler.scale
        sane = (ratio < 8) & (np.abs(shift) < 8)  # after a larger jump, start from zero
        for layer in last_layers:
            layer *= np.float32(np.where(sane, ratio, 0))
        self.offsets = np.where(sane, self.offsets * ratio + shift * (1 - self.slopes), 0)
        for layer in last_layers:
            layer[:, 0] += np.float32(np.where(sane, shift, 0))

    def gradient(self, sample: Sample) -> Gradient:
        targets = self.encoded(sample.targets)

        def at(outputs: Array, rows: slice) -> Array:
            error = outputs - targets[rows]
            return np.where(np.abs(error) < WILD, error.clip(-HUBER, HUBER), np.float32(0))

        return at

    def calibrate(self, held: HeldOut) -> None:
        """Fit a line from each output to its target. It shrinks outputs that are mostly noise."""
        errors, weights = self._errors(held, held.outputs)
        rows = np.count_nonzero(weights, axis=0)
        trust = rows**2 / (rows**2 + self.tuning.few_rows**2)
        mean, bias = ((weights * part).sum(axis=0) for part in (held.outputs, errors))
        centred = held.outputs - mean
        change = (weights * centred * errors).sum(0) / ((weights * centred**2).sum(0) + 1e-9)
        change = trust * change.clip(-1, 0.2)
        self.slopes, self.offsets = 1 + change, trust * bias - change * mean

    def faded(self, share: float) -> "Regression":
        twin = copy.copy(self)
        twin.slopes, twin.offsets = (
            self.slopes + share * (1 - self.slopes),
            self.offsets * (1 - share),
        )
        return twin

    def fit_uncertainty(self, held: HeldOut) -> None:
        targets = self.encoded(held.sample.targets).clip(-WILD, WILD)
        self.uncertainty.fit(held, self._calibrated(held.outputs), targets)

    def loss(self, held: HeldOut, outputs: Array) -> float:
        errors, weights = self._errors(held, self._calibrated(outputs))
        return float((weights * errors**2).sum(axis=0).mean())

    def expected(self, through: Pass) -> Array:
        return self._calibrated(through.outputs.mean(axis=0)) + self.uncertainty.trend(through)

    def encoded(self, targets: Array) -> Array:
        return self.scaler(targets).clip(-1e6, 1e6).astype(np.float32)

    def residuals(self, expected: Array, targets: Array) -> Array:
        errors = (self.encoded(targets) - expected).clip(-HUBER, HUBER)
        return np.stack([np.nan_to_num(errors), ~np.isnan(errors)], axis=1)

    def corrected(self, expected: Array, residuals: Array, prior: Array) -> Array:
        return expected + residuals[..., 0, :] / (prior + residuals[..., 1, :])

    def losses(self, expected: Array, targets: Array) -> Array:
        return np.nansum(np.minimum(np.abs(expected - self.encoded(targets)), HUBER), axis=-1)

    def forecast(self, expected: Array, through: Pass) -> Forecast:
        values = self._unscaled(expected[..., None])[..., 0]
        return Forecast(values, self.quantiles(expected, through, INTERVAL))

    def quantiles(self, expected: Array, through: Pass, levels: Array) -> Array:
        """At rising levels: (rows, outputs, levels)."""
        errors = np.maximum.accumulate(
            self.uncertainty.quantiles(expected, through, levels), axis=2
        )
        return self._unscaled(expected[..., None] + errors)

    def decided(self, said: Forecast) -> Array:
        return said.values

    def output_weights(self, said: Forecast) -> Array:
        return np.ones(said.values.shape, np.float32)

    def overruled(self, said: Forecast, shares: Array, targets: Array) -> Forecast:
        targets, shares = np.where(np.isnan(targets), said.values, targets), shares[:, None]
        values = (1 - shares) * said.values + shares * targets
        shifts, spreads = (values - said.values)[..., None], (said.intervals, said.quantiles)
        return Forecast(values, *(self._floored(s + shifts) for s in spreads if s is not None))

    def doubts(self, said: Forecast, through: Pass) -> Array:
        """The members' disagreement (query by committee). A wide interval may be mere noise."""
        return through.outputs.std(axis=0).mean(axis=1)

    def label_error(self, said: Forecast, targets: Array) -> Array:
        assert said.intervals is not None
        widths = np.ptp(said.intervals, axis=-1) + 1e-3 * self.scaler.scale
        return np.nan_to_num(np.abs(targets - said.values) / widths).max(axis=1) - 1

    def mistakes(self, said: Forecast, targets: Array) -> tuple[Array, Array, Array]:
        assert said.intervals is not None
        rows, outputs = np.nonzero(~np.isnan(targets))
        outside = (targets < said.intervals[..., 0]) | (targets > said.intervals[..., 1])
        return rows, outputs, outside[rows, outputs]

    def are_right(self, said: Forecast, targets: Array) -> Array:
        """An amount is right if it is within its interval."""
        rows, _, wrong = self.mistakes(said, targets)
        return np.bincount(rows, wrong, len(targets)) == 0

    def note_mistakes(self, wrong: Array) -> None:
        self.uncertainty.adapt(wrong, 1 - float(np.ptp(INTERVAL)))

    def coordinates(self, targets: Array) -> Array:
        return self.encoded(targets).clip(-8, 8)

    def involves(self, targets: Array, output: int) -> Array:
        return ~np.isnan(targets[:, output])

    def observed(self, targets: Array, expected: Array, output: int) -> Array:
        return (self.encoded(targets) - expected)[:, output]

    def _unscaled(self, amounts: Array) -> Array:
        return self._floored(amounts * self.scaler.scale[:, None] + self.scaler.centre[:, None])

    def _floored(self, amounts: Array) -> Array:
        return np.maximum(amounts, np.where(self.signed, -np.inf, 0)[:, None])

    def _calibrated(self, outputs: Array) -> Array:
        return (outputs * self.slopes + self.offsets).astype(np.float32)

    def _errors(self, held: HeldOut, outputs: Array) -> tuple[Array, Array]:
        """Bounded errors, and weights that add up to 1 over each output's taught rows."""
        errors = (self.encoded(held.sample.targets) - outputs).clip(-2 * HUBER, 2 * HUBER)
        weights = (held.sample.weights * held.sample.shares)[:, None] * ~np.isnan(errors)
        return np.nan_to_num(errors), weights / (weights.sum(axis=0) + 1e-30)

    def _resize(self, outputs: int) -> None:
        self.scaler.widen(outputs)
        self.slopes, self.offsets = np.ones(outputs), np.zeros(outputs)
        self.signed = np.zeros(outputs, bool)  # whether each target has ever been negative
        self.uncertainty = Uncertainty(outputs)

    def prepare(self, state: State) -> None:
        self._resize(*shape_of(state, "slopes", 1))

    def verify(self) -> None:
        require(len(self.scaler.scale) == self.outputs, "an output has no scale")
