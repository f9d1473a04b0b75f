"""Turns dense features into what the first layer sees: [1 | scaled columns | waves]."""

import copy

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved
from everlearn.learning.scaling import Scaler, measure

LONG_LIST = 64  # a list this long may be pixels or an embedding; its columns get no waves
WAVES = 64  # shared among the columns of the first batch
MOST_WAVES = 256
FREQUENCY = 2.0
LIMIT = 30.0  # scaled values are cut off here
BEND = 2.0  # and grow like a logarithm from about here


class Inputs(Saved):
    """Waves are cosines of single columns. They let a small network draw fine detail, and as
    they are silent for an absent value they also tell it from any number."""

    SAVED = ("scaler", "alike", "wave_columns", "frequencies", "phases")

    def __init__(self, width: int = 0, waves: int = 0) -> None:
        self.scaler = Scaler(width, np.float32)
        self.alike = np.zeros(width, bool)  # columns of one kind, which share a scale
        self.wave_columns = np.zeros(waves, np.int64)
        self.frequencies = np.zeros(waves, np.float32)
        self.phases = np.zeros(waves, np.float32)

    @property
    def width(self) -> int:
        return len(self.alike)

    @property
    def size(self) -> int:
        return self.width + len(self.wave_columns)

    def widen(self, groups: tuple[int, ...], rng: np.random.Generator) -> None:
        single = np.flatnonzero(np.repeat(groups, groups) < LONG_LIST)
        each = int(np.clip(WAVES // max(len(single), 1), 1, 8))
        columns = np.repeat(single[single >= self.width], each)
        columns = columns[: MOST_WAVES - len(self.wave_columns)]
        frequencies = BEND * FREQUENCY * rng.standard_normal(len(columns), np.float32)
        phases = 2 * np.pi * rng.random(len(columns), np.float32)
        self.wave_columns = np.concatenate([self.wave_columns, columns])
        self.frequencies = np.concatenate([self.frequencies, frequencies])
        self.phases = np.concatenate([self.phases, phases])
        self.alike = np.pad(self.alike, (0, sum(groups) - self.width))
        self.scaler.widen(self.width)

    def fit(self, sample: Array, groups: tuple[int, ...], pull: float) -> None:
        centre, spread = measure(sample)
        self.alike = np.zeros(self.width, bool)
        for end, width in zip(np.cumsum(groups), groups, strict=True):
            group = slice(end - width, end)
            if width >= LONG_LIST:
                usual, widest = np.quantile(spread[group], [0.75, 0.99])
                if widest <= 4 * usual:
                    self.alike[group], spread[group] = True, usual
        self.scaler.follow(centre, BEND * spread, np.maximum(pull, 0.1 * self.alike))

    def scaled(self, dense: Array) -> Array:
        """Columns of about unit spread, NaN where absent."""
        with np.errstate(over="ignore"):
            values = dense - self.scaler.centre
            values /= self.scaler.scale
        if self.width > MOST_WAVES:
            return values.clip(-3, 3, out=values)
        return np.arcsinh(values.clip(-LIMIT, LIMIT, out=values), out=values)

    def __call__(self, dense: Array) -> Array:
        values = self.scaled(dense)
        result = np.empty((len(dense), 1 + self.size), np.float32)
        result[:, 0] = 1
        np.multiply(values, BEND, out=result[:, 1 : 1 + self.width])
        if len(self.wave_columns):
            angles = values.take(self.wave_columns, axis=1)
            angles *= self.frequencies
            angles += self.phases
            np.cos(angles, out=result[:, 1 + self.width :])
        np.copyto(result, 0, where=np.isnan(result))
        return result

    def frozen(self) -> "Inputs":
        twin = copy.copy(self)
        twin.scaler = copy.copy(self.scaler)
        return twin
