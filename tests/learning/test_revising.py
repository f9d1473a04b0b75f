"""Rows are retired when their answers change, and only those, and only for as long as they have."""

import numpy as np
import pytest

from learning.pupil import Blobs, Pupil

SUBJECTS = (
    "Contract needs your signature",
    "Weekly deals inside",
    "Invoice overdue",
    "Sale ends soon",
)


def mail(number):
    return {"from": f"p{number % 12}@example.org", "subject": f"{SUBJECTS[number % 4]} {number}"}


def report(number):
    return {"from": "monitor@example.org", "subject": f"Nightly backup report {number} finished OK"}


def mailbox(task, daily):
    x, y = [*map(mail, range(300)), *map(daily, range(60))], [*np.arange(300) % 2, *[0] * 60]
    order = np.random.default_rng(0).permutation(360)
    return Pupil(task).teach([x[row] for row in order], np.array(y)[order]).settle()


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("daily", [report, lambda _: report(0)], ids=["alike", "same"])
def test_a_recurring_input_follows_its_new_answer_within_ten(task, daily):
    pupil = mailbox(task, daily)
    for day in range(60, 70):
        pupil.teach([daily(day)], [1]).teach([mail(300 + day)], [day % 2])
    assert pupil.settle().error([daily(70)], 1) < 0.4
    assert pupil.error([*map(mail, range(400, 440))], np.arange(40) % 2) < 0.2


def test_its_old_rows_wake_if_the_old_answer_comes_back():
    pupil = mailbox("classification", report)
    for day in range(60, 76):
        pupil.teach([report(day)], [day < 68])
    assert pupil.learner.retired >= 60 and pupil.contents["dormant"] <= 8
    assert pupil.predict([report(76)]) == [0]


def test_a_recurring_input_that_is_only_now_and_then_labelled_otherwise_keeps_its_rows():
    pupil = mailbox("classification", report)
    for day in range(60, 90):
        pupil.teach([report(day)], [day % 3 == 0])
    assert pupil.learner.retired == 0


def test_splitting_a_class_retires_the_rows_that_moved_and_not_those_that_stayed():
    blobs = Blobs(4, spread=0.7)
    x, y = blobs.draw(1200)
    pupil = Pupil().teach(x, np.where(y == 3, 0, y)).settle().teach(*blobs.draw(1200), entry=16)
    dormant = pupil.held.marks["dormant"][:1200]
    assert dormant[y == 3].mean() > 0.6 and dormant[y == 0].mean() < 0.04


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_what_a_bad_batch_retired_wakes_when_good_labels_resume(task):
    blobs = Blobs(2, spread=0.6)
    pupil, (x, y) = Pupil(task).teach(*blobs.draw(2000)).settle(), blobs.draw(400)
    pupil.teach(x, 1 - y, entry=50).settle()
    assert pupil.held.marks["dormant"][:2000].mean() > 0.4
    pupil.teach(*blobs.draw(800), entry=50).settle()
    assert pupil.held.marks["dormant"][:2000].mean() < 0.1
    assert pupil.error(*blobs.draw(300)) < 0.25


def test_what_a_lasting_change_retired_stays_retired():
    blobs = Blobs(2, spread=0.6)
    pupil, (x, y) = Pupil().teach(*blobs.draw(2000)).settle(), blobs.draw(3000)
    assert pupil.teach(x, 1 - y, entry=50).settle().held.marks["dormant"][:2000].mean() > 0.9
