"""What holds for every kind of input and each task, with rehearsal on."""

import copy
import os
from dataclasses import replace

import numpy as np
import pytest

from everlearn.learning import mending
from everlearn.learning.evidence.report import audit, contents
from everlearn.learning.learner import Learner
from everlearn.learning.memory.neighbours import explain
from everlearn.learning.network import optimiser
from everlearn.learning.steps import finish
from learning.kinds import CASES, TINY, lesson, mid_spell, tiny, wide

pytestmark = pytest.mark.parametrize("case", CASES)


def teach(pupil, case, rng, late):
    """With reused ids, new classes, late fields, and labels that come out of order."""
    x, y = lesson(case, rng, count := rng.choice([1, 3, 40, 40, 270]), late)
    ids = [f"id{n}" if n < 30 else None for n in rng.integers(60, size=count)]
    ids, weights = (each if rng.random() < 0.4 else None for each in (ids, rng.random(count) + 0.1))
    y = np.pad(y, ((0, 0), (late, 0))) if case[1] == "multilabel" else y + late
    pupil.teach(x, y, ids, weights=weights, in_order=rng.random() < 0.8)


def repeat(pupil, case, rng, late):
    """The same few inputs, with rival answers."""
    x, y = lesson(case, np.random.default_rng(0), 6)
    pupil.teach([x[row] for row in rng.integers(6, size=20)], y[rng.integers(3, size=20)])


def rehearse(pupil, case, rng, late):
    if pupil.learner.owes_rehearsal:
        pupil.learner.rehearse()


def settle(pupil, case, rng, late):
    pupil.settle()


def relabel(pupil, case, rng, late):
    if held := pupil.held:
        slot, target = rng.choice(held.slots), rng.choice(held.batch.targets)
        finish(mending.relabel(pupil.learner, slot, target, pupil.position + 1))


def correct(pupil, case, rng, late):
    """Inputs that `repeat` sends too, some under ids that others may have."""
    x, y = lesson(case, np.random.default_rng(0), 6)
    ids = [f"id{n}" if n < 3 else None for n in rng.integers(6, size=8)]
    pupil.correct([x[row] for row in rng.integers(6, size=8)], y[rng.integers(6, size=8)], ids)


def undo(pupil, case, rng, late):
    pupil.undo(pupil.position - 60, pupil.position - 3)


def erase(pupil, case, rng, late):
    mending.erase(pupil.learner, rng.permutation(pupil.learner.table.slots())[:1])


def merge(pupil, case, rng, late):
    if case[1] != "regression":
        list(mending.merge(pupil.learner, *rng.permutation(5)[:2].tolist()))


def retire(pupil, case, rng, late):
    if case[1] != "regression":
        mending.retire_class(pupil.learner, int(rng.integers(4)))


def resize(pupil, case, rng, late):
    capacity, policy = int(rng.choice([30, 150, 400])), rng.choice(["balanced", "reservoir"])
    settings = replace(pupil.learner.settings, capacity=capacity, policy=policy)
    mending.reconfigure(pupil.learner, settings)


def rebuild(pupil, case, rng, late):
    list(mending.rebuild(pupil.learner))


ACTS = [teach] * 9 + [rehearse] * 7 + [repeat, correct, erase, resize] * 2
ACTS += [relabel, merge, retire, settle, rebuild, undo]


def read_everything(pupil, x):
    learner = pupil.learner
    contents(learner), learner.state(newest=False)
    if learner.settings.task == "classification":
        audit(learner, 100)
    explain(learner.table, learner.predictor(), pupil.features(x), 3)


def stored(learner):
    return {key: (array.shape, array.tobytes()) for key, array in learner.state().items()}


def differences(one, other):
    return [key for key in one | other if one.get(key) != other.get(key)]


def by_slot(held):
    if held is None:
        return {}
    earlier = np.where(held.marks["earlier_position"] > 0, held.earlier.T, 0).T
    rows = zip(held.batch.positions, held.batch.targets, held.marks, earlier, strict=True)
    return dict(zip(held.slots.tolist(), ([p.tobytes() for p in row] for row in rows), strict=True))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 1))))
def test_a_learner_that_is_read_and_reloaded_matches_one_never_stopped(case, seed):
    dice = np.random.default_rng([seed, [each.values[0] for each in CASES].index(case)])
    x, y = lesson(case, dice, 300)
    steady, cut = (tiny(case).teach(x, y, entry=100) for _ in range(2))
    assert steady.learner.ensemble.lags.any() == (case[0] is wide)
    saved, cuts_in_a_spell = {}, 0
    for turn, act in enumerate([rehearse, *dice.permutation(ACTS)]):
        chance = dice.integers(2**32)
        for pupil in steady, cut:
            act(pupil, case, np.random.default_rng(chance), late=turn > len(ACTS) / 2)
        if turn % 4 == 0:
            read_everything(cut, x[:2])

        changed, emptied = cut.learner.table.take_changes()
        saved = {slot: row for slot, row in saved.items() if slot not in emptied} | by_slot(changed)
        assert saved == by_slot(steady.held), (turn, act.__name__)
        assert len(saved) == cut.learner.size <= cut.learner.settings.capacity
        if not turn or dice.random() < 0.6:
            cuts_in_a_spell += cut.reload().learner.rehearsal.challenger is not None
        assert not differences(stored(cut.learner), stored(steady.learner)), (turn, act.__name__)
        assert cut.fingerprint == steady.fingerprint
    assert cuts_in_a_spell
    assert steady.learner.discarded_steps == 0


