"""The learners compared. Each has `learn(x, y)`, `settle()` and `predict(x)`."""

import warnings
from dataclasses import dataclass

import msgspec
import numpy as np

from everlearn.learning.batch import Batch, Features
from everlearn.learning.config import Settings
from everlearn.learning.features import Fields, featurise
from everlearn.learning.learner import Learner


@dataclass(frozen=True)
class Records:
    """Records, featurised once, that can be indexed like an array."""

    features: Features
    raw: np.ndarray

    @classmethod
    def of(cls, records, embeddings=None):
        raw = np.array([msgspec.json.encode(record) for record in records], object)
        return cls(featurise(Fields().extended(records), records, embeddings), raw)

    def __getitem__(self, rows):
        return Records(self.features[rows], self.raw[rows])


class Everlearn:
    """The learner that the server runs, without the server. `classes` is None for regression."""

    def __init__(self, classes, capacity, seed, **settings):
        task = "classification" if classes else "regression"
        self.learner, self.position = Learner(Settings(task, capacity, seed=seed, **settings)), 0

    def learn(self, x, y):
        counted = self.learner.settings.task == "classification"
        targets = y.astype(np.int32) if counted else y.astype(float)[:, None]
        positions, raw = self.position + 1 + np.arange(len(y)), getattr(x, "raw", None)
        self.learner.learn(Batch(features(x), targets, positions, None, raw))
        self.position += len(y)

    def settle(self):
        while self.learner.owes_rehearsal:
            self.learner.rehearse()

    def forecast(self, x):
        return self.learner.predictor().predict(features(x))

    def predict(self, x):
        said = self.forecast(x)
        return said.values.argmax(axis=1) if said.intervals is None else said.values[:, 0]


def features(x):
    if isinstance(x, Records):
        return x.features
    return Features(np.asarray(x, np.float32), x.shape[1:])


class Peer:
    """Gives a learner inputs and regression targets scaled by those it has seen so far."""

    def __init__(self, classes, capacity, seed):
        from sklearn.preprocessing import StandardScaler

        self.classes, self.capacity, self.rng = classes, capacity, np.random.default_rng(seed)
        self.inputs, self.targets = StandardScaler(), StandardScaler()
        self.start(seed)

    def scaled(self, x):
        scale = self.inputs.scale_
        if len(scale) > 256:  # pixels share one scale
            scale = np.sqrt(self.inputs.var_.mean())
        return ((x - self.inputs.mean_) / scale).clip(-10, 10).astype(np.float32)

    def learn(self, x, y):
        self.inputs.partial_fit(x.astype(float))
        if not self.classes:
            self.targets.partial_fit(y[:, None])
        self.update(x, y)

    def taught(self, y):
        return y if self.classes else self.targets.transform(y[:, None])[:, 0]

    def settle(self):
        pass

    def predict(self, x):
        said = np.asarray(self.answer(self.scaled(x)))
        return said if self.classes else self.targets.inverse_transform(said[:, None])[:, 0]


class Perceptron(Peer):
    """scikit-learn's MLP, 256 by 256, with a step for every 32 rows."""

    def start(self, seed):
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        kind = MLPClassifier if self.classes else MLPRegressor
        self.network = kind(hidden_layer_sizes=(256, 256), random_state=seed)

    def update(self, x, y):
        for start in range(0, len(y), 32):
            self.step(x[start : start + 32], y[start : start + 32])

    def step(self, x, y):
        known = {"classes": np.arange(self.classes)} if self.classes else {}
        self.network.partial_fit(self.scaled(x), self.taught(y), **known)

    def answer(self, x):
        return self.network.predict(x)


class PlainReplay(Perceptron):
    """The same, with a uniform reservoir: 32 old rows in each step, and 500 steps to settle."""

    seen = 0

    def step(self, x, y):
        if not self.seen:
            self.x, self.y = (np.zeros((self.capacity, *a.shape[1:]), a.dtype) for a in (x, y))
        for row, target in zip(x, y, strict=True):
            slot = self.seen if self.seen < self.capacity else self.rng.integers(self.seen + 1)
            self.seen += 1
            if slot < self.capacity:
                self.x[slot], self.y[slot] = row, target
        old = self.rng.integers(min(self.seen, self.capacity), size=32)
        super().step(np.concatenate([x, self.x[old]]), np.concatenate([y, self.y[old]]))

    def settle(self):
        for old in self.rng.integers(min(self.seen, self.capacity), size=(500, 128)):
            super().step(self.x[old], self.y[old])


class Offline(Perceptron):
    """The same network, keeping every row and fitted to them all, shuffled."""

    rows = ()

    def update(self, x, y):
        self.rows += ((x, y),)

    def settle(self):
        x, y = (np.concatenate(part) for part in zip(*self.rows, strict=True))
        self.network.max_iter = 600_000 // len(y)
        with warnings.catch_warnings(action="ignore"):  # that the epochs ran out
            self.network.fit(self.scaled(x), self.taught(y))


class Forest(Peer):
    """River's adaptive random forest, with its defaults. Trees need no scaling."""

    def start(self, seed):
        from river.forest import ARFClassifier, ARFRegressor

        self.forest = (ARFClassifier if self.classes else ARFRegressor)(seed=seed)

    def learn(self, x, y):
        for row, target in zip(x.tolist(), y.tolist(), strict=True):
            self.forest.learn_one(dict(enumerate(row)), target)

    def predict(self, x):
        return np.array([self.forest.predict_one(dict(enumerate(row))) for row in x.tolist()])


class Wabbit(Peer):
    """Vowpal Wabbit: linear, one class against all. It takes no notice of the seed."""

    def start(self, seed):
        from vowpalwabbit import Workspace

        self.workspace = Workspace(quiet=True, **({"oaa": self.classes} if self.classes else {}))
        self.first = 1 if self.classes else 0

    def lines(self, x):
        template = "| " + " ".join(f"{column}:%.4g" for column in range(x.shape[1]))
        return [template % tuple(row) for row in x.tolist()]

    def update(self, x, y):
        for line, target in zip(self.lines(self.scaled(x)), self.taught(y).tolist(), strict=True):
            self.workspace.learn(f"{target + self.first} {line}")

    def answer(self, x):
        return [self.workspace.predict(line) - self.first for line in self.lines(x)]


def without_replay(classes, capacity, seed):
    return Everlearn(classes, capacity, seed, replay=0.0, idle=False)


LEARNERS = {
    "Everlearn": Everlearn,
    "no replay": without_replay,
    "plain replay": PlainReplay,
    "MLP": Perceptron,
    "River": Forest,
    "VW": Wabbit,
    "offline": Offline,
}
