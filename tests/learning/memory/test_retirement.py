"""What is no longer true is retired, and nothing else is."""

import numpy as np

from everlearn.learning import mending
from learning.pupil import Blobs, Pupil


def test_an_old_label_does_not_come_back_and_other_classes_are_unharmed():
    blobs = Blobs(4)
    pupil = Pupil().teach(*blobs.draw(1600))
    pupil.teach(blobs.draw(300, [0])[0], np.full(300, 4), entry=16)
    pupil.teach(*blobs.draw(1000, [1, 2])).settle()
    assert pupil.accuracy(blobs.draw(300, [0])[0], 4) > 0.95
    assert pupil.accuracy(*blobs.draw(300, [1, 2, 3])) > 0.95
    contents = pupil.contents
    assert contents["retired"][0] == contents["dormant"] == pupil.learner.retired > 350


def test_two_live_labels_trading_places():
    blobs, swap = Blobs(4), np.array([1, 0, 2, 3])
    pupil, (x, y) = Pupil().teach(*blobs.draw(2000)), blobs.draw(1300)
    pupil.teach(x[:1000], swap[y[:1000]], entry=50).teach(*blobs.draw(600, [2, 3])).settle()
    assert pupil.accuracy(x[1000:], swap[y[1000:]]) > 0.95
    retired = pupil.contents["retired"].tolist()
    assert min(retired[:2]) > 400
    assert retired[2:] == [0, 0]


def test_only_the_part_of_a_class_that_changed_is_retired():
    blobs = Blobs(4)
    x, y = blobs.draw(2400)
    pupil = Pupil().teach(x, y // 2)
    x, y = blobs.draw(1400)
    pupil.teach(x[:1000], np.array([0, 1, 1, 1])[y[:1000]], entry=50).settle()
    assert pupil.accuracy(x[1000:], np.array([0, 1, 1, 1])[y[1000:]]) > 0.95
    assert 450 < pupil.learner.retired < 700


def test_a_regression_target_that_shifts_in_one_region():
    rng = np.random.default_rng(0)

    def rows(count, side, shift):
        x = rng.standard_normal((count, 3))
        x[:, 0] = side * (1 + np.abs(x[:, 0]))
        return x, x[:, 1] + shift + 0.1 * rng.standard_normal(count)

    pupil = Pupil("regression").teach(*rows(2000, rng.choice([-1, 1], 2000), 0))
    pupil.teach(*rows(500, 1, 2), entry=50).teach(*rows(500, -1, 0)).settle()
    for x, y in rows(300, 1, 2), rows(300, -1, 0):
        assert np.abs(pupil.forecast(x).values[:, 0] - y).mean() < 0.2
    assert 800 < pupil.learner.retired < 1100


def test_retired_rows_are_the_first_to_make_room():
    blobs = Blobs(2)
    pupil = Pupil(capacity=900).teach(*blobs.draw(600))
    pupil.teach(blobs.draw(250, [0])[0], np.full(250, 2), entry=25).settle()
    assert pupil.contents["dormant"] > 250
    assert pupil.teach(*blobs.draw(400, [1])).contents["dormant"] == 0


def test_label_noise_that_sets_in_is_no_change():
    blobs = Blobs(3)
    pupil, (x, y) = Pupil().teach(*blobs.draw(1500)), blobs.draw(3000)
    noisy = np.where(blobs.rng.random(3000) < 0.45, blobs.rng.integers(3, size=3000), y)
    assert pupil.teach(x, noisy, entry=200).settle().learner.retired == 0
    assert pupil.accuracy(*blobs.draw(500)) > 0.9


def test_a_new_class_that_overlaps_an_old_one_is_no_change():
    blobs = Blobs(3, spread=1)
    blobs.centres[2] = blobs.centres[0] + 1.6 / 8**0.5  # one row in five lies nearer the other
    pupil = Pupil().teach(*blobs.draw(2000, [0, 1])).teach(*blobs.draw(3000, [1, 2]), entry=200)
    assert pupil.settle().learner.retired == 0
    assert pupil.accuracy(*blobs.draw(2000, [0])) > 0.5


def test_a_rare_class_whose_labels_pause_is_no_change():
    rng = np.random.default_rng(0)
    rare = np.r_[rng.random(5000) < 0.03, np.zeros(5000, bool)]
    x = rng.standard_normal((len(rare), 6)) + np.outer(rare, np.ones(6))
    pupil = Pupil(capacity=1000).teach(x, rare).settle()
    high, low = (pupil.forecast(rng.standard_normal((300, 6)) + k).values[:, 1] for k in (1, 0))
    assert pupil.learner.retired == 0
    assert (high[:, None] > low).mean() > 0.9


def test_a_retired_class_comes_back_when_its_own_rows_are_sent_again():
    blobs = Blobs(2)
    x, y = blobs.draw(300, [0])
    pupil = Pupil().teach(*blobs.draw(300, [1])).teach(x, y)
    pupil.teach(blobs.draw(300, [0])[0], np.full(300, 2), entry=25).settle()
    assert pupil.contents["dormant"] == 300
    mending.retire_class(pupil.learner, 2)
    assert pupil.teach(x, y).settle().accuracy(x, y) > 0.9


def rare_rows(rng, count, rate=0.1):
    """A class that is rare and only a little apart, so that it is seldom the likeliest."""
    y = rng.random(count) < rate
    return rng.standard_normal((count, 4)) + np.outer(y, [1, 0, 0, 0]), y


def test_a_run_of_inverted_labels_is_retired_and_its_victims_wake_when_good_ones_resume():
    rng = np.random.default_rng(0)
    pupil, (x, y) = Pupil().teach(*rare_rows(rng, 2000)), rare_rows(rng, 150)
    held = pupil.teach(x, ~y).settle().held
    assert held.marks["dormant"][held.batch.positions > 2000].mean() < 0.1  # the change may last
    assert pupil.contents["dormant"] > 200
    held = pupil.teach(*rare_rows(rng, 600), entry=50).settle().held
    retired = held.batch.positions[held.marks["dormant"]]
    assert np.count_nonzero((retired > 2000) & (retired <= 2150)) > 110
    assert len(retired) < 160 < pupil.learner.retired
    assert pupil.undo(2750, 2750).woken == 0


def test_a_burst_of_real_rare_cases_is_not_a_bad_batch():
    rng = np.random.default_rng(0)
    pupil = Pupil().teach(*rare_rows(rng, 2000)).teach(*rare_rows(rng, 150, rate=1)).settle()
    assert pupil.teach(*rare_rows(rng, 600), entry=50).settle().contents["dormant"] == 0


def test_rows_retired_over_one_label_are_not_woken_by_another_that_they_have():
    blobs, before = Blobs(4), np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]])
    x, y = blobs.draw(1600)
    pupil, after = Pupil("multilabel", idle=False).teach(x, before[y]), before * [1, 0, 1]
    for rows in 600, 2500:
        x, y = blobs.draw(rows)
        assert pupil.teach(x, after[y], entry=100).contents["dormant"] > 250
    x, y = blobs.draw(2500)
    assert pupil.teach(x, before[y], entry=100).held.marks["dormant"][:1600].sum() < 50
