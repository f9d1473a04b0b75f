"""What the default learner promises, each on a small generated stream."""

import numpy as np
import pytest

from everlearn.learning.network import Network
from learning.pupil import Blobs, Pupil, features


def in_turn(pupil, blobs):
    for first in range(0, len(blobs.centres), 2):
        pupil.teach(*blobs.draw(1000, [first, first + 1]))
    return pupil


def test_first_classes_are_forgotten_without_replay_and_kept_with_it():
    blobs = Blobs(10, spread=0.7)
    first = blobs.draw(400, [0, 1])
    assert in_turn(Pupil(replay=0, idle=False), blobs).accuracy(*first) < 0.5
    assert in_turn(Pupil(capacity=200), blobs).accuracy(*first) > 0.75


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


def test_a_new_class_from_five_exemplars():
    blobs = Blobs(5, spread=0.3, seed=1)
    pupil = Pupil().teach(*blobs.draw(3000, [0, 1, 2, 3])).teach(*blobs.draw(5, [4])).settle()
    assert pupil.accuracy(*blobs.draw(200, [4])) > 0.85
    assert pupil.accuracy(*blobs.draw(200, [0, 1, 2, 3])) > 0.97


def test_a_replaced_exemplar_changes_its_answer_and_a_mistyped_class_can_be_taken_back():
    x, y = Blobs(3).draw(1000)
    pupil = Pupil().teach(x, y, ids=[str(n) for n in range(1000)]).settle(2)
    for label in (y[0] + 1) % 3, 3, y[0]:
        assert pupil.teach(x[:1], [label], ids=["0"]).settle(6).predict(x[:1]) == [label]
    assert pupil.forecast(x).values[:, 3].max() == 0
    assert pupil.accuracy(x, y) > 0.97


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
    assert pupil.teach(flood, y[:1].repeat(count), ids).accuracy(*test) > before - 0.03


def test_probabilities_are_the_streams_though_the_memory_is_balanced():
    rng = np.random.default_rng(0)
    y = rng.random(12_000) < 0.1
    x = rng.standard_normal((len(y), 3)) + np.outer(y, [1.5, 0, 0])
    pupil = Pupil(capacity=1000).teach(x, y).settle()
    true = 1 / (1 + 9 * np.exp(1.5**2 / 2 - 1.5 * x[:, 0]))
    told = pupil.forecast(x).values[:, 1]
    assert pupil.learner.report()["classes"]["held"][1] > 400
    assert told.mean() == pytest.approx(0.1, abs=0.03)
    assert np.abs(told - true).mean() < 0.04


def test_rates_of_repeated_inputs_are_learned_and_can_change():
    rng, pupil = np.random.default_rng(0), Pupil()
    for rates in [0.1, 0.7], [0.8, 0.3]:
        group = rng.integers(2, size=30_000)
        pupil.teach(np.eye(2)[group], rng.random(len(group)) < np.array(rates)[group]).settle(20)
        assert pupil.forecast(np.eye(2)).values[:, 1] == pytest.approx(rates, abs=0.05)


def test_an_interval_covers_about_nine_in_ten_for_each_output_whatever_its_size():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 3))
    y = (x[:, :2] + 0.3 * rng.standard_normal((6000, 2))) * [1, 1e3] + [0, 1e6]
    y[:4000:3, 1] = np.nan
    said = Pupil("regression").teach(x[:4000], y[:4000]).settle(3).forecast(x[4000:])
    assert (np.abs(said.values - y[4000:]) < said.margins).mean(0) == pytest.approx(0.9, abs=0.04)
    assert (said.margins < [0.6, 600]).all()


def test_the_twentieth_concept_is_learned_as_well_as_the_first():
    pupil, scores = Pupil(capacity=1000, hidden=(32, 32)), []
    for seed in range(20):
        blobs = Blobs(6, spread=0.5, seed=seed)
        scores.append(pupil.teach(*blobs.draw(1000), entry=250).accuracy(*blobs.draw(300)))
    assert np.mean(scores[-6:]) > max(0.85, np.mean(scores[1:7]) - 0.04)


