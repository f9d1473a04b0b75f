"""Every gradient that is written out by hand matches finite differences."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import huber, log_softmax, logit

from everlearn.learning.features.hashing import SOURCES
from everlearn.learning.heads.classification import SIGMOID_SMOOTHING
from everlearn.learning.heads.regression import HUBER
from everlearn.learning.network.gains import Gains
from everlearn.learning.network.layers import backward, forward
from everlearn.learning.steps import finish
from learning.kinds import CASES, TINY, lesson, tiny

pytestmark = pytest.mark.parametrize("case", CASES)


def slope(loss, array, rng):
    """A random direction, and how fast the loss changes as the array moves along it."""
    direction, before = rng.standard_normal(array.shape), array.copy()
    array += 1e-7 * direction
    above = loss()
    array[:] = before - 1e-7 * direction
    below = loss()
    array[:] = before
    return direction, (above - below) / 2e-7


def matches(gradient, loss, array, rng):
    for _ in range(3):
        direction, measured = slope(loss, array, rng)
        assert np.vdot(gradient, direction) == pytest.approx(measured, rel=1e-4, abs=1e-4)
    assert gradient.any()


class Bench:
    """A trained ensemble in float64, some rows, and the loss that its head says it descends."""

    def __init__(self, case, **settings):
        self.rng = np.random.default_rng(0)
        pupil = tiny(case, replace(TINY, smoothing=0), **settings)
        pupil.teach(*lesson(case, self.rng, 40, late=True))
        self.ensemble = ensemble = copy.deepcopy(pupil.learner.ensemble)
        ensemble.layers = [
            layer + 0.1 * self.rng.standard_normal(layer.shape) for layer in ensemble.layers
        ]
        ensemble.embedding.table = ensemble.embedding.table.astype(float)
        ensemble.gains.logs = self.rng.uniform(-0.5, 0.5, len(ensemble.gains.logs))
        self.sample = pupil.learner.replay.draw(24)
        if case[1] == "regression":
            self.sample.targets[0, 0] = 30  # where Huber's loss is a straight line
        self.x = ensemble.inputs(ensemble.inputs.values(self.sample.features)).astype(float)

    def run(self, scales=1):
        ensemble, tokens, selection = self.ensemble, self.sample.features.tokens, None
        if tokens is not None:
            selection = ensemble.embedding.select(tokens, ensemble.gains.of_tokens)
        extra, activation = selection and selection.sums(), ensemble.settings.activation
        return selection, *forward(ensemble.layers, activation, self.x * scales, extra)

    def losses(self, outputs):
        """(members, rows)"""
        head, sample = self.ensemble.head, self.sample
        targets = head.encoded(sample.targets)
        if sample.targets.dtype == np.uint8:
            rates = (sample.weights @ targets + head._rates()) / (sample.weights.sum() + 1)
            logits = outputs + logit(rates)
            return (np.logaddexp(0, logits) - targets * logits).sum(axis=-1)
        if sample.targets.ndim == 2:
            return np.nansum(huber(HUBER, outputs - targets), axis=-1)
        counts = np.bincount(sample.targets, sample.weights, head.outputs) + head.prior()
        rates = counts / counts.sum()
        smoothing = SIGMOID_SMOOTHING * (self.ensemble.settings.activation == "sigmoid")
        soft = (1 - smoothing) * targets + smoothing * rates
        return -(soft * log_softmax(outputs + np.log(rates), axis=-1)).sum(axis=-1)


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
@pytest.mark.parametrize("hidden", [(5,), (6, 5), (6, 4, 5)])
def test_the_head_the_layers_and_the_token_table(case, activation, hidden):
    bench = Bench(case, activation=activation, hidden=hidden)
    ensemble, rng = bench.ensemble, bench.rng
    selection, given, outputs = bench.run()
    error = ensemble.head.gradient(bench.sample)(outputs, slice(None))
    matches(error, lambda: bench.losses(outputs).sum(), outputs, rng)

    def loss():
        return bench.losses(bench.run()[2]).sum()

    deltas = backward(ensemble.layers, activation, given, error)
    for layer, inputs, delta in zip(ensemble.layers, given, deltas, strict=True):
        matches(inputs.mT @ delta, loss, layer, rng)
    if selection:
        step, gradient = selection.step(deltas[0]), np.zeros_like(ensemble.embedding.table)
        gradient[step.lines] = step.gradient
        matches(gradient, loss, ensemble.embedding.table, rng)


def test_gains_descend_the_loss_of_held_out_rows_alone(case, monkeypatch):
    bench, gradients = Bench(case), []
    ensemble, logs = bench.ensemble, bench.ensemble.gains.logs
    sample = replace(bench.sample, weights=np.ones(24, "f"), shares=np.ones(24, "f"))
    held_out = sample.folds == np.arange(ensemble.tuning.members)[:, None]
    sources, before = ensemble.inputs.sources, ensemble.gains.of_inputs(ensemble.inputs.sources)

    def loss():
        return bench.losses(bench.run(ensemble.gains.of_inputs(sources) / before)[2])[
            held_out
        ].sum()

    select = type(ensemble.embedding).select
    monkeypatch.setattr(type(ensemble.embedding), "select", lambda *a: select(*a[:3]))  # no dropout
    monkeypatch.setattr(Gains, "step", lambda _, gradient, rows: gradients.append(gradient))
    for steps in range(4):  # gains do not move at every step
        twin = copy.deepcopy(ensemble)
        twin.optimiser.steps, twin.augmented = steps, False
        finish(twin.training(sample, 1, 0.01, 0.1, bench.rng, evidence=100))
    # A lone field has nothing to be weighed against.
    assert bool(gradients) == (case[0].__name__ in ("narrow", "record"))
    if gradients:
        matches(gradients[0], loss, logs, bench.rng)
        assert gradients[0][:SOURCES].any() == (sample.features.tokens is not None)
