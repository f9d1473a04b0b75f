"""What the memory keeps, counts and gives up."""

from dataclasses import replace

import numpy as np
from scipy.stats import chisquare

from everlearn.learning.batch import Batch
from everlearn.learning.memory import Memory
from everlearn.learning.saved import generator
from everlearn.learning.settings import Settings
from learning.pupil import Blobs, Pupil, features


def test_a_reservoir_is_equally_likely_to_hold_any_row():
    settings, kept = Settings("classification", 10, "reservoir"), np.zeros(100)
    x, y = features(np.arange(100)[:, None]), (np.arange(100) < 80).astype(np.int32)
    for seed in range(400):
        memory = Memory(settings, y, generator(seed))
        for rows in np.split(np.arange(100), [3, 30, 31]):
            ones = np.ones(len(rows))
            memory.admit(Batch(x[rows], y[rows], rows + 1), ones, lambda b: np.ones(len(b)), None)
        assert len(memory.rows) == 10
        kept[memory.rows.positions[:10] - 1] += 1
    assert chisquare(kept).pvalue > 0.01
    assert chisquare(kept.reshape(5, 20).sum(axis=1)).pvalue > 0.01


def test_a_balanced_memory_keeps_all_of_a_rare_class_and_evens_out_the_rest():
    blobs, pupil = Blobs(4), Pupil(capacity=200)
    for label, count in enumerate([5, 3000, 300, 1000]):
        pupil.teach(*blobs.draw(count, [label]))
    held = pupil.learner.report()["classes"]["held"]
    assert sum(held) == 200
    assert held[0] == 5
    assert min(held[1:]) >= 55


def test_thinning_keeps_a_small_cluster_and_every_rows_weight():
    x, cluster = Blobs(2, spread=0.2).draw(4000, [0] * 199 + [1])
    held = Pupil(capacity=40).teach(x, np.zeros(4000)).learner.held()
    assert cluster[held.batch.positions - 1].any()
    assert 3500 < held.marks["weight"].sum() <= 4000.1


def test_a_repeat_is_counted_and_another_answer_is_another_row():
    pupil = Pupil().teach([[1, 0], [1, 0], [1, 0], [2, 0]], [0, 1, 0, 0]).teach([[1, -0.0]], [0])
    assert pupil.learner.held().marks["count"].tolist() == [3, 1, 1]


def test_a_repeat_is_known_after_columns_are_added_and_absent_is_not_zero():
    pupil = Pupil().teach([[1]], [0]).teach([[1, np.nan], [1, 0]], [0, 0])
    assert pupil.learner.held().marks["count"].tolist() == [2, 1]


def test_an_id_names_one_row_and_equal_rows_with_other_ids_are_apart():
    pupil = Pupil().teach([[1], [1], [2], [3]], [0, 0, 0, 1], ids=["a", "b", "c", "c"])
    learner = pupil.teach([[4], [1], [5]], [1, 0, 0], ids=["a", "b", None]).learner
    slots = [learner.find(id=name) for name in "abc"] + [learner.find(position=7)]
    held = learner.held(np.array(slots))
    assert held.batch.features.dense.ravel().tolist() == [4, 1, 3, 5]
    assert held.marks["count"].tolist() == [1, 2, 1, 1]
    assert learner.size == 4
    assert learner.find(id="d") is learner.find(position=5) is None


def test_capacity_zero_holds_nothing_and_still_learns():
    blobs = Blobs(3)
    pupil = Pupil(capacity=0).teach(*blobs.draw(3000))
    assert pupil.learner.size == pupil.learner.owed == 0
    assert pupil.accuracy(*blobs.draw(300)) > 0.95


def test_held_out_rows_stay_with_a_class_that_has_stopped_and_are_never_drawn():
    blobs, pupil = Blobs(4), Pupil(capacity=1500)
    for label, count in enumerate([1000, 20, 1000, 1000]):
        pupil.teach(*blobs.draw(count, [label]))
    right, total = pupil.settle(2).learner.audit()
    assert total[1] == 0
    assert min(total[[0, 2, 3]]) >= 10
    assert right.sum() >= 0.9 * total.sum()
    held, replay = pupil.learner.held(), pupil.learner.course.replay
    drawn = np.r_[replay.lasting(5000), replay.recent(5000, 2000)]
    assert not np.isin(held.slots[held.marks["held_out"]], drawn).any()


def test_a_smaller_capacity_is_met_from_the_largest_classes():
    blobs = Blobs(2)
    learner = Pupil().teach(*blobs.draw(500, [0])).teach(*blobs.draw(10, [1])).learner
    learner.reconfigure(replace(learner.settings, capacity=50))
    assert learner.report()["classes"]["held"] == [40, 10]
    assert learner.held().slots.max() == 49