@pytest.mark.parametrize(("activation", "state"), [("relu", "dead"), ("sigmoid", "saturated")])
def test_idle_units_are_counted_and_recycled(activation, state):
    blobs = Blobs(3)
    pupil = Pupil(hidden=(16,), activation=activation).teach(*blobs.draw(1000))
    student = pupil.learner.student
    student.network.layers[0][:, :4] = student.average.layers[0][:, :4] = 0
    student.network.layers[0][0, :4] = student.average.layers[0][0, :4] = -10
    assert pupil.learner.report()["units"][0][state] == 4
    (units,) = pupil.teach(*blobs.draw(1000)).settle().learner.report()["units"]
    assert units[state] == 0
    assert units["recycled"] >= 4 or activation == "sigmoid"  # whose weights are merely shortened


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("at", [0, 1500])
def test_wild_values_do_no_lasting_damage(task, at):
    x = np.random.default_rng(0).standard_normal((3500, 3))
    y = 1.0 * (x[:, 0] > 0)
    x[at], x[at + 1] = 1e30, -3e38
    y[at] = 1e300 if task == "regression" else 1
    pupil = Pupil(task).teach(x[:3], y[:3]).teach(x[3:3000], y[3:3000], entry=200)
    assert np.abs(pupil.forecast(x[3000:]).values[:, -1] - y[3000:]).mean() < 0.15
    assert np.isfinite(pupil.forecast(x[at : at + 2]).values).all()
    assert pupil.learner.discarded_steps == 0


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_a_column_that_was_long_constant_can_come_to_matter(size):
    rng, pupil = np.random.default_rng(0), Pupil(capacity=1000)
    x = rng.standard_normal((3000, 2)) * [1, 0]
    pupil.teach(x, x[:, 0] > 0)
    x = rng.standard_normal((4500, 2)) * [1, size]
    assert pupil.teach(x[:4000], x[:4000, 1] > 0).accuracy(x[4000:], x[4000:, 1] > 0) > 0.9


def test_a_new_class_or_column_disturbs_no_answer():
    x, y = Blobs(3).draw(300)
    pupil, wider = Pupil().teach(x, y), np.c_[x, x]
    before = pupil.forecast(x).values
    pupil.learner.course.make_room(features(wider), outputs=5)
    assert pupil.forecast(wider).values == pytest.approx(
        np.c_[before, np.zeros((300, 2))], abs=1e-5
    )


def test_a_step_that_is_not_finite_is_discarded_and_counted(monkeypatch):
    blobs, backward = Blobs(3), Network.backward
    pupil = Pupil().teach(*blobs.draw(1000))
    before = [layer.copy() for layer in pupil.learner.student.network.layers]
    monkeypatch.setattr(Network, "backward", lambda *a: [d * np.inf for d in backward(*a)])
    pupil.teach(*blobs.draw(1))
    assert pupil.learner.discarded_steps == 1
    assert all(map(np.array_equal, before, pupil.learner.student.network.layers))


def test_a_predictor_stays_as_it_was_and_the_forecast_is_what_it_said():
    blobs = Blobs(3)
    pupil, (x, y) = Pupil().teach(*blobs.draw(300), entry=100), blobs.draw(100)
    predictor, before = pupil.learner.predictor(), pupil.forecast(x).values
    assert pupil.teach(x, y).said.values == pytest.approx(before, abs=0.02)
    pupil.teach(*Blobs(4, seed=1).draw(600))
    assert np.array_equal(predictor.predict(features(x)).values, before)


def test_lists_are_shifted_only_if_they_resemble_themselves_shifted():
    rng = np.random.default_rng(0)
    white, y = rng.standard_normal((300, 100)), rng.integers(2, size=300)
    smooth, mixed = white.cumsum(axis=1), white[:, :8] @ rng.standard_normal((8, 100))
    found = [Pupil().teach(x, y).learner.student.variation for x in (white, mixed, smooth)]
    assert [(v.span[1], v.lags[0]) for v in found] == [(0, 0), (100, 0), (100, 1)]
