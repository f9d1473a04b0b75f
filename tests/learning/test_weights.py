"""A row counts as many rows as its sender says, within the protection against floods."""

import numpy as np
import pytest

from learning.pupil import Blobs, Pupil


@pytest.mark.parametrize("unit", [1, 1e-3, 1e6])
def test_a_thinned_majority_keeps_its_rate_in_any_unit(unit):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 2))
    rates = 1 / (1 + np.exp(3 - 1.5 * x[:, 0]))
    y = rng.random(len(x)) < rates
    sent = y | (rng.random(len(x)) < 0.1)
    pupil = Pupil(capacity=2000).teach(x[sent], y[sent], weights=unit * np.where(y, 1, 10)[sent])
    assert np.abs(pupil.settle().forecast(x).values[:, 1] - rates).mean() < 0.02


def test_heavy_rows_count_for_more_among_amounts():
    rng = np.random.default_rng(0)
    x, y = rng.random((2000, 1)), rng.integers(2, size=2000)
    pupil = Pupil("regression").teach(x, y, weights=1 + 8.0 * y).settle()
    assert pupil.error(x, 0.9) < 0.05


def test_a_few_huge_weights_take_nothing_over():
    blobs = Blobs(3)
    pupil, (x, y) = Pupil().teach(*blobs.draw(2000)).settle(), blobs.draw(5)
    pupil.teach(x, (y + 1) % 3, weights=np.full(5, 1e12), entry=1)
    assert pupil.accuracy(*blobs.draw(600)) > 0.94
    assert pupil.settle().accuracy(*blobs.draw(600)) > 0.94
