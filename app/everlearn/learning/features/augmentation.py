"""Varies rows each time they are trained on, so that a few remembered ones stand for many."""

import numpy as np

from everlearn.learning.batch import Array

LAGS = 4


def likely_lags(rows: Array) -> Array:
    """The distances at which a list most resembles itself, or 0 where it hardly does.

    In a signal those are the next few places, and in an image also the next line. `rows` are
    centred.
    """
    power = np.square(np.abs(np.fft.rfft(rows))).sum(axis=0)
    likeness = np.append(np.fft.irfft(power, rows.shape[1])[: rows.shape[1] // 4], [0] * (LAGS + 1))
    lags = 1 + np.argsort(-likeness[1:], kind="stable")[:LAGS]
    return lags * (likeness[lags] > likeness[0] / 2)


def shifted(values: Array, lags: Array, rng: np.random.Generator) -> Array:
    """Most rows moved along by one of the lags, either way, and wholly or by half."""
    values = values.copy()
    choices = rng.permutation([*lags, *-lags, *[0] * LAGS]).tolist()
    for first, lag in enumerate(choices):
        if lag:
            some = values[first :: len(choices)]
            ahead, behind = some[:, abs(lag) :], some[:, : -abs(lag)]
            to, origin = (ahead, behind) if lag > 0 else (behind, ahead)
            to += (0.5 + 0.5 * int(rng.integers(2))) * (origin - to)
    return values


def jittered(values: Array, spreads: Array, rng: np.random.Generator) -> Array:
    """With uniform noise of these standard deviations."""
    # Random bytes are several times faster to draw than floats.
    dice = rng.bit_generator.random_raw(values.size // 8 + 1).view(np.int8)[: values.size]
    return values + dice.reshape(values.shape) * (spreads * 3**0.5 / 128).astype(values.dtype)
