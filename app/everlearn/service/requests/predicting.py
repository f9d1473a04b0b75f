"""Answering questions from the weights being served."""

import asyncio
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from everlearn.learning.batch import Array
from everlearn.service import limits
from everlearn.service.errors import NotTaught, TooLarge
from everlearn.service.live import LiveModel
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.rows import Exemplar
from everlearn.service.model.schema import DECIMALS, Label
from everlearn.service.model.state import View
from everlearn.service.requests import labels
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service
from everlearn.service.worker import looks

INLINE_ROWS = 16  # more than this would hold up the event loop
ROWS_AT_ONCE = 1024
EXPLAINED_AT_ONCE = 256  # the worker does nothing else meanwhile


class Probability(Struct, gc=False):
    y: Label
    p: float


class Prediction(Struct):
    y: Label | float | list[float]
    confidence: float | UnsetType = UNSET
    probabilities: list[Probability] | UnsetType = UNSET
    interval: list[Any] | UnsetType = UNSET
    """The 90% interval as [low, high], or a list of those for several outputs."""
    id: str | UnsetType = UNSET
    novelty: float | UnsetType = UNSET
    similar: list[Exemplar] | UnsetType = UNSET


class Predictions(Struct):
    predictions: list[Prediction]
    position: int


@dataclass(slots=True)
class Question:
    inputs: Inputs
    ids: list[str | None] | None
    top: int
    explain: int
    may_see_memory: bool


@dataclass(slots=True)
class Answer:
    """For classification, each row's likeliest classes first; for regression, its outputs."""

    view: View
    ids: list[str | None] | None
    top: int
    values: Array
    classes: Array | None = None
    intervals: Array | None = None
    novelty: Array | None = None
    similar: list[list[Exemplar]] | None = None

    def as_json(self) -> Predictions:
        rows = self._amounts() if self.classes is None else self._classes(self.classes)
        extras = {"id": self.ids, "similar": self.similar}
        if self.novelty is not None:
            extras["novelty"] = self.novelty.tolist()
        for name, values in extras.items():
            for row, value in zip(rows, values or (), strict=False):
                if value is not None:
                    setattr(row, name, value)
        return Predictions(rows, self.view.summary.learned)

    def as_arrays(self) -> dict[str, Array]:
        schema, arrays = self.view.schema, {"position": np.array(self.view.summary.learned)}
        if self.novelty is not None:
            arrays["novelty"] = self.novelty
        if self.classes is None:
            y, interval = self._intervals()
            return arrays | {"y": y, "interval": interval}
        names = np.array(list(schema.numbers))[schema.live_numbers.searchsorted(self.classes)]
        arrays |= {"y": names[:, 0], "confidence": self.values[:, 0]}
        return arrays | ({"top_y": names, "top_p": self.values} if self.top else {})

    def _classes(self, classes: Array) -> list[Prediction]:
        names: Any = self.view.schema.labels
        rows = zip(classes.tolist(), self.values.tolist(), strict=True)
        if not self.top:
            return [Prediction(names[number], p) for (number,), (p,) in rows]
        return [
            Prediction(
                names[numbers[0]],
                chances[0],
                [Probability(names[n], p) for n, p in zip(numbers, chances, strict=True)],
            )
            for numbers, chances in rows
        ]

    def _amounts(self) -> list[Prediction]:
        y, interval = self._intervals()
        return [
            Prediction(a, interval=b) for a, b in zip(y.tolist(), interval.tolist(), strict=True)
        ]

    def _intervals(self) -> tuple[Array, Array]:
        assert self.intervals is not None
        if self.view.schema.y_is_list:
            return self.values, self.intervals
        return self.values[:, 0], self.intervals[:, 0]


async def predict(service: Service, model: LiveModel, question: Question) -> Answer:
    view, inputs = await model.current(), question.inputs
    if view.predictor is None:
        raise NotTaught(
            f"Model {model.name} has learned nothing yet. Teach it with ?wait=learned, then ask."
        )
    per_row = (
        view.schema.outputs or min(question.top, len(view.schema.numbers))
    ) + question.explain
    if len(inputs) * per_row > limits.ANSWER_ITEMS:
        raise TooLarge(
            f"The answer would have {len(inputs) * per_row:,} items, and the limit is "
            f"{limits.ANSWER_ITEMS:,}. Send fewer rows, or lower top and explain."
        )
    if model.spec.text.encoder:
        await asyncio.to_thread(view.schema.check_question, inputs)
        question.inputs = inputs = await embedded(service, model, view.schema, inputs)
    if len(inputs) <= INLINE_ROWS and inputs.is_brief():
        answer, served = _answer(view, question)
    else:
        answer, served = await asyncio.to_thread(_answer, view, question)
    if question.explain:
        await _add_explanation(model, question, answer)
    if question.ids:
        await labels.keep(model, view.schema, inputs, question.ids, served)
    return answer


def _answer(view: View, question: Question) -> tuple[Answer, list[bytes]]:
    """The answer and, if any row has an id, each row's answer in the form kept for its label."""
    schema, inputs = view.schema, question.inputs
    assert view.predictor is not None
    schema.check_question(inputs)
    parts: list[tuple[Array, Any]] = []
    served: list[bytes] = []
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        features = inputs[start : start + ROWS_AT_ONCE].features(schema.fields)
        forecast = view.predictor.predict(features)
        if schema.outputs is None:
            parts.append(schema.likeliest(forecast.values, max(question.top, 1)))
        else:
            parts.append((forecast.values, forecast.intervals))
        if question.ids:
            served += labels.served(forecast, schema)
    values, other = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    answer = Answer(view, question.ids, question.top, values)
    answer.classes, answer.intervals = (other, None) if schema.outputs is None else (None, other)
    return answer, served


async def _add_explanation(model: LiveModel, question: Question, answer: Answer) -> None:
    scores, similar = [], []
    for start in range(0, len(question.inputs), EXPLAINED_AT_ONCE):
        inputs = question.inputs[start : start + EXPLAINED_AT_ONCE]
        novelty, nearest = await model.inspect(
            looks.explanation, inputs, question.explain, question.may_see_memory
        )
        scores.append(novelty)
        similar += nearest
    answer.novelty = np.concatenate(scores).astype(float).round(DECIMALS)
    answer.similar = similar if question.may_see_memory else None
