"""The figures describe the weights that are served, on rows that they never learned from."""

import pytest

from everlearn.learning.evidence.report import audit
from learning.pupil import Blobs, Pupil


@pytest.mark.parametrize(("classes", "capacity"), [(4, 100), (4, 10_000), (60, 600)])
def test_forgetting_has_a_figure_at_any_capacity_and_number_of_classes(classes, capacity):
    blobs = Blobs(classes, width=16)
    pupil = Pupil(capacity=capacity).teach(*blobs.draw(40, [0]))
    pupil.teach(*blobs.draw(1200, range(1, classes))).settle()
    _, figures, rows = audit(pupil.learner, 1000)
    assert len(figures) == classes and rows.min() > 0
    assert figures.mean() > 0.85 and figures[0] > 0.7


@pytest.mark.parametrize("capacity", [200, 10_000])
def test_recall_holds_on_new_rows_though_the_old_were_rehearsed_and_sent_again(capacity):
    blobs = Blobs(3, width=60, spread=4)
    x, y = blobs.draw(600)
    pupil = Pupil(capacity=capacity)
    for _ in range(3):
        pupil.teach(x, y).settle()
    truth = pupil.accuracy(*blobs.draw(3000))
    assert pupil.accuracy(x, y) > truth
    assert truth - 0.1 < audit(pupil.learner, 1000)[1].mean() < truth + 0.06


@pytest.mark.parametrize(("activation", "state"), [("relu", "dead"), ("sigmoid", "saturated")])
def test_idle_units_are_counted(activation, state):
    pupil = Pupil(hidden=(16,), activation=activation).teach(*Blobs(3).draw(300))
    assert pupil.contents["units"][0][state] == 0
    weights = pupil.learner.ensemble.average[0]
    weights[0, :, :4], weights[0, 0, :4] = 0, -10
    assert pupil.contents["units"][0][state] == 4
