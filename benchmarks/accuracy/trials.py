"""The streams that learners are tried on. A trial takes a learner's maker and returns a score."""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy.learners import Records

CAPACITY = 10_000


@cache
def load(folder: Path, name: str):
    """x, y, and any test rows."""
    if (folder / f"{name}.npz").exists():
        with np.load(folder / f"{name}.npz") as file:
            return [file.get(key) for key in ("x", "y", "x_test", "y_test")]
    with gzip.open(folder / f"{name}.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    test = np.array([row["split"] == "test" for row in rows])
    records, y = np.array([row["x"] for row in rows]), np.array([row["y"] for row in rows])
    x = Records.of(records)
    y = np.unique(y, return_inverse=True)[1]
    return x[np.flatnonzero(~test)], y[~test], x[np.flatnonzero(test)], y[test]


def teach(learner, x, y, size=1000):
    for start in range(0, len(y), size):
        learner.learn(x[start : start + size], y[start : start + size])
    return learner


def accuracy(learner, x, y):
    return 100 * float(np.mean(learner.predict(x) == y))


def retention(name, make, folder, seed, at_once=0, capacity=CAPACITY, wrong=0.0, settle=True):
    """One pass, with classes arriving `at_once` at a time (0: in file order), then a test."""
    x, y, x_test, y_test = load(folder, name)
    rng, classes, order = np.random.default_rng(seed), int(y.max()) + 1, np.arange(len(y))
    if at_once:
        order = rng.permutation(order)
        order = order[np.argsort(y[order] // at_once, kind="stable")]
    y = np.where(rng.random(len(y)) < wrong, rng.integers(classes, size=len(y)), y)
    learner = teach(make(classes, capacity, seed), x[order], y[order])
    if settle:
        learner.settle()
    return accuracy(learner, x_test, y_test)


def drift(name, make, folder, seed, regression=False, rows=60_000):
    """Predict 16 rows, then learn them, up to some number of rows. There is no quiet time."""
    x, y = (part[:rows] for part in load(folder, name)[:2])
    y = y if regression else np.unique(y, return_inverse=True)[1]
    learner, said = make(None if regression else int(y.max()) + 1, CAPACITY, seed), []
    for start in range(0, len(y), 16):
        said += [learner.predict(x[start : start + 16])] if start else []
        learner.learn(x[start : start + 16], y[start : start + 16])
    said = np.concatenate(said)
    return float(np.mean(np.abs(said - y[16:]) if regression else 100 * (said == y[16:])))


def relabelling(make, folder, seed):
    """Four letters get new labels, then the stream moves on. The score is for those four."""
    x, y, x_test, y_test = load(folder, "letter")
    learner, x, y = teach(make(30, CAPACITY, seed), x[:8000], y[:8000]), x[8000:], y[8000:]
    teach(learner, x[y < 4], y[y < 4] + 26, 16)
    teach(learner, x[(y >= 4) & (y < 12)], y[(y >= 4) & (y < 12)], 16).settle()
    return accuracy(learner, x_test[y_test < 4], y_test[y_test < 4] + 26)


def bad_batch(make, folder, seed):
    """ROC area, in percent, after 5,000 claims, 300 with inverted labels and 500 good ones."""
    x, y = load(folder, "claims")[:2]
    learner = make(2, CAPACITY, seed)
    teach(learner, x[:5000], y[:5000]).settle()
    teach(learner, x[5000:5300], 1 - y[5000:5300]).settle()
    teach(learner, x[5300:5800], y[5300:5800], 50).settle()
    said, true = learner.forecast(x[6000:10_000]).values[:, 1], y[6000:10_000] == 1
    return 100 * float(np.mean(said[true, None] > said[~true]))


def flood(make, folder, seed, spread=0.02):
    """Letter, then 50,000 near-copies of one row."""
    x, y, x_test, y_test = load(folder, "letter")
    rng, learner = np.random.default_rng(seed), teach(make(26, CAPACITY, seed), x, y)
    rows = np.zeros(50_000, int)
    teach(learner, x[rows] + spread * rng.standard_normal((len(rows), 16)), y[rows])
    return accuracy(learner, x_test, y_test)


def rare_classes(make, folder, seed):
    """Mean recall over Shuttle's classes, of 6 to 34,108 rows, with a memory of 500."""
    x, y, x_test, y_test = load(folder, "shuttle")
    learner = teach(make(7, 500, seed), x, y)
    learner.settle()
    return float(np.mean([accuracy(learner, x_test[y_test == c], c) for c in range(7)]))


def concepts(make, folder, seed, count=20):
    """Letter with columns and labels shuffled anew every 3,000 rows. Scores the last ten."""
    x, y, x_test, y_test = load(folder, "letter")
    rng, learner, scores = np.random.default_rng(seed), make(26, CAPACITY, seed), []
    for _ in range(count):
        columns, labels, rows = rng.permutation(16), rng.permutation(26), rng.permutation(len(y))
        teach(learner, x[rows[:3000]][:, columns], labels[y[rows[:3000]]])
        scores.append(accuracy(learner, x_test[:1000, columns], labels[y_test[:1000]]))
    return float(np.mean(scores[-10:]))


def few_shot(make, folder, seed, shots=5):
    """Recall of a letter taught by a few rows, after 2,000 of the others. Three letters in turn."""
    x, y, x_test, y_test = load(folder, "letter")
    learner, recalls = teach(make(26, CAPACITY, seed), x[y < 23][:2000], y[y < 23][:2000]), []
    for label in range(23, 26):
        rows = np.random.default_rng(seed).choice(np.flatnonzero(y == label), shots)
        teach(learner, x[rows], y[rows]).settle()
        recalls.append(accuracy(learner, x_test[y_test == label], label))
    return float(np.mean(recalls))


def first_rows(make, folder, seed):
    """Accuracy straight after Letter's first 200 rows."""
    x, y, x_test, y_test = load(folder, "letter")
    return accuracy(teach(make(26, CAPACITY, seed), x[:200], y[:200]), x_test, y_test)


def noisy(make, folder, seed):
    """Log loss over the least possible, times 100, where 3 of 30 columns say a little."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((6000, 30))
    true = 1 / (1 + np.exp(1 - x[:, 0] - x[:, 1] * x[:, 2]))
    learner = teach(make(2, CAPACITY, seed), x[:1500], rng.random(1500) < true[:1500], 250)
    learner.settle()
    true = np.column_stack([1 - true, true])[1500:]
    loss = (true * np.log(learner.forecast(x[1500:]).values)).sum()
    return 100 * float(loss / (true * np.log(true)).sum())


def clouds(make, folder, seed):
    """Accuracy on ten overlapping Gaussians in 768 dimensions."""
    rng = np.random.default_rng(seed)
    y = rng.integers(10, size=7000)
    x = rng.standard_normal((len(y), 768)) + rng.standard_normal((10, 768))[y] / 9
    learner = teach(make(10, CAPACITY, seed), x[:3000], y[:3000])
    learner.settle()
    return accuracy(learner, x[3000:], y[3000:])


def calibration(make, folder, seed):
    """Mean error of the probability, in points, for two overlapping Gaussians at 9 to 1."""
    rng = np.random.default_rng(seed)
    y = (rng.random(30_000) < 0.1).astype(int)
    x = rng.standard_normal((len(y), 3)) + np.outer(y, [3, 0, 0])
    learner = teach(make(2, 500, seed), x, y)
    learner.settle()
    true = 1 / (1 + 9 * np.exp(4.5 - 3 * x[:, 0]))
    return 100 * float(np.abs(learner.forecast(x).values[:, 1] - true).mean())


@dataclass(frozen=True)
class Trial:
    run: Callable[..., float]
    without: tuple[str, ...] = ()
    """Learners that it is not run for."""


def in_turn(name, at_once, capacity, without=()):
    return Trial(partial(retention, name, at_once=at_once, capacity=capacity), without)


STREAMING = ("offline",)
MEMORYLESS = ("no replay", "MLP", "River", "VW", "offline")  # shown once, at the largest memory
DRIFTING = [
    "elec2",
    "weather",
    "outdoor",
    "keystroke",
    "rialto",
    "insects_gradual",
    "covtype20k",
    "gas_drift_partial",
]

TABLES = {
    "remembering": {
        "MNIST, 200": in_turn("mnist", 2, 200, MEMORYLESS),
        "MNIST, 500": in_turn("mnist", 2, 500, MEMORYLESS),
        "MNIST, 5,000": in_turn("mnist", 2, 5000, ("River",)),
        "Fashion-MNIST, 500": in_turn("fashion_mnist", 2, 500, MEMORYLESS),
        "Fashion-MNIST, 5,000": in_turn("fashion_mnist", 2, 5000, ("River",)),
        "Letter, 5,000": in_turn("letter", 1, 5000),
    },
    "adapting": {name: Trial(partial(drift, name), STREAMING) for name in DRIFTING},
    "other": {
        "bike demand, mean error": Trial(partial(drift, "bike_hourly", regression=True), STREAMING),
        "relabelled classes": Trial(relabelling, STREAMING),
        "20% wrong labels": Trial(partial(retention, "letter", wrong=0.2)),
        "rare classes, mean recall": Trial(rare_classes),
    },
}
