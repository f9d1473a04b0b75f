"""Evaluates more rows than one request holds.

The figures of several requests cannot be combined: an area under a curve needs every row in one
ranking, and a baseline needs every answer. So the server only predicts, and its answers are marked
here with the code that it would have used.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from everlearn.client import rows
from everlearn.client.answers import Prediction, Status
from everlearn.client.errors import Conflict, EverlearnError, Invalid
from everlearn.learning.batch import Array, Forecast
from everlearn.learning.evidence.evaluation import WEIGHTS, Marked, evaluate
from everlearn.service.errors import Problem
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

ROWS_AT_ONCE = 2000


def evaluated(
    status: Status, given: rows.Rows, predictions: Callable[..., list[Prediction]]
) -> dict[str, Any]:
    spec, weights = Spec(task=status.task), checked_weights(given.parts.get("weight"), len(given))
    [first] = predictions(given.parts["x"][:1], top=0)
    known = Schema(outputs=status.outputs, y_is_list=isinstance(first.y, list))
    if status.classes:
        known, _ = known.with_answers([status.classes] if known.has_sets else status.classes, spec)
    try:
        schema, targets = known.with_answers(_as_sent(given.parts["y"], "y"), spec)
    except Problem as problem:
        raise Invalid(problem.reason, problem.row) from None

    def parts() -> Iterator[Marked]:
        top = len(status.classes) if status.task == "classification" else 0
        for start in range(0, len(given), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            try:
                answers = predictions(given.parts["x"][part], top=top)
            except EverlearnError as error:
                error.row = error.row and error.row + start
                raise
            yield Marked(*_said(answers, known, spec), targets[part], weights[part])

    position = status.position.learned if status.pinned_at is None else status.pinned_at
    about = {"task": status.task, "position": position, "rows": len(given)}
    unknown = {} if status.outputs else {"unknown_labels": list(schema.labels[len(known.labels) :])}
    return about | evaluate(status.task, parts(), schema.labels) | unknown


def checked_weights(given: Any, count: int) -> Array:
    """One for each of `count` rows, and 1 where none is given."""
    weights = [None] * count if given is None else _as_sent(given, "weight")
    for row, weight in enumerate(weights, 1):
        if weight is not None and not (type(weight) in (int, float) and weight > 0):
            raise Invalid("weight must be a number above 0.", row)
    return np.array([weight or 1 for weight in weights], float).clip(*WEIGHTS)


def _as_sent(values: Any, name: str) -> list[Any]:
    """Through JSON, so that NumPy's types, sets and NaN mean what they do to a server."""
    try:
        return msgspec.json.decode(rows.encode(rows.plain(values)))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise Invalid(f"{name} cannot be read: {error}.") from None


def _said(answers: list[Prediction], known: Schema, spec: Spec) -> tuple[Forecast, Array]:
    """The forecast, and the targets that it comes to."""
    now, decided = known.with_answers([answer.y for answer in answers], spec)
    named = {each.y for answer in answers for each in answer.probabilities}
    if not known.numbers.keys() >= named | now.numbers.keys():
        raise Conflict("The model's classes changed during the evaluation. Try again.")
    if known.outputs:
        intervals = np.array([answer.interval for answer in answers], float)
        return Forecast(decided, intervals.reshape(*decided.shape, 2)), decided
    chances = np.zeros((len(answers), len(known.labels)))
    for row, answer in zip(chances, answers, strict=True):
        for each in answer.probabilities:
            row[known.numbers[each.y]] = each.p
    return Forecast(chances), decided
