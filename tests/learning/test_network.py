"""The principles that the network is built on."""

import numpy as np
import pytest

from everlearn.learning.heads import Classes, softmax
from everlearn.learning.network import Network

XOR_X = np.array([[1, -1, -1], [1, -1, 1], [1, 1, -1], [1, 1, 1]], float)  # ones first
XOR_Y = np.array([0, 1, 1, 0])


def random_network(widths, activation, scale=1.0, seed=0):
    network = Network.random(widths, activation, scale, np.random.default_rng(seed))
    return Network([layer.astype(float) for layer in network.layers], activation)


def gradients(network, x, targets):
    given, outputs = network.forward(x)
    deltas = network.backward(given, softmax(outputs) - targets)
    return [inputs.T @ delta for inputs, delta in zip(given, deltas, strict=True)]


def loss(network, x, targets):
    return -(targets * np.log(softmax(network.forward(x)[1]))).sum()


def descend(network, x, targets, steps, rate=0.2):
    for _ in range(steps):
        for layer, gradient in zip(network.layers, gradients(network, x, targets), strict=True):
            layer -= rate * gradient
    return network


def solves_xor(network):
    chances = softmax(network.forward(XOR_X)[1])
    return (chances[np.arange(4), XOR_Y] > 0.6).all()


def equal_units(count, activation):
    incoming, outgoing = np.array([[0.1], [0.3], [-0.2]]), np.array([[0.2, -0.1]])
    last = np.vstack([np.zeros((1, 2)), outgoing.repeat(count, axis=0)])
    return Network([incoming.repeat(count, axis=1), last], activation)


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_gradients_match_finite_differences(activation):
    rng, network = np.random.default_rng(1), random_network([3, 5, 4, 3], activation, scale=3)
    x, targets = np.c_[np.ones(6), rng.standard_normal((6, 3))], rng.dirichlet(np.ones(3), 6)
    for layer, gradient in zip(network.layers, gradients(network, x, targets), strict=True):
        assert gradient.any()
        for place in np.ndindex(layer.shape):
            layer[place] += 1e-6
            above = loss(network, x, targets)
            layer[place] -= 2e-6
            below = loss(network, x, targets)
            layer[place] += 1e-6
            assert gradient[place] == pytest.approx((above - below) / 2e-6, abs=1e-6)


def test_equal_units_stay_equal_and_cannot_learn_xor_while_random_ones_can():
    equal = descend(equal_units(8, "sigmoid"), XOR_X, np.eye(2)[XOR_Y], 2000)
    assert np.allclose(equal.layers[0], equal.layers[0][:, :1])
    assert not solves_xor(equal)
    assert solves_xor(descend(random_network([2, 8, 2], "sigmoid"), XOR_X, np.eye(2)[XOR_Y], 2000))


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_n_equal_units_are_one_unit_with_n_times_the_outgoing_weight(activation):
    one = equal_units(1, activation)
    one.layers[1][1] *= 7
    assert np.allclose(one.forward(XOR_X)[1], equal_units(7, activation).forward(XOR_X)[1])


def test_large_starting_weights_slow_a_sigmoid_network():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(64), rng.standard_normal((64, 4))]
    targets, losses = np.eye(2)[(x[:, 1] * x[:, 2] > 0).astype(int)], {1: [], 400: []}
    for scale, found in losses.items():
        for seed in range(3):
            network = random_network([4, 12, 2], "sigmoid", seed=seed)
            network.layers[0] *= scale
            found.append(loss(descend(network, x, targets, 1000, rate=0.02), x, targets))
    assert 2 * max(losses[1]) < min(losses[400])


def test_hard_targets_grow_the_weights_and_soft_ones_do_not():
    def growth(softness):
        head, network, lengths = Classes(2, softness), random_network([2, 8, 2], "sigmoid"), []
        head.count(XOR_Y, np.ones(4))
        slope = head.slope(XOR_Y, np.ones(4), replayed=True)
        for _ in range(4000):
            given, outputs = network.forward(XOR_X)
            deltas = network.backward(given, slope(outputs, XOR_Y))
            for layer, inputs, delta in zip(network.layers, given, deltas, strict=True):
                layer -= 0.4 * inputs.T @ delta
            lengths.append(np.linalg.norm(network.layers[-1]))
        return lengths[-1] / lengths[2000], softmax(network.forward(XOR_X)[1]).max(axis=1)

    (hard, _), (soft, outputs) = growth(0), growth(0.2)
    assert hard > 1.05
    assert soft == pytest.approx(1, abs=0.001)
    assert outputs == pytest.approx(0.9, abs=0.001)
