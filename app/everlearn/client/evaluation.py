"""Evaluates more rows than one request holds.

The figures of several requests cannot be combined: an area under a curve needs every row in one
ranking, and a baseline needs every answer. So the server only predicts, and its answers are marked
here with the code that it would have used.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from everlearn.answers import Prediction, Status
from everlearn.client import rows
from everlearn.client.errors import Conflict, EverlearnError, Invalid
from everlearn.learning.batch import Array, Forecast
from everlearn.learning.evidence.evaluation import WEIGHTS, Marked, Marks
from everlearn.service.errors import Problem
from everlearn.service.model.checking import with_answers
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec

ROWS_AT_ONCE = 2000


class Evaluation:
    """Asks for the answers to rows as they are added, and keeps none of the rows."""

    def __init__(self, status: Status, predictions: Callable[..., list[Prediction]]) -> None:
        self._status, self._spec = status, Spec(task=status.task)
        self._predictions = partial(predictions, traffic=False)
        self._marks, self._rows = Marks(status.task), 0
        self._known = self._schema = Schema()  # the model's labels; and those with the rows' too

    def add(self, given: rows.Columns) -> None:
        weights, status = checked_weights(given.parts.get("weight"), len(given)), self._status
        if not self._rows:
            self._known = self._schema = self._model_schema(given.parts["x"][:1])
        try:
            y = _as_sent(given.parts["y"], "y")
            self._schema, targets = with_answers(self._schema, y, self._spec)
        except Problem as problem:
            raise Invalid(problem.reason, problem.row) from None
        top = len(status.classes) if status.task == "classification" else 0
        for start in range(0, len(given), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            try:
                answers = self._predictions(given.parts["x"][part], top=top)
            except EverlearnError as error:
                error.row = error.row and error.row + start
                raise
            marked = Marked(*_said(answers, self._known, self._spec), targets[part], weights[part])
            self._marks.add(marked, len(self._schema.labels))
        self._rows += len(given)

    def figures(self) -> dict[str, Any]:
        """As POST /evaluations would give them."""
        status, labels = self._status, self._schema.labels
        position = status.position.learned if status.pinned_at is None else status.pinned_at
        about = {"task": status.task, "position": position, "rows": self._rows}
        unknown = {} if status.outputs else {"unknown_labels": [*labels[len(self._known.labels) :]]}
        return about | self._marks.figures(labels) | unknown

    def _model_schema(self, one_row: Any) -> Schema:
        """The status does not say whether an answer is a list, so that takes a prediction."""
        [answer], classes = self._predictions(one_row, top=0), self._status.classes
        known = Schema(outputs=self._status.outputs, y_is_list=isinstance(answer.y, list))
        if not classes:
            return known
        return with_answers(known, [classes] if known.has_sets else classes, self._spec)[0]


def evaluated(
    status: Status, given: rows.Columns, predictions: Callable[..., list[Prediction]]
) -> dict[str, Any]:
    evaluation = Evaluation(status, predictions)
    evaluation.add(given)
    return evaluation.figures()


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
    now, decided = with_answers(known, [answer.y for answer in answers], spec)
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
