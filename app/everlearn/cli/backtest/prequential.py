"""Runs a file's rows past a scratch model and the baselines: first answer, then learn.

Only the answers are kept, and the rows whose labels are still on their way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat, tee
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from everlearn.answers import Task
from everlearn.cli.backtest.baselines import NAMES, Baselines
from everlearn.cli.labelled import labelled_chunks
from everlearn.cli.reading.plan import Plan
from everlearn.cli.terminal import BadInput, counted, progress, tell
from everlearn.client.errors import Invalid
from everlearn.client.evaluation import checked_weights
from everlearn.learning.batch import Array, Batch
from everlearn.learning.evidence.evaluation import Marked
from everlearn.learning.learner import CHUNK, Learner
from everlearn.loaded import as_inputs
from everlearn.service.errors import Problem
from everlearn.service.model.checking import admit, with_answers
from everlearn.service.model.rows import Rows
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

MODEL = "Everlearn"
BATCHES = 200  # by default, since a batch takes about as long whatever its size
FIRST_BATCH = 8


@dataclass
class Backtest:
    task: Task
    schema: Schema
    rows: int
    delay: int
    batch: int
    answers: dict[str, list[Marked]]
    """Of the model and each baseline, a batch at a time. They run to the last row."""


class Row(NamedTuple):
    x: Any
    y: Any
    id: Any
    weight: float | None


def replay(plan: Plan, delay: int, batch: int | None) -> Backtest:
    spec = Spec(task=plan.task)
    schema, count = _admitted(plan, spec)
    tell(plan.notes)
    if not (schema.outputs or schema.labels):
        raise BadInput("No row has a label, so there is nothing to predict.")
    batch = batch or min(count // BATCHES + 1, CHUNK)
    learner, baselines = Learner(spec.settings()), Baselines(schema)
    answers: dict[str, list[Marked]] = {name: [] for name in (MODEL, *NAMES[plan.task])}
    to_teach, to_ask = tee(_rows(plan))
    to_ask = islice(to_ask, delay, None)
    # As in a worker: one thread is faster at these sizes, and keeps results repeatable.
    with threadpool_limits(1), np.errstate(all="ignore"), progress("Replaying", count) as advance:
        for positions in _batches(count - delay, batch):
            taught = _batch(list(islice(to_teach, len(positions))), positions, schema, spec)
            ahead = list(islice(to_ask, len(positions)))
            asked = _batch(ahead, positions + delay, schema, spec) if delay else taught
            if predictor := learner.predictor():
                said = predictor.predict(asked.features)
                every = (said, predictor.head.decided(said)), *baselines.answers(len(asked))
                weights = _weights(asked)
                for parts, answer in zip(answers.values(), every, strict=True):
                    parts.append(Marked(*answer, asked.targets, weights))
            learner.learn(taught)
            baselines.learn(taught.targets, _weights(taught))
            advance(len(taught))
    if not answers[MODEL]:
        raise BadInput(
            f"With {counted(count)} and a delay of {delay:,}, no row comes after the first labels "
            "have been learned. Use a longer file, or a smaller --delay or --batch."
        )
    return Backtest(plan.task, schema, count, delay, batch, answers)


def _admitted(plan: Plan, spec: Spec) -> tuple[Schema, int]:
    """Check every row as a server would, before the slow part. Returns the schema and the count."""
    schema, count = Schema(), 0
    for chunk in labelled_chunks(plan):
        with plan.naming_lines(chunk):
            try:
                schema, _ = admit(schema, Rows(as_inputs(chunk.x), chunk.y), spec)
            except Problem as problem:
                raise Invalid(problem.reason, problem.row) from None
        count += len(chunk.x)
    return schema, count


def _rows(plan: Plan) -> Iterator[Row]:
    for chunk in labelled_chunks(plan):
        ids, weights = (part or repeat(None) for part in (chunk.ids, chunk.weights))
        yield from map(Row, chunk.x, chunk.y, ids, weights)


def _batch(rows: list[Row], positions: Array, schema: Schema, spec: Spec) -> Batch:
    x, y, ids, given = map(list, zip(*rows, strict=True))
    inputs, weights = as_inputs(x), checked_weights(given, len(rows)) if any(given) else None
    features, raw = (
        inputs.features(schema.fields),
        inputs.stored() if schema.takes_records else None,
    )
    targets = with_answers(schema, y, spec)[1]
    return Batch(features, targets, positions, ids if any(ids) else None, raw, weights)


def _weights(batch: Batch) -> Array:
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def _batches(count: int, most: int) -> Iterator[Array]:
    """Each one's positions. The first are small, because a young model changes with every row."""
    start = 0
    while start < count:
        end = min(start + min(most, max(FIRST_BATCH, start // 4)), count)
        yield np.arange(start, end) + 1
        start = end
