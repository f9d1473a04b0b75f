"""Each label has a probability of its own."""

import numpy as np

from everlearn.learning import mending
from everlearn.learning.heads.multilabel import unpacked
from learning.pupil import Pupil


def rows(count, seed=0):
    """Two common labels and a rare one, each set by a column."""
    x = np.random.default_rng(seed).standard_normal((count, 4))
    return x, x[:, :3] > [0, 0.5, 2.3]


def given(pupil, x):
    return pupil.forecast(x).values >= pupil.learner.ensemble.head.threshold


def test_a_rare_label_is_kept_in_a_small_memory_at_its_real_rate():
    pupil, (x, y) = Pupil("multilabel", capacity=400).teach(*rows(6000)).settle(), rows(4000, 1)
    assert unpacked(pupil.held.batch.targets, 3)[:, 2].sum() > 40
    said = given(pupil, x)
    assert (said == y).mean() > 0.97 and said[y[:, 2], 2].mean() > 0.7
    assert 0.6 < pupil.forecast(x).values[:, 2].mean() / y[:, 2].mean() < 1.6


def test_rows_from_before_a_label_was_in_use_do_not_count_against_it():
    x, y = rows(4300)
    pupil = (
        Pupil("multilabel").teach(x[:4000], y[:4000, :1]).teach(x[4000:], y[4000:, :2], entry=20)
    )
    x, y = rows(1000, 1)
    assert (given(pupil.settle(), x) == y[:, :2]).mean() > 0.93


def test_merging_and_retiring_keep_the_rows():
    x, y = rows(1000)
    pupil = Pupil("multilabel").teach(x, y)
    list(mending.merge(pupil.learner, 0, 1))
    mending.retire_class(pupil.learner, 2)
    wanted = np.column_stack([0 * y[:, 0], y[:, 0] | y[:, 1], 0 * y[:, 2]])
    assert np.array_equal(unpacked(pupil.held.batch.targets, 3), wanted)
    assert (given(pupil.settle(), x) == wanted).mean() > 0.97
