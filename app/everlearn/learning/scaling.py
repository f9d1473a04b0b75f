"""Centres and scales columns so that neither outliers nor a slow drift upset the network."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved

TAIL = 0.02  # share of a sample, at each end, that is pulled in before it is measured
SLACK = 1.4  # a scale may be wrong by this factor before it moves
CROWDED = 4.0  # a spread is at most this many times the width of the most crowded quarter


def measure(sample: Array, *, zoom: bool = False) -> tuple[Array, Array]:
    """Each column's centre (NaN if it is absent) and spread (0 if it does not vary).

    With `zoom`, a column with heavy tails is measured where its values are most crowded.
    """
    columns = np.sort(sample.T).astype(np.float64)  # NaN sorts last
    present = ~np.isnan(columns)
    count, each = present.sum(axis=1), np.arange(len(columns))
    cut = np.where(count > 4, np.ceil(TAIL * count), 0).astype(np.intp)
    low, high = columns[each, cut], columns[each, count - 1 - cut]
    inner = np.clip(columns, low[:, None], high[:, None])
    with np.errstate(invalid="ignore"):
        centre = inner.sum(axis=1, where=present) / count
        spread = np.sqrt(((inner - centre[:, None]) ** 2).sum(axis=1, where=present) / count)

    if zoom:
        quartiles = inner[each[:, None], (count[:, None] - 1) * np.arange(5) // 4]
        widths = np.diff(quartiles)
        widths[~(widths > 0) | (count[:, None] < 32)] = np.inf
        tight = widths.argmin(axis=1)
        kept = np.minimum(1, CROWDED * widths[each, tight] / (spread + 1e-300))
        centre += (1 - kept) * (quartiles[each, tight] - centre)
        spread *= kept

    # A column that is nearly always the same is measured by its smallest departure.
    flat = np.flatnonzero(~(high > low))
    gaps = np.abs(columns[flat] - low[flat, None])
    smallest = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
    spread[flat] = np.where(np.isfinite(smallest), smallest / 3, 0)
    return centre, spread


class Scaler(Saved):
    """Moves no further than it must, because every move shifts the ground under the weights.

    Its arrays are replaced, never changed, so a shallow copy is a frozen one.
    """

    SAVED = ("centre", "scale", "last")

    def __init__(self, width: int, dtype: type[np.floating]) -> None:
        self.centre = np.zeros(width, dtype)
        self.scale = np.ones(width, dtype)
        self.last = np.zeros((2, width))  # the centres and spreads last measured

    def widen(self, width: int) -> None:
        more = (0, width - len(self.centre))
        self.centre = np.pad(self.centre, more)
        self.scale = np.pad(self.scale, more, constant_values=1)
        self.last = np.pad(self.last, ((0, 0), more))

    def follow(self, centre: Array, spread: Array, pull: Array | float) -> None:
        """Move the share `pull` of the way to a measurement, and further if still far off."""
        dtype = self.scale.dtype
        spread = np.where(spread > 0, spread, self.scale).astype(np.float64).clip(1e-30, None)
        measured = np.stack([np.where(np.isnan(centre), self.centre, centre), spread])
        # One odd sample moves nothing, unless there was none before or it is very far off.
        agreed = np.median([(self.centre, self.scale), self.last, measured], axis=0)
        alone = (self.last[1] <= 0) | (np.abs(np.log(spread / self.scale)) > np.log(16))
        (centre, spread), self.last = np.where(alone, measured, agreed), measured

        scale = (self.scale + pull * (spread - self.scale)).clip(spread / SLACK, spread * SLACK)
        moved = self.centre + pull * (centre - self.centre)
        reach, limit = (SLACK - 1) * scale, np.finfo(dtype).max
        self.centre = moved.clip(centre - reach, centre + reach).astype(dtype)
        self.scale = scale.clip(1e-30, limit).astype(dtype)
