"""A learner loaded from its state and rows goes on exactly as the original does."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from everlearn.learning.batch import Features
from everlearn.learning.features.hashing import COLUMNS
from everlearn.learning.learner import Learner
from learning.pupil import Blobs, Pupil


def reloaded(learner):
    return Learner.load(learner.settings, learner.state(), learner.held())


def lesson(rng, turn, task):
    """Repeats, reused ids, late columns and words, new classes, and answers that change."""
    count, width = rng.choice([1, 3, 40, 300, 600]), 3 + turn // 12
    x = rng.standard_normal((count, width), np.float32)
    x = np.sign(x) if rng.random() < 0.3 else x
    x[:, 3:][rng.random((count, width - 3)) < 0.5] = np.nan
    y = (x[:, 0] > 0) + 2 * (x[:, 1] > 0) + turn // 9
    words = None
    if turn > 20 and rng.random() < 0.5:
        parts = np.ones(count, np.float32), rng.integers(9, size=count), np.arange(count + 1)
        words = csr_array(parts, shape=(count, COLUMNS))
    ids = [f"id{n}" if n < 50 else None for n in rng.integers(99, size=count)]
    targets = y if task == "classification" else np.column_stack([y, x[:, -1]])
    return Features(x, (1,) * width, words), targets, ids if rng.random() < 0.3 else None


def act(pupil, seed, turn):
    rng, learner = np.random.default_rng([seed, turn]), pupil.learner
    task, held, dice = learner.settings.task, learner.held(), rng.random()
    if dice < 0.7 or held is None:
        pupil.teach(*lesson(rng, turn, task))
    elif dice < 0.75:
        learner.rehearse()
    elif dice < 0.82:
        learner.erase(int(rng.choice(held.slots)))
    elif dice < 0.89:
        learner.correct(int(rng.choice(held.slots)), rng.choice(held.batch.targets))
    elif dice < 0.94:
        learner.reconfigure(replace(learner.settings, capacity=int(rng.choice([0, 30, 1200]))))
    elif task == "classification" and dice < 0.97:
        learner.merge(0, 1)
    elif task == "classification":
        learner.retire(int(rng.choice(held.batch.targets)))


@pytest.mark.parametrize("seed", range(8))
def test_a_learner_reloaded_at_random_points_matches_one_never_stopped(seed):
    settings = {
        "task": "regression" if seed % 4 == 3 else "classification",
        "policy": "reservoir" if seed % 4 == 2 else "balanced",
        "capacity": 1200 if seed < 4 else 100,
        "hidden": (16, 16),
    }
    steady, cut, table = Pupil(**settings), Pupil(**settings), {}
    for turn in range(36):
        act(steady, seed, turn)
        act(cut, seed, turn)
        cut.learner.audit(), cut.learner.report(), cut.learner.predictor()

        changed, emptied = cut.learner.take_changes()
        table = {slot: row for slot, row in table.items() if slot not in emptied}
        table |= summary(changed)
        assert table == summary(steady.learner.held())
        assert len(table) == cut.learner.size <= cut.learner.settings.capacity
        if np.random.default_rng([seed, turn, 1]).random() < 0.5:
            cut.learner = reloaded(cut.learner)
        assert cut.fingerprint == steady.fingerprint
    assert steady.learner.discarded_steps == 0


def summary(held):
    if held is None:
        return {}
    rows = zip(held.batch.positions, held.batch.targets, held.marks, strict=True)
    return dict(zip(held.slots.tolist(), ([p.tobytes() for p in row] for row in rows), strict=True))


@pytest.fixture(scope="module")
def taught():
    return Pupil(capacity=100, hidden=(8,)).teach(*Blobs(3).draw(300))


def test_the_state_alone_gives_the_same_predictor(taught):
    bare = Learner.load(taught.learner.settings, taught.learner.state(), None)
    assert bare.predictor().fingerprint == taught.fingerprint
    assert bare.size == bare.owed == 0


def test_the_state_holds_no_exemplar_and_does_not_grow_with_capacity():
    x, y = Blobs(3).draw(300)
    states = [Pupil(capacity=n).teach(x, y).learner.state() for n in (100, 1_000_000)]
    small, large = (b"".join(array.tobytes() for array in state.values()) for state in states)
    assert len(small) == len(large)
    assert not any(row.tobytes() in large for row in x.astype(np.float32))


def test_every_damaged_part_of_a_state_is_refused(taught):
    settings, state = taught.learner.settings, taught.learner.state()
    for name, array in state.items():
        damaged = [array[None], array.astype(np.complex64)]
        if array.size and array.dtype.kind in "fi":
            damaged.append(np.full_like(array, np.nan if array.dtype.kind == "f" else -1))
        for wrong in damaged:
            with pytest.raises(ValueError, match="damaged"):
                Learner.load(settings, state | {name: wrong}, None)
        with pytest.raises(ValueError, match="damaged"):
            Learner.load(settings, {key: state[key] for key in state if key != name}, None)


def test_damaged_rows_are_refused(taught):
    learner, held = taught.learner, taught.learner.held()
    batch = held.batch
    for wrong in (
        replace(held, slots=held.slots + 10**12),
        replace(held, slots=held.slots * 0),
        replace(held, marks=held.marks[1:]),
        replace(held, batch=replace(batch, targets=batch.targets + 3)),
        replace(held, batch=replace(batch, features=Features(batch.features.dense[:, 1:], (7,)))),
    ):
        with pytest.raises(ValueError, match="damaged"):
            Learner.load(learner.settings, learner.state(), wrong)
