"""Drives a learner with plain arrays and records, and makes data to drive it with."""

import json

import numpy as np

from everlearn.learning.batch import Batch, Features
from everlearn.learning.config import Settings, Tuning
from everlearn.learning.correcting import correct
from everlearn.learning.evidence.report import contents
from everlearn.learning.features import Fields, featurise
from everlearn.learning.heads.multilabel import packed
from everlearn.learning.learner import Learner
from everlearn.learning.steps import finish
from everlearn.learning.undoing import undo

TASKS = "classification", "regression"
ALL_TASKS = *TASKS, "multilabel"
QUICK = Tuning(rehearsal_seconds=0.12)


def listed(x):
    numbers = np.asarray(x, np.float32)
    return Features(numbers, (numbers.shape[1],))


def read(*records):
    return featurise(Fields().extended(records), records, None)


def records(**columns):
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


class Pupil:
    def __init__(self, task="classification", tuning=QUICK, **settings):
        self.learner = Learner(Settings(task, tuning=tuning, **settings))
        self.fields, self.position = Fields(), 0

    def features(self, x):
        return featurise(self.fields, x, None) if isinstance(x[0], dict) else listed(x)

    def batch(self, x, y, ids=None, weights=None):
        """The next rows of the stream. Several labels are given as rows of booleans."""
        y, raw = np.asarray(y), None
        if self.learner.settings.task == "classification":
            y = y.astype(np.int32)
        elif self.learner.settings.task == "multilabel":
            y = packed(y.astype(bool))
        else:
            y = y.astype(np.float64).reshape(len(y), -1)
        if isinstance(x[0], dict):
            self.fields, raw = self.fields.extended(x), [json.dumps(row).encode() for row in x]
        self.position += len(y)
        return Batch(
            self.features(x), y, self.position + np.arange(1 - len(y), 1), ids, raw, weights
        )

    def teach(self, x, y, ids=None, entry=1000, weights=None, **options):
        for start in range(0, len(y), entry):
            rows = slice(start, start + entry)
            batch = self.batch(
                x[rows], y[rows], ids and ids[rows], None if weights is None else weights[rows]
            )
            self.answered = self.learner.learn(batch, **options)
        return self

    def correct(self, x, y, ids=None):
        finish(correct(self.learner, self.batch(x, y, ids)))
        return self

    def undo(self, first, last):
        return finish(undo(self.learner, first, last))

    def settle(self):
        for _ in range(1000):
            if not self.learner.owes_rehearsal:
                return self
            self.learner.rehearse()
        raise AssertionError("rehearsal does not end")

    def reload(self):
        held, self.learner = self.held, Learner.load(self.learner.settings, self.learner.state())
        if held:
            self.learner.reload(held)
        return self

    def forecast(self, x):
        return self.learner.predictor().predict(self.features(x))

    def predict(self, x):
        return self.forecast(x).values.argmax(axis=1)

    def accuracy(self, x, y):
        return np.mean(self.predict(x) == y)

    def error(self, x, y):
        return np.abs(self.forecast(x).values[:, -1] - y).mean()

    @property
    def held(self):
        return self.learner.table.held(self.learner.table.slots())

    @property
    def contents(self):
        return contents(self.learner)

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
