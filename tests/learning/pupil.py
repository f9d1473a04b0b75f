"""Drives a learner with plain arrays, and makes data to drive it with."""

import numpy as np

from everlearn.learning.batch import Batch, Features
from everlearn.learning.learner import Learner
from everlearn.learning.settings import Settings


def features(x):
    if isinstance(x, Features):
        return x
    dense = np.asarray(x, np.float32)
    return Features(dense, (dense.shape[1],))


class Pupil:
    def __init__(self, task="classification", **settings):
        self.learner = Learner(Settings(task, **settings))
        self.position = 0

    def teach(self, x, y, ids=None, entry=1000):
        x, y = features(x), np.asarray(y)
        if self.learner.settings.task == "classification":
            y = y.astype(np.int32)
        else:
            y = y.astype(np.float64).reshape(len(y), -1)
        for start in range(0, len(y), entry):
            rows = slice(start, start + entry)
            positions = self.position + 1 + np.arange(len(y[rows]))
            self.position += len(positions)
            self.said = self.learner.learn(Batch(x[rows], y[rows], positions, ids and ids[rows]))
        return self

    def settle(self, most=10):
        """Tests keep rehearsal short."""
        for _ in range(min(most, self.learner.owed)):
            self.learner.rehearse()
        return self

    def forecast(self, x):
        return self.learner.predictor().predict(features(x))

    def predict(self, x):
        return self.forecast(x).values.argmax(axis=1)

    def accuracy(self, x, y):
        return np.mean(self.predict(x) == y)

    @property
    def fingerprint(self):
        predictor = self.learner.predictor()
        return predictor and predictor.fingerprint


class Blobs:
    """Gaussian classes around random centres."""

    def __init__(self, classes, width=8, spread=0.4, seed=0):
        self.rng, self.spread = np.random.default_rng(seed), spread
        self.centres = self.rng.standard_normal((classes, width))

    def draw(self, count, classes=None):
        y = self.rng.choice(len(self.centres) if classes is None else classes, count)
        x = self.centres[y]
        return x + self.spread * self.rng.standard_normal(x.shape), y
