"""Shifting is on only where it cannot change the answer."""

from dataclasses import replace

import numpy as np

from learning.pupil import QUICK, Pupil


def peaks(rng, centres, breadth):
    x = np.exp(-np.square((np.arange(128) - centres[:, None]) / breadth))
    return x + 0.02 * rng.standard_normal(x.shape)


def test_lists_are_shifted_only_if_they_resemble_themselves_shifted():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    smooth = peaks(rng, 30 + 60 * y + 5 * rng.standard_normal(600), 12)
    shuffled = smooth[:, rng.permutation(128)]
    found = [Pupil().teach(x, y).learner.ensemble.lags for x in (smooth, shuffled)]
    assert [lags.max() > 0 for lags in found] == [True, False]


def test_shifting_stays_off_for_spectra_whose_class_is_the_place_of_a_peak():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=1500)
    x = 2 * peaks(rng, 60 + y, 3) + peaks(rng, rng.uniform(0, 128, 1500), 50)
    heedless = Pupil(tuning=replace(QUICK, shift_tolerance=1e9)).teach(x[:1000], y[:1000])
    assert heedless.learner.ensemble.lags.any()
    pupil = Pupil().teach(x[:1000], y[:1000]).settle()
    assert not pupil.learner.ensemble.lags.any()
    assert pupil.accuracy(x[1000:], y[1000:]) > 0.98
