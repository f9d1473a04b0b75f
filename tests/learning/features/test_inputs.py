"""Nothing that was sent is lost on the way to the networks, and what is useless costs little."""

import copy
from datetime import date, timedelta

import numpy as np
import pytest

from everlearn.learning.network.whitening import WIDEST
from learning.pupil import TASKS, Blobs, Pupil, records


def accuracy_on_the_rest(x, y, taught):
    return (
        Pupil(hidden=(32, 32))
        .teach(x[:taught], y[:taught])
        .settle()
        .accuracy(x[taught:], y[taught:])
    )


@pytest.mark.parametrize("origin", [123_456_000, 1_700_000_000])
def test_large_numbers_keep_their_differences(origin):
    steps = np.random.default_rng(0).permutation(600) / 100
    assert accuracy_on_the_rest(records(n=origin + steps), steps > 3, 400) > 0.95


@pytest.mark.parametrize(
    "rule",
    [lambda day: day.day in (1, 15), lambda day: day.weekday() > 4, lambda day: day.year > 2021],
    ids=["day of the month", "weekday", "place in time"],
)
def test_a_date_has_its_parts_and_its_place_in_time(rule):
    order = np.random.default_rng(0).permutation(2000).tolist()
    days = [date(2019, 1, 1) + timedelta(n) for n in order]
    x, y = records(day=[str(day) for day in days]), np.array([rule(day) for day in days])
    assert accuracy_on_the_rest(x, y, 1400) > 0.98


def test_accents_left_off_a_phones_apostrophe_and_a_slip_keep_their_class():
    topics = ["dépôt", "can't", "card", "loan", "can"]
    frames = ["{}", "hello {}", "{} please", "about {} again", "help {} now", "so {} then"]
    x = records(text=[frame.format(topic) for topic in topics for frame in frames])
    pupil = Pupil().teach(x, np.arange(5).repeat(6)).settle()
    asked = records(text=["hello depot", "hello can\u2019t", "hello carf", "hello loann"])
    assert pupil.predict(asked).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("value", [7.5, [1.0, 2.0], "red", "2024-03-09"], ids=repr)
def test_a_new_field_changes_nothing_for_the_old_ones(task, value):
    x, y = Blobs(3, width=2).draw(200)
    rows = records(a=x[:, 0], b=x[:, 1])
    plain = Pupil(task).teach(rows, y)
    wider = copy.deepcopy(plain)
    for pupil, more in (plain, {}), (wider, {"new": value}):
        batch = pupil.batch([row | more for row in rows], y)
        pupil.learner.ensemble.follow(batch.features, batch.targets, pupil.learner.rng)
    assert wider.forecast(rows).values == pytest.approx(plain.forecast(rows).values, abs=1e-4)


def test_a_field_that_comes_late_is_learned():
    x = np.random.default_rng(0).standard_normal((2500, 2))
    pupil = Pupil().teach(records(a=x[:1000, 0]), x[:1000].sum(axis=1) > 0)
    rows, y = records(a=x[1000:, 0], b=x[1000:, 1]), x[1000:].sum(axis=1) > 0
    assert pupil.teach(rows[:1000], y[:1000]).settle().accuracy(rows[1000:], y[1000:]) > 0.93


def test_useless_columns_cost_little():
    x = np.random.default_rng(0).standard_normal((3500, 22))
    y = x[:, 0] * x[:, 1] > 0
    few, many = (records(**{f"c{n}": x[:, n] for n in range(width)}) for width in (2, 22))
    assert accuracy_on_the_rest(many, y, 2500) > accuracy_on_the_rest(few, y, 2500) - 0.05


def test_no_width_is_a_cliff():
    """Each pair lies either side of a width at which the inputs or their whitening change."""
    rng, plain = np.random.default_rng(0), Pupil().learner.tuning.numeric_features
    causes, mixing = rng.standard_normal((2500, 4)), rng.standard_normal((4, WIDEST))
    x = causes @ mixing + 0.3 * rng.standard_normal((2500, WIDEST))
    y = np.square(causes[:, :2]).sum(axis=1) > 1.4
    for width in plain, WIDEST - 1:
        below, above = (accuracy_on_the_rest(x[:, :n], y, 1500) for n in (width, width + 1))
        assert min(below, above) > 0.85 and abs(below - above) < 0.04
