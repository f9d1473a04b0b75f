"""What an owner does by hand takes effect, and harms nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from everlearn.learning import mending
from learning.pupil import TASKS, Blobs, Pupil, records


@pytest.mark.parametrize("task", TASKS)
def test_a_correction_after_rehearsal_changes_its_answer_and_few_others(task):
    x, y = Blobs(2).draw(1000)
    pupil = Pupil(task).teach(x, y).settle()
    list(mending.relabel(pupil.learner, 0, 1 - y[0], 1001))
    assert pupil.settle().error(x[:1], 1 - y[0]) < 0.5
    assert pupil.error(x[1:], y[1:]) < 0.1


def test_merged_classes_answer_as_one():
    blobs = Blobs(3)
    pupil = Pupil().teach(*blobs.draw(600))
    list(mending.merge(pupil.learner, 0, 2))
    x, y = blobs.draw(300)
    assert not pupil.forecast(x).values[:, 0].any()
    assert pupil.accuracy(x, np.array([2, 1, 2])[y]) > 0.9
    assert pupil.settle().accuracy(x, np.array([2, 1, 2])[y]) > 0.97


def test_a_new_class_inherits_nothing_from_a_retired_one_with_its_number():
    blobs = Blobs(4, spread=0.3)
    pupil = Pupil().teach(*blobs.draw(1500, [0, 1, 2])).settle()
    mending.retire_class(pupil.learner, 0)
    pupil.teach(blobs.draw(20, [3])[0], np.zeros(20)).settle()
    assert pupil.learner.ensemble.head.counts[0] <= pupil.contents["held"][0] == 20
    assert pupil.accuracy(blobs.draw(200, [3])[0], 0) > 0.9


def test_a_model_whose_classes_were_all_retired_starts_again():
    blobs = Blobs(2)
    pupil = Pupil().teach(*blobs.draw(300))
    pupil.learner.rehearse()
    for number in 0, 1:
        mending.retire_class(pupil.learner, number)
    assert pupil.reload().learner.predictor() is None and not pupil.learner.owes_rehearsal
    x, y = blobs.draw(300)
    assert pupil.teach(x, 1 - y).settle().accuracy(x, 1 - y) > 0.97


def test_a_smaller_capacity_is_met_from_the_largest_classes():
    blobs = Blobs(2)
    pupil = Pupil().teach(*blobs.draw(500, [0])).teach(*blobs.draw(10, [1]))
    mending.reconfigure(pupil.learner, replace(pupil.learner.settings, capacity=50))
    assert pupil.contents["held"].tolist() == [40, 10]
    assert pupil.held.slots.max() == 49


def test_a_rebuild_forgets_what_was_erased_and_the_old_weights_serve_meanwhile():
    blobs = Blobs(3)
    x, y = blobs.draw(600)
    pupil = Pupil().teach(x, y)
    mending.erase(pupil.learner, np.flatnonzero(y == 2))
    assert pupil.accuracy(x, y) > 0.97
    before = pupil.fingerprint
    assert {pupil.fingerprint for _ in mending.rebuild(pupil.learner)} == {before}
    assert not pupil.forecast(x).values[:, 2].any()
    assert pupil.accuracy(*blobs.draw(300, [0, 1])) > 0.97


def test_a_field_that_few_rows_have_is_taken_up_and_outlasts_a_rebuild():
    rows = records(a=np.random.default_rng(0).standard_normal(4000))
    for number in range(8):
        rows[500 * number][f"rare {number}"] = 1
    pupil = Pupil(hidden=(8,)).teach(rows, np.arange(4000) % 500 == 0)
    assert len(pupil.learner.ensemble.inputs.columns) == 9
    list(mending.rebuild(pupil.learner))
    assert len(pupil.learner.ensemble.inputs.columns) == 9


def test_a_rebuild_from_retired_rows_alone_leaves_a_model_that_loads():
    pupil = Pupil().teach(*Blobs(2).draw(50))
    table = pupil.learner.table
    with table.changing(table.slots()):
        table.marks["dormant"][table.slots()] = True
    list(mending.rebuild(pupil.learner))
    assert pupil.reload().learner.size == 50
