"""The principles that the network is built on."""

from typing import NamedTuple

import numpy as np
import pytest

from everlearn.learning.batch import Sample
from everlearn.learning.config import Settings, Tuning
from everlearn.learning.heads.classification import Classification, softmax
from everlearn.learning.network.layers import backward, forward, random_weights, shapes

XOR_X = np.array([[1, -1, -1], [1, -1, 1], [1, 1, -1], [1, 1, 1]], float)  # ones first
XOR_Y = np.array([0, 1, 1, 0])


class Network(NamedTuple):
    """Of one member."""

    layers: list
    activation: str

    def forward(self, x):
        return forward(*self, x, None)

    def step(self, x, gradient, rate):
        given, outputs = self.forward(x)
        deltas = backward(*self, given, gradient(outputs))
        for layer, inputs, delta in zip(self.layers, given, deltas, strict=True):
            layer -= rate * inputs.mT @ delta


def random_network(inputs, units, seed=0):
    rng = np.random.default_rng(seed)
    layers = [random_weights((1, *shape), 1, rng) for shape in shapes(1 + inputs, [units], 2)]
    return Network([layer.astype(float) for layer in layers], "sigmoid")


def loss(network, x, targets):
    return -(targets * np.log(softmax(network.forward(x)[1]))).sum()


def descend(network, x, targets, steps, rate=0.2):
    for _ in range(steps):
        network.step(x, lambda outputs: softmax(outputs) - targets, rate)
        network.layers[-1][:, -network.layers[0].shape[2] :] = 0  # no linear path
    return network


def solves_xor(network):
    chances = softmax(network.forward(XOR_X)[1])
    return (chances[0, np.arange(4), XOR_Y] > 0.6).all()


def equal_units(count, activation):
    incoming, outgoing = np.array([[0.1], [0.3], [-0.2]]), np.array([[0.2, -0.1]])
    last = np.vstack([np.zeros((1, 2)), outgoing.repeat(2 * count, axis=0)])
    return Network([incoming.repeat(count, axis=1)[None], last[None]], activation)


def test_equal_units_stay_equal_and_cannot_learn_xor_while_random_ones_can():
    equal = descend(equal_units(8, "sigmoid"), XOR_X, np.eye(2)[XOR_Y], 2000)
    assert np.allclose(equal.layers[0], equal.layers[0][..., :1])
    assert not solves_xor(equal)
    assert solves_xor(descend(random_network(2, 8), XOR_X, np.eye(2)[XOR_Y], 2000))


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_n_equal_units_are_one_unit_with_n_times_the_outgoing_weight(activation):
    one = equal_units(1, activation)
    one.layers[1][:, 1:] *= 7
    assert np.allclose(one.forward(XOR_X)[1], equal_units(7, activation).forward(XOR_X)[1])


def test_large_starting_weights_slow_a_sigmoid_network():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(64), rng.standard_normal((64, 4))]
    targets, losses = np.eye(2)[(x[:, 1] * x[:, 2] > 0).astype(int)], {1: [], 400: []}
    for scale, found in losses.items():
        for seed in range(3):
            network = random_network(4, 12, seed)
            network.layers[0] *= scale
            found.append(loss(descend(network, x, targets, 1000, rate=0.02), x, targets))
    assert 2 * max(losses[1]) < min(losses[400])


def test_hard_targets_grow_the_weights_and_soft_ones_do_not():
    def growth(**settings):
        head, network = Classification(Settings("classification", **settings)), random_network(2, 8)
        head.make_room(XOR_Y)
        head.observe(XOR_Y, ones := np.ones(4), ones)
        gradient, lengths = head.gradient(Sample(None, XOR_Y, ones, ones, ones, ones)), []
        for _ in range(6000):
            network.step(XOR_X, lambda outputs: gradient(outputs, slice(None)), 0.1)
            lengths.append(np.linalg.norm(network.layers[-1]))
        return lengths[-1] / lengths[3000], softmax(network.forward(XOR_X)[1][0]).max(axis=1)

    (hard, _), (soft, outputs) = growth(tuning=Tuning(smoothing=0)), growth(activation="sigmoid")
    assert hard > 1.05
    assert soft == pytest.approx(1, abs=0.001)
    assert outputs == pytest.approx(0.9, abs=0.001)
