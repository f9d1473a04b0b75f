"""Turns a row's numbers into the network's dense inputs."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array, Features, rows_of
from everlearn.learning.checkpoint import Part, State, require, shape_of
from everlearn.learning.config import Tuning
from everlearn.learning.features.dates import YEAR
from everlearn.learning.features.scaling import LARGEST, Scaler, measure, rounded

MOST_COLUMNS = 1 << 16
MEASURED = 100_000  # values that scales are taken from
FAR = 6  # spreads from the centre, where a column's linear input ends


class Inputs(Part):
    """The inputs are [1 | each column, scaled | some columns' logarithms | Fourier features].

    A logarithm, which is linear near the crowded middle of its column, tells 1 from 10 among
    millions. Fourier features are cosines of it, and let a small network draw fine detail. All are
    zero for an absent value, and no value makes every cosine zero. A column's inputs are fixed
    when it is first taken up.
    """

    STORED: ClassVar = {
        "columns": "columns",
        "fields": "fields",
        "scaler": "scaler",
        "bounds": "bounds",
        "log_columns": "logged",
        "log_scaler": "log_scaler",
        "fourier_logs": "waved",
        "fourier_frequencies": "frequencies",
        "fourier_phases": "phases",
    }

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.columns = np.zeros(0, np.int64)  # those of the features that have been taken up
        self.fields = np.zeros(0, np.int64)  # for each: the first column of those sharing its gain
        self.bounds = np.zeros((2, 0))  # for each: the least and the most taught
        self.logged = np.zeros(0, np.int64)  # places in `columns`
        self.waved = np.zeros(0, np.int64)  # places in `logged`
        self.frequencies, self.phases = np.zeros((2, 0), np.float32)
        self.scaler, self.log_scaler = Scaler(tuning.scale_slack), Scaler(tuning.scale_slack)

    @property
    def sizes(self) -> Array:
        return np.array([1, len(self.columns), len(self.logged), len(self.waved)])

    @property
    def sources(self) -> Array:
        """Which gain each input has. Fourier features have their own, apart from their column's."""
        gains = 1 + 2 * self.fields
        return np.concatenate([[0], gains, gains[self.logged], gains[self.logged[self.waved]] + 1])

    @property
    def fine_scale(self) -> Array:
        """Each column's spread where its values are most crowded."""
        scale = self.scaler.scale.copy()
        scale[self.logged] = np.minimum(scale[self.logged], self.log_scaler.scale)
        return scale

    def values(self, features: Features) -> Array:
        """The columns that have been taken up, unscaled, with NaN where absent."""
        numbers = features.numbers
        if isinstance(numbers, np.ndarray):
            return numbers[:, : len(self.columns)]
        places = np.full(max(numbers.shape[1], self.columns.max(initial=0) + 1), len(self.columns))
        places[self.columns] = np.arange(len(self.columns))
        values = np.full((len(features), len(self.columns) + 1), np.nan)
        values[rows_of(numbers), places[numbers.indices]] = numbers.data
        return values[:, :-1]

    def __call__(self, values: Array) -> Array:
        """The networks' inputs. A value beyond the taught range is clipped to it."""
        low, high = self.bounds.astype(values.dtype)
        values = np.minimum(np.maximum(values, low), high)
        waves = (linear := 1 + len(self.columns)) + len(self.logged)
        inputs = np.empty((len(values), waves + len(self.waved)), np.float32)
        inputs[:, 0], inputs[:, 1:linear] = 1, self.scaler(values).clip(-FAR, FAR)
        if len(self.logged):
            logs = inputs[:, linear:waves] = self.logarithms(values)
            inputs[:, waves:] = np.cos(logs.take(self.waved, 1) * self.frequencies + self.phases)
        return absent_as_zero(inputs)

    def logarithms(self, values: Array) -> Array:
        return compressed(self.log_scaler(values.take(self.logged, 1)))

    def untaken(self, features: Features) -> Array:
        """How many of these rows have each column, or 0 for one that has been taken up."""
        numbers = features.numbers
        if isinstance(numbers, np.ndarray):
            counts = np.full(numbers.shape[1], len(features))
        else:
            counts = np.bincount(numbers.indices[~np.isnan(numbers.data)], None, numbers.shape[1])
        counts[self.columns] = 0
        return counts

    def take_up(self, sample: Features, rng: np.random.Generator) -> None:
        """Give inputs to new columns. A list slows every row, so it must be common to get any."""
        groups = np.array(sample.groups, np.int64)
        widths, firsts = groups.repeat(groups), (groups.cumsum() - groups).repeat(groups)
        new = np.flatnonzero(self.untaken(sample) >= np.minimum(widths / 8, len(sample) / 2))
        if not len(new):
            return
        tuning, places = self.tuning, len(self.columns) + np.arange(len(new))
        # The fewer the columns, the more extra inputs each can have.
        crowd = np.maximum(widths[new], len(self.logged) + (widths[new] == 1).sum())
        extras = np.where(widths[new] == 1, 2, 0).clip(tuning.numeric_features // crowd, 8)
        extras *= tuning.numeric_features > 0
        waves = extras[extras > 0] - 1
        pitch = np.concatenate([[], *((np.arange(n) + 0.5) / n for n in waves)])
        low, high = tuning.frequencies

        self.waved = np.append(self.waved, len(self.logged) + np.arange(len(waves)).repeat(waves))
        self.frequencies = np.append(self.frequencies, np.float32(low * (high / low) ** pitch))
        self.phases = np.append(self.phases, 2 * np.pi * rng.random(len(pitch), np.float32))
        self.logged = np.append(self.logged, places[extras > 0])
        self.columns = np.append(self.columns, new)
        self.fields = np.append(self.fields, np.where(extras, places, places - (new - firsts[new])))
        self.bounds = np.hstack([self.bounds, np.tile([[LARGEST], [-LARGEST]], len(new))])
        self.scaler.widen(len(self.columns))
        self.log_scaler.widen(len(self.logged))

    def follow(self, sample: Features) -> None:
        """Keep the scales near a sample's."""
        values = self.values(sample)
        # Less than a year of dates cannot tell a trend from a season, so it is kept faint.
        least = YEAR * np.isin(self.columns, sample.dates)
        centre, spread = measure(values[: 1 + MEASURED // max(values.shape[1], 1)])
        self.scaler.follow(centre, np.maximum(spread, least))
        centre, spread = measure(values[:, self.logged], zoom=True)
        self.log_scaler.follow(centre, np.maximum(spread, least[self.logged]))

    def observe(self, features: Features) -> None:
        """Stretch the bounds over new rows, rounding outwards so as to reveal no row's value."""
        values = self.values(features)
        ends = np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])
        scale = np.fmax(self.fine_scale, np.abs(ends - self.scaler.centre) / 2)
        low, high = rounded(ends + scale * [[-1 / 32], [1 / 32]], scale)
        bounds = np.stack([np.fmin(self.bounds[0], low), np.fmax(self.bounds[1], high)])
        self.bounds = bounds.clip(-LARGEST, LARGEST)

    def beyond(self, values: Array) -> Array:
        """By how many spreads each value is outside the bounds, and on which side."""
        return absent_as_zero((values - values.clip(*self.bounds)) / self.scaler.scale)

    def prepare(self, state: State) -> None:
        (width,), (logs,), (waves,) = (
            shape_of(state, key, 1) for key in ("columns", "log_columns", "fourier_logs")
        )
        self.columns, self.fields = np.zeros((2, width), np.int64)
        self.bounds, self.logged = np.zeros((2, width)), np.zeros(logs, np.int64)
        self.waved = np.zeros(waves, np.int64)
        self.frequencies, self.phases = np.zeros((2, waves), np.float32)

    def verify(self) -> None:
        width, logs = len(self.columns), len(self.logged)
        ranges = (self.columns, MOST_COLUMNS), (self.fields, width), (self.logged, width)
        fits = all((places < end).all() for places, end in (*ranges, (self.waved, logs)))
        sizes = len(self.scaler.scale), len(self.log_scaler.scale)
        require(fits and sizes == (width, logs), "an input has no column")


def compressed(scaled: Array) -> Array:
    """Linear near zero, and logarithmic further out."""
    return 1.5 * np.arcsinh(scaled.clip(-1e4, 1e4).astype(np.float32) / 1.5)


def absent_as_zero(values: Array) -> Array:
    if np.isnan(np.vdot(values, values)):
        values[np.isnan(values)] = 0
    return values
