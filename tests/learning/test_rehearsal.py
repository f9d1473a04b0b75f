"""Rehearsal makes a model better or leaves it alone, and it ends."""

from dataclasses import replace

import numpy as np
import pytest

from learning.pupil import QUICK, Blobs, Pupil, records


def log_loss(pupil, x, y):
    return -np.log(pupil.forecast(x).values[np.arange(len(y)), y.astype(int)]).mean()


def test_noise_is_not_learned_by_heart_however_long_rehearsal_goes_on():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 8))
    chances = 1 / (1 + np.exp(1 - 0.8 * x[:, 0]))
    y, rows = rng.random(6000) < chances, records(**dict(zip("abcdefgh", x.T, strict=True)))
    best = -np.log(np.where(y, chances, 1 - chances))[1000:].mean()
    pupil = Pupil(tuning=replace(QUICK, rehearsal_seconds=0.5)).teach(rows[:1000], y[:1000])
    before = log_loss(pupil, rows[1000:], y[1000:])
    for _ in range(2):
        pupil.learner.rehearsal.note(1000)
        assert log_loss(pupil.settle(), rows[1000:], y[1000:]) < min(1.01 * before, 1.05 * best)


def test_a_target_that_is_only_noise_is_answered_with_its_mean():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((1500, 8)), 5 + rng.standard_normal(1500)
    assert Pupil("regression").teach(x[:600], y[:600]).settle().error(x[600:], 5) < 0.15


def test_rehearsal_learns_what_one_pass_could_not():
    x = np.random.default_rng(0).uniform(-2, 2, (3000, 2))
    y = np.sin(3 * x[:, 0]) * np.cos(3 * x[:, 1])
    pupil = Pupil("regression").teach(x[:1000], y[:1000])
    before = pupil.error(x[1000:], y[1000:])
    assert pupil.settle().error(x[1000:], y[1000:]) < 0.6 * before


def test_one_more_row_does_not_start_another_spell():
    blobs = Blobs(3)
    pupil = Pupil().teach(*blobs.draw(1000))
    assert pupil.learner.owes_rehearsal
    assert not pupil.settle().teach(*blobs.draw(1)).learner.owes_rehearsal


@pytest.mark.parametrize("count", [5, 30])
def test_a_new_class_from_a_few_exemplars(count):
    blobs = Blobs(5, spread=0.3, seed=1)
    pupil = Pupil().teach(*blobs.draw(3000, [0, 1, 2, 3])).settle()
    pupil.teach(*blobs.draw(count, [4])).settle()
    assert pupil.accuracy(*blobs.draw(200, [4])) > 0.85
    assert pupil.accuracy(*blobs.draw(200, [0, 1, 2, 3])) > 0.97


def test_a_replaced_exemplar_changes_its_answer_and_a_mistyped_class_can_be_taken_back():
    x, y = Blobs(3).draw(1000)
    pupil = Pupil().teach(x, y, ids=[str(n) for n in range(1000)]).settle()
    for label in (y[0] + 1) % 3, 3, y[0]:
        assert pupil.teach(x[:1], [label], ids=["0"]).settle().predict(x[:1]) == [label]
    assert pupil.forecast(x).values[:, 3].max() == 0
    assert pupil.accuracy(x, y) > 0.97
