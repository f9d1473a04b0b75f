"""A correction takes at once, harms nothing, and holds until a newer label says otherwise."""

from dataclasses import replace

import numpy as np
import pytest

from everlearn.learning import mending
from everlearn.learning.memory import corrections
from learning.pupil import Blobs, Pupil

TOPICS = "refund money card charge", "parcel late courier box", "password login reset locked"
FILLER = ["my", "the", "is", "why", "today", "again", "still", "was", "not", "help", "need", "new"]


def tickets(count, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=count)
    words = ([*rng.choice(TOPICS[topic].split(), 2), *rng.choice(FILLER, 5)] for topic in y)
    return [{"text": " ".join(rng.permutation(each))} for each in words], y


def texts(*strings):
    return [{"text": string} for string in strings]


@pytest.mark.parametrize("policy", ["balanced", "reservoir"])
def test_it_holds_through_eviction_rehearsal_and_a_rebuild(policy):
    blobs = Blobs(3)
    pupil, (x, y) = Pupil(capacity=100, policy=policy).teach(*blobs.draw(600)), blobs.draw(10)
    assert pupil.correct(x, (y + 1) % 3).accuracy(x, (y + 1) % 3) == 1
    pupil.teach(*blobs.draw(3000)).settle()
    list(mending.rebuild(pupil.learner))
    assert pupil.reload().accuracy(x, (y + 1) % 3) == 1 and pupil.learner.size == 100
    assert pupil.accuracy(*blobs.draw(500)) > 0.93


def test_rewordings_follow_and_remembered_rows_do_not():
    x, y = tickets(600)
    pupil = Pupil().teach(x, y).settle()
    pupil.correct(texts("the refund on my card is still not here"), [1])
    asked = (
        "THE REFUND on my card  is still not here",
        "the refund on my card is still not here, thanks",
    )
    assert pupil.predict(texts(*asked)).tolist() == [1, 1]
    assert pupil.accuracy(x, y) == 1


def test_an_amount_is_exact_and_its_interval_moves_with_it():
    x = np.random.default_rng(0).random((1000, 3))
    pupil = Pupil("regression").teach(x[1:], 30 + 10 * x[1:].sum(axis=1)).settle()
    before, after = pupil.forecast(x), pupil.correct(x[:1], [53.1]).forecast(x)
    assert after.values[0, 0] == 53.1 and after.intervals[0, 0, 0] < 53.1 < after.intervals[0, 0, 1]
    assert np.abs(after.values[1:] / before.values[1:] - 1).max() < 0.02


def test_inputs_too_close_to_tell_apart_each_keep_their_own_answer():
    x = [{"at": 1_700_000_000 + 86_400 * day} for day in range(300)]
    pupil, twins = (
        Pupil().teach(x, np.arange(300) > 150),
        [{"at": 1_700_000_001 + n} for n in (0, 1)],
    )
    assert pupil.correct(twins, [1, 0]).predict(twins).tolist() == [1, 0]


def test_other_case_and_spacing_find_the_remembered_exemplars():
    pupil = Pupil().teach(*tickets(300))
    pupil.teach(texts("Where is it?", "where is it ?"), [0, 0], ["a", None])
    size, table = pupil.learner.size, pupil.correct(texts(" WHERE  is it? "), [2]).learner.table
    assert pupil.learner.size == size and table.targets[table.positions > 300].tolist() == [2, 2]


def test_a_later_correction_or_label_overrules_it():
    pupil, x = Pupil().teach(*tickets(400)), texts("my refund is late")
    assert pupil.correct(x * 2, [0, 2]).predict(x) == [2]
    assert (
        pupil.correct(x, [1], ["id"]).predict(x) == [1] and len(pupil.learner.table.corrected) == 1
    )
    assert pupil.teach(x, [1]).forecast(x).values[0, 1] == 1
    assert pupil.teach(x, [0]).learner.corrections is None and pupil.predict(x) == [0]


def test_a_new_row_with_another_label_pushes_it_back():
    pupil = Pupil().teach(*tickets(400)).correct(texts("why was my card charged twice today"), [2])
    near = texts("why was my card charged twice today again")
    assert pupil.predict(near) == [2]
    assert pupil.teach(near, [0]).predict(near) == [0] and pupil.learner.corrections


def test_the_oldest_give_way_when_there_is_no_room(monkeypatch):
    blobs = Blobs(2)
    pupil, (x, y) = Pupil(capacity=20).teach(*blobs.draw(300)), blobs.draw(30)
    for rows in np.split(np.arange(30), 3):
        pupil.correct(x[rows], 1 - y[rows])
    assert pupil.teach(*blobs.draw(300)).accuracy(x[10:], 1 - y[10:]) == 1
    mending.reconfigure(pupil.learner, replace(pupil.learner.settings, capacity=10))
    assert pupil.accuracy(x[20:], 1 - y[20:]) == 1 and pupil.learner.size == 10
    monkeypatch.setattr(corrections, "MOST_CORRECTIONS", 3)
    assert len(pupil.correct(x[:1], y[:1]).learner.table.corrected) == 3


def test_a_blank_model_and_a_new_class_can_be_corrected():
    pupil = Pupil().correct(texts("first of all"), [0])
    assert pupil.predict(texts("first of all")) == [0]
    assert pupil.teach(*tickets(300)).correct(texts("lawyer"), [3]).predict(texts("lawyer")) == [3]


def test_a_new_class_works_from_five_rows_with_no_rehearsal():
    blobs = Blobs(6, spread=0.5)
    pupil = Pupil().teach(*blobs.draw(1500, [0, 1, 2, 3])).settle()
    for label in 4, 5:
        pupil.teach(*blobs.draw(5, [label]), entry=1)
    assert pupil.accuracy(*blobs.draw(300, [4, 5])) > 0.7
    assert pupil.accuracy(*blobs.draw(600, [0, 1, 2, 3])) > 0.96


def test_an_output_that_it_leaves_out_is_kept():
    x = np.arange(20.0)[:, None]
    pupil = Pupil("regression").teach(x, x * [1, 2]).correct(x[4:5], [[np.nan, 53.1]])
    assert pupil.forecast(x[4:5]).values.tolist() == [[4, 53.1]]