def test_a_spell_of_rehearsal_can_be_cut_after_every_slice_of_every_trial(case):
    x, y = lesson(case, rng := np.random.default_rng(0), 60)
    y[:30] = rng.permutation(y[:30])  # noise, on which a trial soon stalls
    tuning = replace(TINY, rehearsal_seconds=1, rehearsal_rate=0.3, patience=60, averaging=(1, 1))
    steady, cut = (tiny(case, tuning).teach(x, y) for _ in range(2))
    trials = set()
    while cut.learner.owes_rehearsal:
        for pupil in steady, cut:
            pupil.learner.rehearse()
        trials.add(cut.reload().learner.rehearsal.trial)
        assert not differences(stored(cut.learner), stored(steady.learner))
    assert len(trials) > 2 and not steady.learner.owes_rehearsal


def test_a_learner_reloaded_with_no_rows_can_be_mended_and_taught(case):
    steady, cut = (tiny(case, capacity=0) for _ in range(2))
    for pupil in steady, cut:
        rng = np.random.default_rng(0)
        pupil.teach(*lesson(case, rng, 50))
        if pupil is cut:
            pupil.reload()
        for act in merge, erase, resize, teach, rehearse:
            act(pupil, case, rng, late=True)
    assert not differences(stored(cut.learner), stored(steady.learner))


def test_the_state_alone_gives_the_same_predictor(case):
    pupil = mid_spell(case)
    bare = Learner.load(pupil.learner.settings, pupil.learner.state())
    assert bare.predictor().fingerprint == pupil.fingerprint
    assert bare.size == 0 and not bare.owes_rehearsal


@pytest.mark.parametrize("count", [1, 60])
def test_the_state_holds_no_exemplar_and_does_not_grow_with_capacity(case, count):
    (x, y), states = lesson(case, np.random.default_rng(0), count), []
    for capacity in 1000, 1_000_000:
        pupil = tiny(case, capacity=capacity).teach(x, y, entry=20)
        pupil.learner.rehearse()
        states.append(pupil.learner.state(newest=False))
    small, large = ({key: array.shape for key, array in state.items()} for state in states)
    assert small == large
    assert not states[1]["recent.places"].size and not states[1]["recent.residuals"].size

    numbers = pupil.held.batch.features.numbers
    sent = np.append(numbers if isinstance(numbers, np.ndarray) else numbers.data, y)
    sent = sent[np.isfinite(sent) & (sent % 1 != 0)]
    for key, array in states[1].items():
        # Among so many learned float32 numbers, some equal a sent one by chance.
        if array.dtype == np.float64:
            assert not np.isin(array, sent).any(), key
        elif isinstance(numbers, np.ndarray):
            assert not any(row[:3].tobytes() in array.tobytes() for row in numbers[:5]), key


def test_a_member_learns_nothing_from_the_targets_of_its_fold(case, monkeypatch):
    """The members share the length of their steps and the class rates, so both are held still."""
    pupil = mid_spell(case, tuning=replace(TINY, gain_rate=0))
    sample = pupil.learner.replay.draw(600)
    monkeypatch.setattr(optimiser, "FAINT", 1e30)

    def members_after(targets):
        ensemble, rng = copy.deepcopy(pupil.learner.ensemble), np.random.default_rng(0)
        options = {"evidence": 300, "noise": 0.1}
        changed = replace(sample, targets=targets)
        assert not finish(ensemble.training(changed, 10, 1e11, 0.1, rng, **options))
        tables = np.split(ensemble.embedding.table, TINY.members, axis=1)
        weights = zip(tables, *ensemble.layers, *ensemble.average, strict=True)
        return [b"".join(part.tobytes() for part in member) for member in weights]

    plain = members_after(sample.targets)
    for fold in range(TINY.members):
        targets, rows = sample.targets.copy(), np.flatnonzero(sample.folds == fold)
        targets[rows] = targets[np.roll(rows, 1)]
        same = [a == b for a, b in zip(members_after(targets), plain, strict=True)]
        assert same == [member == fold for member in range(TINY.members)]


def test_a_row_that_judges_a_member_was_never_taught_to_it(case, monkeypatch):
    rng, pupil, taught = np.random.default_rng(0), tiny(case, capacity=1000), {}
    train = type(pupil.learner.ensemble).training

    def inputs_of(features):
        values = pupil.learner.ensemble.inputs.values(features)
        tokens = features.tokens
        words = (
            [0] * len(values) if tokens is None else np.split(tokens.indices, tokens.indptr[1:-1])
        )
        return [(row.tobytes(), bytes(own)) for row, own in zip(values, words, strict=True)]

    def spy(ensemble, sample, *arguments, **options):
        for row, fold in zip(inputs_of(sample.features), sample.folds.tolist(), strict=True):
            taught.setdefault(row, set()).add(fold)
        return train(ensemble, sample, *arguments, **options)

    x, y = lesson(case, rng, 150)
    monkeypatch.setattr(type(pupil.learner.ensemble), "training", spy)
    pupil.teach(x, y, entry=50).learner.rehearse()
    pupil.teach(x[::-1], y[::-1]).teach(x[:50], y[50:100]).learner.rehearse()
    judges = pupil.learner.table.sample(pupil.learner.replay.held_out(1000))
    assert len(judges) > 100
    for row, fold in zip(inputs_of(judges.features), judges.folds.tolist(), strict=True):
        assert taught[row] == {fold}
