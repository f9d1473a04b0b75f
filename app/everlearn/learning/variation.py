"""Varies rows each time they are taught, so that a few remembered ones stand for many."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.inputs import WIDE, Inputs, absent_as_zero
from everlearn.learning.saved import Saved

DROPOUT = 3 / 16
LAGS = 4
RESEMBLANCE = 0.5  # how well a list must match itself, shifted, for that shift to be used
STILL = 4  # rows left unshifted for every 2 * LAGS shifted
WHOLE = 0.6  # the share of shifts that go all the way, and not half


class Variation(Saved):
    """Numbers get a little noise. A long list whose columns largely repeat one another, such
    as pixels or an embedding, bears much more: it is shifted, and part of it is dropped."""

    SAVED = ("span", "lags")

    def __init__(self) -> None:
        self.span = np.zeros(2, np.int64)  # where that list starts and stops
        self.lags = np.zeros(LAGS, np.int64)

    def fit(self, values: Array, span: slice) -> None:
        """Study a sample of scaled rows, in which `span` is a long list."""
        self.span[:] = self.lags[:] = 0
        rows = absent_as_zero(values[:, span].copy())
        count, width = rows.shape
        if count < 4 or not width:
            return
        products = rows @ rows.T
        lengths = products.diagonal().astype(np.float64)
        overlap = (np.square(products, dtype=np.float64).sum() - lengths @ lengths) / (count - 1)
        if overlap * width <= 3 * count * lengths.mean() ** 2:  # 1 for independent columns
            return
        self.span[:] = span.start, span.stop
        power = np.square(np.abs(np.fft.rfft(rows))).sum(axis=0)
        likeness = np.fft.irfft(power)[: width // 4]
        lags = 1 + np.argsort(-likeness[1:], kind="stable")[:LAGS]
        self.lags[:] = lags * (likeness[lags] > RESEMBLANCE * likeness[0])

    def __call__(
        self, inputs: Inputs, dense: Array, noise: Array, rng: np.random.Generator
    ) -> Array:
        """What the first layer sees of these rows. `dense` is overwritten."""
        span = slice(*self.span.tolist())
        if self.lags.any():
            self._shift(dense[:, span], rng)
        values = inputs.scaled(dense)
        if inputs.width <= WIDE and noise.any():
            values += (rng.random(values.shape, np.float32) - 0.5) * (12**0.5 * noise)
        if span.stop:
            rows = values[:, span]
            dice = rng.bit_generator.random_raw(rows.size // 8 + 1).view(np.uint8)[: rows.size]
            rows *= dice.reshape(rows.shape) >= int(256 * DROPOUT)
            rows *= 1 / (1 - DROPOUT)
        return inputs.expanded(values)

    def _shift(self, rows: Array, rng: np.random.Generator) -> None:
        lags = rng.permutation([*self.lags, *-self.lags, *[0] * STILL]).tolist()
        for first, lag in enumerate(lags):
            some = rows[first :: len(lags)]
            if lag:
                to, origin = (
                    (some[:, lag:], some[:, :-lag]) if lag > 0 else (some[:, :lag], some[:, -lag:])
                )
                to += (1 if rng.random() < WHOLE else 0.5) * (origin - to)
