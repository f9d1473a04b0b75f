"""What the memory keeps, counts and gives up."""

import numpy as np
import pytest
from scipy.stats import chisquare

from everlearn.learning import mending
from everlearn.learning.batch import Batch
from everlearn.learning.checkpoint import generator
from everlearn.learning.config import Settings
from everlearn.learning.memory.admission import Memory
from learning.pupil import QUICK, Blobs, Pupil, listed, records


def test_a_reservoir_is_equally_likely_to_hold_any_row():
    settings, kept = Settings("classification", 10, "reservoir"), np.zeros(100)
    x, y = listed(np.arange(100)[:, None]), (np.arange(100) < 80).astype(np.int32)
    for seed in range(400):
        memory = Memory(settings, generator(seed))
        memory.table.widen(x, y)
        for rows in np.split(np.arange(100), [3, 30, 31]):
            memory.admit(
                Batch(x[rows], y[rows], rows + 1), 0, None, lambda b: np.ones(len(b)), None
            )
        assert len(memory.table) == 10
        kept[memory.table.positions[:10] - 1] += 1
    assert chisquare(kept).pvalue > 0.01
    assert chisquare(kept.reshape(5, 20).sum(axis=1)).pvalue > 0.01


def test_a_balanced_memory_keeps_all_of_a_rare_class_and_evens_out_the_rest():
    blobs, pupil = Blobs(4), Pupil(capacity=200)
    for label, count in enumerate([5, 3000, 300, 1000]):
        pupil.teach(*blobs.draw(count, [label]))
    held = pupil.contents["held"]
    assert sum(held) == 200
    assert held[0] == 5
    assert min(held[1:]) >= 55


def test_thinning_keeps_a_small_cluster_and_every_rows_weight():
    x, cluster = Blobs(2, spread=0.2).draw(4000, [0] * 199 + [1])
    held = Pupil(capacity=40).teach(x, np.zeros(4000)).held
    assert cluster[held.batch.positions - 1].any()
    assert 3500 < held.marks["weight"].sum() <= 4000.1


def test_a_repeat_is_counted_and_another_answer_is_another_row():
    pupil = Pupil().teach([[1, 0], [1, 0], [1, 0], [2, 0]], [0, 1, 0, 0]).teach([[1, -0.0]], [0])
    assert pupil.held.marks["count"].tolist() == [3, 1, 1]


def test_a_repeat_is_known_after_columns_are_added_and_absent_is_not_zero():
    pupil = Pupil().teach([{"a": 1}], [0]).teach([{"a": 1, "b": 0}, {"a": 1}], [0, 0])
    assert pupil.held.marks["count"].tolist() == [2, 1]


def test_an_id_names_one_row_and_equal_rows_with_other_ids_are_apart():
    pupil = Pupil().teach([[1], [1], [2], [3]], [0, 0, 0, 1], ids=["a", "b", "c", "c"])
    table = pupil.teach([[4], [1], [5]], [1, 0, 0], ids=["a", "b", None]).learner.table
    slots = [table.locate(name, None) for name in "abc"] + [table.locate(None, 7)]
    held = table.held(np.array(slots))
    assert held.batch.features.numbers.ravel().tolist() == [4, 1, 3, 5]
    assert held.marks["count"].tolist() == [1, 2, 1, 1]
    assert len(table) == 4
    assert table.locate("d", None) is table.locate(None, 5) is None


def test_capacity_zero_holds_nothing_and_still_learns():
    blobs = Blobs(3)
    pupil = Pupil(capacity=0).teach(*blobs.draw(3000))
    assert pupil.learner.size == 0 and not pupil.learner.owes_rehearsal
    assert pupil.accuracy(*blobs.draw(300)) > 0.95


@pytest.mark.parametrize(
    "values", [(123_456_789, 123_456_790), ("2024-03-09", "2024-03-16"), ("Paris", "paris")]
)
def test_two_records_are_repeats_only_if_what_was_sent_is_the_same(values):
    pupil = Pupil().teach(records(a=[*values, values[0]]), [0, 0, 0])
    assert pupil.held.marks["count"].tolist() == [2, 1]


def test_one_wide_record_widens_neither_the_other_rows_nor_the_networks():
    x, y = Blobs(2, width=2).draw(600)
    rows = records(a=x[:, 0], b=x[:, 1])
    pupil = Pupil().teach(rows[:300], y[:300])
    size = pupil.learner.ensemble.size
    pupil.teach([{"a": 1, "wide": list(range(10_000))}], [0]).teach(rows[300:], y[300:])
    assert pupil.held.batch.features.numbers.nnz == 2 * 600 + 10_001
    assert pupil.learner.ensemble.size == size


def test_each_class_is_dealt_evenly_to_the_folds_whatever_its_period():
    y = np.arange(1200) % QUICK.members
    held = Pupil().teach(np.arange(1200)[:, None], y).held
    for label in range(QUICK.members):
        folds = held.marks["fold"][held.batch.targets == label]
        assert np.bincount(folds, minlength=QUICK.members).min() > len(folds) / QUICK.members / 2


@pytest.mark.parametrize("reloaded", [False, True])
def test_rival_answers_share_a_fold_though_one_of_them_is_gone(reloaded):
    x = np.arange(40)[:, None]
    pupil = Pupil().teach(x, np.zeros(40)).teach(x, np.ones(40))
    mending.erase(pupil.learner, np.arange(40, 80))
    pupil = pupil.reload() if reloaded else pupil
    folds = pupil.teach(x, np.full(40, 2)).held.marks["fold"]
    assert folds[:40].tolist() == folds[40:].tolist()
