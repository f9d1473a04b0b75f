"""What the default learner promises, each on a small generated stream."""

import numpy as np
import pytest

from everlearn.learning.network import layers
from learning.pupil import TASKS, Blobs, Pupil


def in_turn(pupil, blobs):
    for first in range(0, len(blobs.centres), 2):
        pupil.teach(*blobs.draw(1000, [first, first + 1]))
    return pupil


def test_earlier_classes_are_forgotten_without_replay_and_kept_with_it():
    blobs = Blobs(10, spread=0.7)
    earlier = blobs.draw(2000, range(8))
    without, kept = (in_turn(Pupil(capacity=200, replay=amount), blobs) for amount in (0, 1))
    assert without.accuracy(*earlier) < kept.accuracy(*earlier) - 0.1
    assert kept.accuracy(*earlier) > 0.75


def test_a_turning_boundary_is_followed():
    rng, pupil, right = np.random.default_rng(0), Pupil(), []
    for turn, angle in enumerate(np.linspace(0, 2 * np.pi, 150)):
        x = rng.standard_normal((16, 2))
        y = x @ [np.cos(angle), np.sin(angle)] > 0
        right += [pupil.accuracy(x, y)] if turn > 20 else []
        pupil.teach(x, y)
    assert np.mean(right) > 0.8


def test_xor_from_four_exemplars():
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for activation in "relu", "sigmoid":
        assert Pupil(activation=activation).teach(x, y).settle().accuracy(x, y) == 1


def test_a_small_first_batch_is_known_before_any_rehearsal():
    x, y = Blobs(4).draw(12)
    assert Pupil().teach(x, y).accuracy(x, y) == 1


@pytest.mark.parametrize("kind", ["copies", "near-copies", "copies with ids", "one class"])
def test_a_flood_does_little_harm(kind):
    blobs, count = Blobs(6, spread=0.45), 8000
    (x, y), test = blobs.draw(2000), blobs.draw(2000)
    pupil = Pupil(capacity=1000).teach(x, y)
    before, flood = pupil.accuracy(*test), x[:1].repeat(count, axis=0)
    if kind == "near-copies":
        flood += 0.02 * blobs.rng.standard_normal(flood.shape)
    elif kind == "one class":
        flood = blobs.draw(count, y[:1])[0]
    ids = [str(n) for n in range(count)] if kind == "copies with ids" else None
    # Varied rows of one class are real traffic, so its rate rises and close calls go its way.
    allowed = 0.05 if kind == "one class" else 0.03
    assert pupil.teach(flood, y[:1].repeat(count), ids).accuracy(*test) > before - allowed


def test_the_twentieth_concept_is_learned_as_well_as_the_first():
    pupil, scores = Pupil(capacity=1000, hidden=(32, 32)), []
    for seed in range(20):
        blobs = Blobs(6, spread=0.5, seed=seed)
        scores.append(pupil.teach(*blobs.draw(1000), entry=250).accuracy(*blobs.draw(300)))
    assert np.mean(scores[-6:]) > max(0.85, np.mean(scores[1:7]) - 0.04)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("at", [0, 1500])
def test_wild_values_do_no_lasting_damage(task, at):
    x = np.random.default_rng(0).standard_normal((3500, 3))
    y = 1.0 * (x[:, 0] > 0)
    x[at], x[at + 1] = 1e30, -3e38
    y[at] = 1e300 if task == "regression" else 1
    pupil = Pupil(task).teach(x[:3], y[:3]).teach(x[3:3000], y[3:3000], entry=200)
    assert pupil.error(x[3000:], y[3000:]) < 0.15
    assert np.isfinite(pupil.forecast(x[at : at + 2]).values).all()
    assert pupil.learner.discarded_steps == 0


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_a_column_that_was_long_constant_can_come_to_matter(size):
    rng, pupil = np.random.default_rng(0), Pupil(capacity=1000)
    x = rng.standard_normal((3000, 2)) * [1, 0]
    pupil.teach(x, x[:, 0] > 0)
    x = rng.standard_normal((4500, 2)) * [1, size]
    assert pupil.teach(x[:4000], x[:4000, 1] > 0).accuracy(x[4000:], x[4000:, 1] > 0) > 0.9


def test_a_step_that_is_not_finite_is_discarded_and_counted(monkeypatch):
    blobs, backward = Blobs(3), layers.backward
    pupil = Pupil().teach(*blobs.draw(1000))
    before = [layer.copy() for layer in pupil.learner.ensemble.layers]
    monkeypatch.setattr(layers, "backward", lambda *a: [d * np.inf for d in backward(*a)])
    pupil.teach(*blobs.draw(1))
    assert pupil.learner.discarded_steps == 1
    assert all(map(np.array_equal, before, pupil.learner.ensemble.layers))


@pytest.mark.parametrize("entry", [1, 5, 15])
def test_a_few_rows_sorted_by_class_are_enough(entry):
    blobs = Blobs(3, spread=0.3)
    y = np.arange(3).repeat(5)
    x = np.concatenate([blobs.draw(1, [label])[0] for label in y])
    pupil = Pupil().teach(x, y, entry=entry).settle()
    assert pupil.accuracy(x, y) == 1
    assert pupil.accuracy(*blobs.draw(300)) > 0.95


def test_room_for_a_new_class_disturbs_no_answer():
    x, y = Blobs(3).draw(300)
    pupil = Pupil().teach(x, y)
    before = pupil.forecast(x).values
    pupil.learner.make_room(np.int32([4]))
    assert pupil.forecast(x).values == pytest.approx(np.c_[before, np.zeros((300, 2))], abs=1e-5)


def test_new_rows_are_scored_by_the_served_weights_and_rows_sent_again_are_not():
    x, y = Blobs(3, spread=1).draw(400)
    pupil = Pupil().teach(x[:300], y[:300], entry=100)
    served = pupil.forecast(x[300:]).values
    rows, said = pupil.teach(x[250:], y[250:]).answered
    assert rows.tolist() == list(range(50, 150))
    assert said.values == pytest.approx(served, abs=1e-5)
