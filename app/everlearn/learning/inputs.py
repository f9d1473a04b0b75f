"""Turns dense features into what the first layer sees: [1 | scaled columns | waves]."""

import copy

import numpy as np

from everlearn.learning.batch import Array, Features
from everlearn.learning.saved import Saved
from everlearn.learning.scaling import Scaler, measure

LONG_LIST = 64  # a list this long may be pixels or an embedding; its columns get no waves
WIDE = 256  # columns; beyond this, bending each one costs too much
WAVES = 64  # shared among the columns of the first batch
MOST_WAVES = 192
FREQUENCIES = 0.4, 4.0
AMPLITUDE = 0.8
BEND = 1.5  # scaled values grow like a logarithm from about here


class Inputs(Saved):
    """Waves are cosines of single columns. They let a small network draw fine detail, and as
    they are silent for an absent value they also tell it from any number."""

    SAVED = ("scaler", "wave_columns", "frequencies", "phases")

    def __init__(self, width: int = 0, waves: int = 0) -> None:
        self.scaler = Scaler(width, np.float32)
        self.wave_columns = np.zeros(waves, np.int64)
        self.frequencies = np.zeros(waves, np.float32)
        self.phases = np.zeros(waves, np.float32)

    @property
    def width(self) -> int:
        return len(self.scaler.scale)

    @property
    def size(self) -> int:
        return self.width + len(self.wave_columns)

    def widen(self, groups: tuple[int, ...], rng: np.random.Generator) -> None:
        single = np.flatnonzero(np.repeat(groups, groups) < LONG_LIST)
        each = int(np.clip(WAVES // max(len(single), 1), 1, 8))
        columns = np.repeat(single[single >= self.width], each)
        columns = columns[: max(0, MOST_WAVES - len(self.wave_columns))]
        steps = (np.arange(len(columns)) % each + 0.5) / each  # evenly spread in pitch
        frequencies = (FREQUENCIES[0] ** (1 - steps) * FREQUENCIES[1] ** steps).astype(np.float32)
        phases = 2 * np.pi * rng.random(len(columns), np.float32)
        self.wave_columns = np.concatenate([self.wave_columns, columns])
        self.frequencies = np.concatenate([self.frequencies, frequencies])
        self.phases = np.concatenate([self.phases, phases])
        self.scaler.widen(sum(groups))

    def fit(self, sample: Features, pull: float) -> slice:
        """Follow a sample's scales. Returns the longest list whose columns are of one kind."""
        centre, spread, pulls = np.zeros(self.width), np.zeros(self.width), np.zeros(self.width)
        single, longest = np.ones(self.width, bool), slice(0, 0)
        for end, width in zip(np.cumsum(sample.groups).tolist(), sample.groups, strict=True):
            if width >= LONG_LIST:
                group = slice(end - width, end)
                centre[group], spread[group] = measure(sample.dense[:96, group])
                usual, widest = np.quantile(spread[group], [0.75, 0.99])
                if widest <= 4 * usual:  # pixels or an embedding: a faint column stays faint
                    single[group], spread[group], pulls[group] = False, usual, 0.1
                    longest = max(longest, group, key=lambda part: part.stop - part.start)
        centre[single], spread[single] = measure(sample.dense[:, single], zoom=True)
        # The centre of one row is that row, which must not outlive its erasure. So it is rounded.
        unknown = (spread == 0) & (self.scaler.last[1] == 0)
        spread[unknown] = np.fmax(np.abs(centre[unknown]) / 8, 1)
        grid = 2 ** np.floor(np.log2(np.where(spread > 0, spread, self.scaler.scale) / 16))
        centre = (np.round(centre / grid) * grid).clip(-3e38, 3e38)
        self.scaler.follow(centre, spread, np.maximum(pull, pulls))
        return longest

    def scaled(self, dense: Array, columns: slice | Array = slice(None)) -> Array:
        """Columns of about unit spread, NaN where absent. `dense` holds just those columns."""
        with np.errstate(over="ignore"):
            values = dense - self.scaler.centre[columns]
            values /= self.scaler.scale[columns]
        if self.width > WIDE:
            return values.clip(-8, 8, out=values)
        if len(values) < 8:
            return BEND * np.arcsinh(np.minimum(np.maximum(values, -1e4), 1e4) / BEND)
        size = np.abs(values)  # the same, in more calls but far faster for each
        size[size > 1e4] = 1e4
        size += np.sqrt(size * size + BEND**2)
        return np.copysign(BEND * np.log(size / BEND), values)

    def expanded(self, values: Array) -> Array:
        result = np.empty((len(values), 1 + self.size), np.float32)
        result[:, 0] = 1
        result[:, 1 : 1 + self.width] = values
        if len(self.wave_columns):
            angles = values.take(self.wave_columns, axis=1)
            angles *= self.frequencies
            angles += self.phases
            np.multiply(np.cos(angles), AMPLITUDE, out=result[:, 1 + self.width :])
        return absent_as_zero(result)

    def __call__(self, dense: Array) -> Array:
        return self.expanded(self.scaled(dense))

    def frozen(self) -> "Inputs":
        twin = copy.copy(self)
        twin.scaler = copy.copy(self.scaler)
        return twin


def absent_as_zero(values: Array) -> Array:
    if np.isnan(np.vdot(values, values)):
        values[np.isnan(values)] = 0
    return values
