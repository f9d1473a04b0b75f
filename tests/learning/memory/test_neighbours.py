"""Novelty ranks strange input high on one scale, and the neighbours given are the nearest."""

import numpy as np
import pytest

from everlearn.learning import mending
from everlearn.learning.memory import neighbours, places
from learning.pupil import Blobs, Pupil, records


def explained(pupil, x, k=3):
    return neighbours.explain(pupil.learner.table, pupil.learner.predictor(), pupil.features(x), k)


def positions(pupil, slots):
    return pupil.learner.table.positions[slots]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(("classes", "width"), [(1, 8), (5, 8), (3, 100)])
def test_the_scale_means_the_same_for_every_model(task, classes, width):
    blobs = Blobs(classes, width)
    x, y = blobs.draw(1000)
    pupil = Pupil(task).teach(x, y)
    usual = explained(pupil, blobs.draw(1000)[0])[0]
    assert 0.05 < np.median(usual) < 0.2
    assert 0.01 < np.mean(usual > 0.5) < 0.12
    assert explained(pupil, x[:50])[0].max() < 0.05
    assert explained(pupil, Blobs(4, width, seed=1).draw(50)[0] * 3)[0].min() > 0.9


def test_neighbours_come_nearest_first_whatever_else_is_asked(monkeypatch):
    monkeypatch.setattr(places, "PAIRS_AT_ONCE", 300)
    pupil = Pupil().teach(np.arange(100)[:, None], np.arange(100) // 50)
    asked = np.arange(10, 90, 10)[:, None] + 0.3
    scores, slots, similarity = explained(pupil, asked)
    assert (positions(pupil, slots) - 1 == asked.round() + np.array([0, 1, -1])).all()
    assert (np.diff(similarity) < 0).all() and similarity.max() <= 1
    alone = [explained(pupil, row[None])[0][0] for row in asked]
    assert alone == pytest.approx(scores, abs=1e-3)


def test_text_on_another_subject_is_novel_to_a_model_of_one_class():
    things, faults = ["card", "account", "transfer", "loan"], ["is blocked", "is late", "failed"]
    texts = [f"my {a} {b} {c}" for a in things for b in faults for c in ("today", "again", "now")]
    rows = records(text=[*texts, "who won my tennis match"])
    pupil = Pupil().teach(rows[1:-1], [0] * (len(texts) - 1))
    scores, slots, _ = explained(pupil, [rows[0], rows[-1]], k=1)
    assert scores[0] < 0.6 and scores[1] > 0.9
    assert texts[positions(pupil, slots)[0, 0]].startswith("my card is blocked")


def test_the_search_follows_teaching_and_erasing():
    pupil = Pupil().teach(*Blobs(3).draw(300))
    odd = np.full((1, 8), 5.0)
    assert explained(pupil, odd)[0] > 0.9
    score, slots, _ = explained(pupil.teach(odd, [0]), odd)
    assert score < 0.1 and positions(pupil, slots)[0, 0] == 301
    mending.erase(pupil.learner, slots[0, :1])
    assert slots[0, 0] not in explained(pupil, odd)[1]


def test_a_memory_of_no_rows_or_one_gives_what_it_has():
    scores, slots, _ = explained(Pupil(capacity=0).teach([[1.0]], [0]), [[1.0]])
    assert scores.tolist() == [1] and slots.shape == (1, 0)
    scores, slots, _ = explained(Pupil().teach([[1.0]], [0]), [[1.0], [1e30]])
    assert scores[0] < 0.1 and scores[1] > 0.9 and slots.shape == (2, 1)


def test_a_memory_too_large_to_search_whole_still_finds_its_rare_class(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_SEARCHED", 50)
    blobs = Blobs(2)
    rare = blobs.draw(5, [1])
    pupil = Pupil().teach(*rare).teach(*blobs.draw(500, [0]))
    assert positions(pupil, explained(pupil, rare[0], k=1)[1]).ravel().tolist() == [1, 2, 3, 4, 5]
