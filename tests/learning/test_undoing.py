"""Undoing a run of positions takes back what it taught, and nothing else."""

import numpy as np
import pytest

from learning.pupil import TASKS, Blobs, Pupil


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("capacity", [10_000, 600])
def test_a_bad_batch_leaves_the_memory_and_the_weights(task, capacity):
    blobs = Blobs(2)
    pupil, (x, y) = Pupil(task, capacity=capacity).teach(*blobs.draw(1500)), blobs.draw(300)
    pupil.teach(x, 1 - y, entry=50).teach(*blobs.draw(10))
    assert pupil.undo(1501, 1800).rebuilt == (capacity > 600)
    held = pupil.reload().held
    assert not ((held.batch.positions > 1500) & (held.batch.positions <= 1800)).any()
    assert not held.marks["dormant"].any() and pupil.error(*blobs.draw(300)) < 0.15
    assert capacity == 600 or len(held.slots) == 1510


def test_labels_that_it_replaced_come_back():
    (x, y), ids = Blobs(2).draw(300), [f"r{n}" for n in range(300)]
    pupil = Pupil().teach(x, y, ids).teach(x[:200], 1 - y[:200], ids[:200]).reload()
    assert pupil.undo(301, 500)[:2] == (0, 200)
    assert pupil.held.batch.targets.tolist() == y.tolist() and pupil.accuracy(x, y) > 0.98
    assert pupil.held.batch.positions.tolist() == list(range(1, 301))


def test_a_correction_stays_though_the_batch_repeated_it():
    x, y = Blobs(2).draw(100)
    pupil = Pupil().teach(x, y).correct(x[:1], 1 - y[:1]).teach(x[:1], 1 - y[:1])
    assert pupil.undo(102, 102)[:2] == (0, 0) and pupil.predict(x[:1]) == 1 - y[0]


def test_later_corrections_and_repeats_stay_and_its_own_corrections_go():
    x, y = Blobs(2).draw(300)
    pupil = Pupil().teach(x[:200], y[:200]).correct(x[:1], 1 - y[:1]).teach(x[200:], y[200:])
    pupil.correct(x[250:251], 1 - y[250:251]).teach(x[251:252], y[251:252])
    assert pupil.undo(201, 301)[:2] == (98, 1)
    assert pupil.predict(x[[0, 250]]).tolist() == [y[0], 1 - y[250]] and pupil.learner.size == 202


def test_repeats_lose_their_say():
    x, y = np.eye(2)[np.arange(200) % 2], (np.arange(200) % 20 == 0).astype(int)
    pupil = Pupil().teach(x, y).teach(x[[0] * 400], np.ones(400), entry=50).teach(x[:1], [0])
    pupil.undo(201, 600)
    assert pupil.held.marks["count"].sum() == 201 and pupil.predict(x[:1]) == [0]


@pytest.mark.parametrize("ids", [None, ["a"]])
@pytest.mark.parametrize("ender", [Pupil.teach, Pupil.correct])
def test_a_correction_that_it_ended_stands_again(ids, ender):
    x, y = Blobs(2).draw(60)
    pupil = (
        Pupil("regression").teach(x[1:], y[1:]).teach(x[:1], y[:1], ids).correct(x[:1], [53], ids)
    )
    ender(pupil, x[:1], [7], ids).undo(62, 62)
    assert pupil.reload().forecast(x[:1]).values[0, 0] == 53 and pupil.learner.size == 60


def test_undoing_a_correction_that_only_vouched_keeps_the_row():
    x, y = Blobs(2).draw(30)
    pupil = Pupil().teach(x, y).correct(x[:1], y[:1])
    assert pupil.undo(31, 31).removed == 0 and pupil.learner.corrections is None
    assert pupil.held.batch.targets.tolist() == y.tolist()


def test_a_correction_that_was_sent_twice_is_undone_to_the_label_before_it():
    x, y = Blobs(2).draw(100)
    pupil = Pupil(idle=False).teach(x, y, ids=[str(n) for n in range(100)])
    for _ in range(2):
        pupil.correct(x[:1], 1 - y[:1], ids=["0"])
    assert pupil.undo(101, 102).relabelled == 1 and not len(pupil.learner.table.corrected)
    assert pupil.held.batch.targets[pupil.held.batch.ids.index("0")] == y[0]
