"""Probabilities are real rates."""

import numpy as np
import pytest

from everlearn.learning.config import Tuning
from learning.pupil import Pupil


def events(count, rate, seed=0):
    """Rows, whether each was an event, and its true chance of being one."""
    rng = np.random.default_rng(seed)
    y = rng.random(count) < rate
    x = rng.standard_normal((count, 3)) + np.outer(y, [1.5, 0, 0])
    return x, y, 1 / (1 + (1 / rate - 1) * np.exp(1.5**2 / 2 - 1.5 * x[:, 0]))


@pytest.mark.parametrize("rate", [0.1, 0.01])
def test_probabilities_are_the_streams_though_the_memory_is_balanced(rate):
    x, y, _ = events(12_000, rate)
    pupil = Pupil(capacity=1000, hidden=(16, 16)).teach(x, y).settle()
    assert pupil.contents["held"][1] >= min(y.sum(), 400)
    x, _, true = events(20_000, rate, seed=1)
    told = pupil.forecast(x).values[:, 1]
    assert told.mean() == pytest.approx(rate, rel=0.25)
    assert np.abs(told - true).mean() < 0.4 * rate


@pytest.mark.parametrize("events_come", ["first", "last"])
def test_probabilities_do_not_swing_with_the_order_of_late_labels(events_come):
    x, y, _ = events(6000, 0.05)
    late = 3000 + np.argsort(y[3000:] == (events_come == "last"), kind="stable")
    pupil = (
        Pupil(hidden=(16, 16))
        .teach(x[:3000], y[:3000])
        .teach(x[late], y[late], entry=100, in_order=False)
    )
    asked = events(5000, 0.05, seed=1)[0]
    assert 0.025 < pupil.forecast(asked).values[:, 1].mean() < 0.1
    assert pupil.settle().forecast(asked).values[:, 1].mean() == pytest.approx(0.05, rel=0.3)


def test_confidence_holds_on_new_rows_straight_after_an_upload():
    x, y, _ = events(12_000, 0.5)
    chances = Pupil().teach(x[:2000], y[:2000], entry=2000).forecast(x[2000:]).values
    sure = chances.max(axis=1) > 0.8
    right = chances.argmax(axis=1) == y[2000:]
    assert sure.mean() > 0.3
    assert right[sure].mean() == pytest.approx(chances.max(axis=1)[sure].mean(), abs=0.03)


def test_rates_of_repeated_inputs_are_learned_and_can_change():
    # With nothing held out, only the length of the spell lets the average catch up.
    rng, pupil = np.random.default_rng(0), Pupil(tuning=Tuning(rehearsal_seconds=0.4))
    for rates in [0.1, 0.7], [0.8, 0.3]:
        group = rng.integers(2, size=30_000)
        pupil.teach(np.eye(2)[group], rng.random(len(group)) < np.array(rates)[group]).settle()
        assert pupil.forecast(np.eye(2)).values[:, 1] == pytest.approx(rates, abs=0.05)
