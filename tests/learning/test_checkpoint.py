"""What is loaded may be from anyone: it is refused as damaged, or else it works."""

from dataclasses import replace

import numpy as np
import pytest

from everlearn.learning.learner import Learner
from learning.kinds import CASES, lesson, mid_spell, narrow, record, text
from learning.pupil import Pupil, listed


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def taught(case):
    return mid_spell(case, hidden=(4,))


def refuses(pupil, state, held=None):
    with pytest.raises(ValueError, match="damaged"):
        learner = Learner.load(pupil.learner.settings, state)
        if held:
            learner.reload(held)


def test_every_damaged_part_of_a_state_is_refused(case, taught):
    """Each kind of damage to each key, shared out among the kinds of input."""
    state, share = taught.learner.state(), [p.values[0] for p in CASES].index(case) // 2
    for key, array in state.items():
        others = {name: state[name] for name in state if name != key}
        if share == 0:
            refuses(taught, others)
        elif share == 1:
            refuses(taught, others | {key: array[None]})
        elif share == 2:
            refuses(taught, others | {key: array.astype(np.complex64)})
        elif array.size and array.dtype.kind in "fi":
            wild = np.nan if array.dtype.kind == "f" else -1
            refuses(taught, others | {key: np.full_like(array, wild)})


def test_rows_without_weights_are_refused(taught):
    refuses(taught, {}, taught.held)


def test_damaged_rows_are_refused(case, taught):
    held, batch = taught.held, taught.held.batch

    def marked(name, value):
        marks = held.marks.copy()
        marks[name][-1] = value
        return replace(held, marks=marks)

    wild = batch.targets + (9 if case[1] == "classification" else np.inf)
    for wrong in (
        replace(held, slots=held.slots + 10**12),
        replace(held, slots=held.slots * 0),
        replace(held, marks=held.marks[1:]),
        replace(held, batch=replace(batch, targets=wild)),
        replace(held, batch=replace(batch, targets=batch.targets[..., None])),
        marked("fold", 99),
        marked("fold", -2),
        marked("count", 0),
        marked("repeats", -1),
        marked("weight", np.nan),
    ):
        refuses(taught, taught.learner.state(), wrong)


@pytest.mark.parametrize("damage", [lambda x: x[:, 1:], lambda x: x * np.inf], ids=["short", "inf"])
def test_rows_that_the_weights_cannot_read_are_refused(damage):
    pupil = mid_spell((narrow, "classification"))
    batch = replace(pupil.held.batch, features=listed(damage(pupil.held.batch.features.numbers)))
    refuses(pupil, pupil.learner.state(), replace(pupil.held, batch=batch))


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("served.tokens.table", lambda table: table[:, :3]),
        ("served.tokens.table", lambda table: table + 1),
        ("served.tokens.hashes", lambda hashes: hashes + 2**21),
        ("served.tokens.hashes", lambda hashes: np.where(hashes == hashes[1], hashes[2], hashes)),
        ("served.tokens.counts", lambda counts: counts - 1e9),
        ("served.gains.logs", lambda logs: logs + 1e3),
        ("served.head.counts", lambda counts: -counts),
        ("served.inputs.scaler.scale", lambda scale: 0 * scale),
        ("served.inputs.columns", lambda columns: columns + 2**40),
        ("served.inputs.fields", lambda fields: fields + 99),
        ("served.lags", lambda lags: lags + 99),
        ("rehearsal.trial", lambda trial: 0 * trial),
        ("rehearsal.seconds_left", lambda seconds: seconds + 1e9),
        ("recent.places", lambda places: places[:, 1:]),
        ("recent.residuals", lambda residuals: np.tile(residuals, 2)),
    ],
)
def test_a_part_that_is_well_formed_but_impossible_is_refused(key, damage, classifier):
    state = classifier.learner.state()
    refuses(classifier, state | {key: np.asarray(damage(state[key]))})


@pytest.fixture(scope="module")
def classifier():
    return mid_spell((record, "classification"), hidden=(4,))


@pytest.mark.parametrize(
    ("task", "part"),
    [("classification", "rehearsal.challenger."), ("regression", "served.head.uncertainty.")],
)
def test_a_part_of_another_model_is_refused(task, part):
    pupil = mid_spell((text, task), hidden=(4,))
    x, y = lesson((record, task), np.random.default_rng(0), 100)
    other = Pupil(task, hidden=(4,)).teach(x, y % 2, entry=50)
    other.learner.rehearse()
    parts = {key: array for key, array in other.learner.state().items() if key.startswith(part)}
    refuses(pupil, pupil.learner.state() | parts)
