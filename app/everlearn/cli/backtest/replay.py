"""Runs a file's rows past a scratch model and the baselines: first answer, then learn."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from everlearn.cli.backtest.baselines import NAMES, Baselines
from everlearn.cli.reading import plan
from everlearn.cli.reading.table import BadInput
from everlearn.cli.terminal import counted, progress
from everlearn.client.answers import Task
from everlearn.client.errors import Invalid
from everlearn.client.evaluation import checked_weights
from everlearn.learning.batch import Array, Batch, stacked
from everlearn.learning.evidence.evaluation import Marked
from everlearn.learning.learner import CHUNK, Learner
from everlearn.loaded import as_inputs
from everlearn.service.errors import Problem
from everlearn.service.model.lesson import Lesson
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

MODEL = "Everlearn"
BATCHES = 200  # by default, since a batch takes about as long whatever its size
FIRST_BATCH = 8
FEATURISED_AT_ONCE = 4096


@dataclass
class Replay:
    task: Task
    schema: Schema
    rows: int
    delay: int
    batch: int
    answers: dict[str, list[Marked]]
    """Of the model and each baseline, a batch at a time. They run to the last row."""


def replay(rows: plan.Batch, task: Task, delay: int, batch: int | None) -> Replay:
    spec, count = Spec(task=task), len(rows.x)
    batch = batch or min(count // BATCHES + 1, CHUNK)
    weights = checked_weights(rows.weights, count)
    schema, stream = _admitted(rows, spec, weights if rows.weights else None)
    if not (schema.outputs or schema.labels):
        raise BadInput("No row has a label, so there is nothing to predict.")
    learner, baselines = Learner(spec.settings()), Baselines(schema)
    answers: dict[str, list[Marked]] = {name: [] for name in (MODEL, *NAMES[task])}
    # As in a worker: one thread is faster at these sizes, and keeps results repeatable.
    with threadpool_limits(1), np.errstate(all="ignore"), progress("Replaying", count) as advance:
        for taught in _batches(count - delay, batch):
            asked = taught + delay
            if predictor := learner.predictor():
                said = predictor.predict(stream.features[asked])
                every = (said, predictor.head.decided(said)), *baselines.answers(len(asked))
                for parts, answer in zip(answers.values(), every, strict=True):
                    parts.append(Marked(*answer, stream.targets[asked], weights[asked]))
            learner.learn(stream.pick(taught))
            baselines.learn(stream.targets[taught], weights[taught])
            advance(len(taught))
    if not answers[MODEL]:
        raise BadInput(
            f"With {counted(count)} and a delay of {delay:,}, no row comes after the first labels "
            "have been learned. Use a longer file, or a smaller --delay or --batch."
        )
    return Replay(task, schema, count, delay, batch, answers)


def _admitted(rows: plan.Batch, spec: Spec, weights: Array | None) -> tuple[Schema, Batch]:
    """Checked as a server would. The learner sees nothing of a row until it is given that row."""
    try:
        inputs = as_inputs(rows.x)
        schema, targets = Schema().admit(Lesson(inputs, rows.y), spec)
    except Problem as problem:
        raise Invalid(problem.reason, problem.row) from None
    starts = range(0, len(inputs), FEATURISED_AT_ONCE)
    features = stacked([inputs[n : n + FEATURISED_AT_ONCE].features(schema.fields) for n in starts])
    raw = inputs.stored() if schema.takes_records else None
    return schema, Batch(features, targets, np.arange(1, len(inputs) + 1), rows.ids, raw, weights)


def _batches(count: int, most: int) -> Iterator[Array]:
    """The first are small, because a young model changes with every row."""
    start = 0
    while start < count:
        end = min(start + min(most, max(FIRST_BATCH, start // 4)), count)
        yield np.arange(start, end)
        start = end
