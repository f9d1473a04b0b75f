"""Centres and scales columns so that neither outliers nor a slow drift upset the network."""

from typing import ClassVar

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, require, shape_of

TAIL = 0.02  # share of a sample, at each end, that is pulled in before it is measured
LARGEST = float(np.finfo(np.float32).max)


def measure(sample: Array, *, zoom: bool = False) -> tuple[Array, Array]:
    """Each column's centre (NaN if it is absent) and spread (0 if it does not vary).

    With `zoom`, a column with heavy tails is measured where its values are most crowded.
    """
    columns = np.sort(sample.T).astype(np.float64).clip(-LARGEST, LARGEST)  # NaN sorts last
    present = ~np.isnan(columns)
    count, each = present.sum(axis=1), np.arange(len(columns))
    cut = np.where(count > 4, np.ceil(TAIL * count), 0).astype(np.intp)
    inner = columns.clip(columns[each, cut, None], columns[each, count - 1 - cut, None])
    quartiles = inner[each[:, None], (count[:, None] - 1) * np.arange(5) // 4]
    with np.errstate(invalid="ignore"):
        centre = inner.sum(axis=1, where=present) / count
        spread = np.sqrt(((inner - centre[:, None]) ** 2).sum(axis=1, where=present) / count)

    # A column that is mostly the same, such as a flag or a pixel, is measured by how far it
    # goes when it does move. Its standard deviation would make each rare move a huge one.
    flat = np.flatnonzero((np.diff(quartiles) == 0).any(axis=1))
    gaps = np.abs(columns[flat] - quartiles[flat, 2, None])
    moves = (gaps > 0).sum(axis=1)
    usual = np.sort(np.nan_to_num(gaps))[np.arange(len(flat)), -1 - moves // 2]
    spread[flat] = np.maximum(spread[flat] * (moves > 0), usual / 2)

    if zoom:
        widths = np.diff(quartiles)
        widths[~(widths > 0) | (count[:, None] < 32)] = np.inf
        tight = widths.argmin(axis=1)
        kept = np.minimum(1, 4 * widths[each, tight] / (spread + 1e-300))
        centre += (1 - kept) * (quartiles[each, tight] - centre)
        spread *= kept
    return centre, spread


class Scaler(Part):
    """It moves as little as it can, because each move changes what the trained weights mean."""

    STORED: ClassVar = {"centre": "centre", "scale": "scale", "last": "last"}

    def __init__(self, slack: float) -> None:
        self.slack = slack
        self.centre, self.scale = np.zeros(0), np.ones(0)
        self.last = np.zeros((2, 0))  # the centres and spreads last measured

    def widen(self, width: int) -> None:
        self.centre, self.scale = grown(self.centre, width), grown(self.scale, width, 1)
        self.last = grown(self.last, width, axis=1)

    def follow(self, centre: Array, spread: Array) -> None:
        """Move towards a measurement, if the last one agrees with it or it is very far off."""
        is_first = self.last[1] <= 0
        guess = np.where(
            is_first, 2 ** np.round(np.log2(np.fmax(np.abs(centre) / 8, 1))), self.scale
        )
        size = np.where(spread > 0, spread, guess).clip(1e-30)
        # The centre of one row is that row, which must not outlive its erasure. So it is rounded.
        centre = np.where(np.isnan(centre), self.centre, rounded(centre, size))
        measured = np.stack([centre, size])
        agreed = np.median([(self.centre, self.scale), self.last, measured], axis=0)
        alone = is_first | (np.abs(np.log(size / self.scale)) > np.log(16))
        centre, size = np.where(alone, measured, agreed)
        self.last = measured * [np.ones(len(size)), ~is_first | (spread > 0)]

        slack = np.where(is_first, 1, self.slack)
        self.scale = self.scale.clip(size / slack, size * slack)
        reach = (slack - 1) * self.scale
        self.centre = self.centre.clip(centre - reach, centre + reach)

    def __call__(self, values: Array, columns: slice | Array = slice(None)) -> Array:
        """`values` holds just those columns."""
        with np.errstate(over="ignore"):
            scaled = values - self.centre[columns].astype(values.dtype)
            scaled /= self.scale[columns].astype(values.dtype)
        return scaled

    def prepare(self, state: State) -> None:
        self.widen(*shape_of(state, "centre", 1))

    def verify(self) -> None:
        require((self.scale > 0).all(), "a scale is not positive")


def rounded(values: Array, scale: Array) -> Array:
    grid = 2 ** np.floor(np.log2(scale / 32))
    return np.round(values / grid) * grid
