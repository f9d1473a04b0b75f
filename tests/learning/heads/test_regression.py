"""An interval is as wide as its input deserves, and a plain trend carries on."""

from datetime import date, timedelta

import numpy as np
import pytest

from learning.pupil import Pupil, records


def covered(said, y):
    return (said.intervals[..., 0] <= y) & (y <= said.intervals[..., 1])


def widths(said):
    return np.diff(said.intervals)[..., 0]


def houses(count, seed):
    """The dearer a house, the less sure its price."""
    rng = np.random.default_rng(seed)
    size, age, town = rng.uniform(0, 3, count), rng.random(count), rng.integers(2, size=count)
    prices = 1e4 * np.exp(size + 0.6 * town - 0.2 * age + 0.15 * rng.standard_normal(count))
    return records(size=size, age=age, town=np.array(["Hull", "Bath"])[town]), prices


@pytest.fixture(scope="module")
def valuer():
    return Pupil("regression").teach(*houses(3000, 0)).settle()


def test_an_interval_covers_about_nine_in_ten_for_each_output_whatever_its_size():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 3))
    y = (x[:, :2] + 0.3 * rng.standard_normal((6000, 2))) * [1, 1e3] + [0, 1e6]
    y[:4000:3, 1] = np.nan
    said = Pupil("regression").teach(x[:4000], y[:4000]).settle().forecast(x[4000:])
    assert covered(said, y[4000:]).mean(axis=0) == pytest.approx(0.9, abs=0.04)
    assert (widths(said).mean(axis=0) < [1.2, 1200]).all()


def test_cheap_and_dear_houses_are_covered_alike(valuer):
    rows, prices = houses(4000, 1)
    hits = covered(valuer.forecast(rows), prices[:, None])
    by_size = hits[np.argsort([row["size"] for row in rows])].reshape(4, -1)
    assert by_size.mean(axis=1) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("field", ["size", "town"])
def test_an_absent_field_widens_the_interval(valuer, field):
    rows, prices = houses(1000, 1)
    whole, partial = (valuer.forecast([row | gap for row in rows]) for gap in ({}, {field: None}))
    assert np.median(widths(partial) / widths(whole)) > 1.3
    assert covered(partial, prices[:, None]).mean() > 0.75


def test_an_input_far_from_any_taught_widens_the_interval(valuer):
    said = valuer.forecast([{"size": size, "age": 0.5, "town": "Bath"} for size in (2.9, 6, 30)])
    near, far, further = widths(said)[:, 0]
    assert 1.5 * near < far < further


def test_nothing_is_below_zero_until_a_target_has_been():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, (1000, 1))
    pupil, asked = Pupil("regression"), [[0], [0.1], [-10]]
    said = pupil.teach(x, np.maximum(x + rng.standard_normal(x.shape), 0)).forecast(asked)
    assert said.values.min() >= 0 and said.intervals.min() == 0
    assert pupil.teach([[0]], [-0.5]).forecast(asked).intervals.min() < 0


@pytest.mark.parametrize(
    "clock",
    [
        lambda days: days[:, None],
        lambda days: records(time=1_700_000_000 + 86_400 * days),
        lambda days: records(day=[str(date(2022, 1, 1) + timedelta(n)) for n in days.tolist()]),
    ],
    ids=["a counter", "Unix time", "a date"],
)
def test_a_plain_trend_carries_on_past_the_last_row(clock):
    days, later = np.arange(1000), np.arange(1150, 1250)
    y = 100 + 0.1 * days + np.random.default_rng(0).standard_normal(1000)
    pupil = Pupil("regression").teach(clock(days), y).settle()
    assert pupil.error(clock(later), 100 + 0.1 * later) < 8  # a flat answer would be 20 off


def test_a_wave_is_not_taken_for_a_trend():
    x = np.random.default_rng(0).uniform(0, 10, (1000, 1))
    said = Pupil("regression").teach(x, np.sin(x)).settle().forecast([[-100], [100]])
    assert np.abs(said.values).max() < 1.5
