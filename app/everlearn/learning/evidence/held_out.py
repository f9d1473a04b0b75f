"""Judges weights on remembered rows, each answered by the member that never learned from it."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.features.augmentation import likely_lags, shifted
from everlearn.learning.heads import Classification
from everlearn.learning.heads.base import HeldOut
from everlearn.learning.memory.replay import Replay

MOST_ROWS = 8192
SECONDS = 0.02  # that a judgement may take
MOST_RAISED = 2  # in log odds; a class far from all others would otherwise be raised without end


def held_out(ensemble: Ensemble, replay: Replay, effort: float = 1) -> HeldOut:
    rows = effort * min(MOST_ROWS, max(1024, 256 * SECONDS / ensemble.step_seconds()))
    return ensemble.predictor().held_out(replay.table.sample(replay.held_out(int(rows)), np.inf))


def judge(ensemble: Ensemble, replay: Replay) -> float:
    """Calibrate an ensemble, and return its held-out loss, which is above 0."""
    if not len((held := held_out(ensemble, replay)).sample):
        return 1.0
    ensemble.head.calibrate(held)
    return ensemble.head.loss(held, held.outputs) + 1e-9


def calibrate(ensemble: Ensemble, replay: Replay, effort: float = 1) -> None:
    """Fit all that depends on held-out rows."""
    if not len((held := held_out(ensemble, replay, effort=effort)).sample):
        return
    head, through = ensemble.head, held.through
    head.calibrate(held)
    head.fit_uncertainty(held)
    if not isinstance(held.sample.features.numbers, np.ndarray):
        return
    lags = likely_lags(
        through.given[0][:: len(through.values) // 64 + 1, 1 : 1 + through.values.shape[1]]
    )
    if lags.any():  # shifting must not change the answer, as it would for a spectrum's peak
        outputs = held.outputs, held.answer(shifted(through.values, lags, replay.rng), None)
        plain, moved, ignorant = (head.loss(held, o) for o in (*outputs, 0 * held.outputs))
        lags *= moved - plain < ensemble.tuning.shift_tolerance * (ignorant - plain)
    ensemble.lags = lags


def balance_new_classes(ensemble: Ensemble, replay: Replay, classes: Array) -> None:
    """Set few-shot classes' biases. Their own rows are too few to calibrate by, so each is moved
    until it takes a small share of the other classes' right answers.
    """
    held, head = held_out(ensemble, replay), ensemble.head
    assert isinstance(head, Classification)
    logs = np.log(head.expected(held.through) + 1e-30)
    theirs, logs[:, classes] = logs[:, classes], -np.inf
    if (is_right := logs.argmax(axis=1) == held.sample.targets).any():
        margins = (logs.max(axis=1, keepdims=True) - theirs)[is_right]
        shares = ensemble.tuning.new_class_share * head.prior()[classes]
        shares = np.minimum(shares, ensemble.tuning.new_classes_share / len(classes))
        shifts = np.minimum(list(map(np.quantile, margins.T, shares)), MOST_RAISED) / head.sharpness
        for layers in ensemble.layers, ensemble.average:
            layers[-1][:, 0, classes] += np.float32(shifts)
