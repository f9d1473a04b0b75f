"""Answering questions from the weights being served."""

import asyncio
from dataclasses import dataclass

import numpy as np

from everlearn.service import limits
from everlearn.service.errors import Invalid, NotTaught, TooLarge
from everlearn.service.live import LiveModel
from everlearn.service.model.answers import Answer
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import DECIMALS
from everlearn.service.model.view import View
from everlearn.service.requests import labels, reasons
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service
from everlearn.service.worker import looks

INLINE_ROWS = 16  # more than this would hold up the event loop
ROWS_AT_ONCE = 1024
EXPLAINED_AT_ONCE = 256  # the worker does nothing else meanwhile


@dataclass(slots=True)
class Question:
    inputs: Inputs
    ids: list[str | None] | None
    top: int
    explain: int = 0
    may_see_memory: bool = False
    quantiles: tuple[float, ...] = ()
    """Rising."""
    precision: float | None = None
    reasons: int = 0


async def predict(service: Service, model: LiveModel, question: Question) -> Answer:
    view, inputs = await model.current(), question.inputs
    _check(model, view, question)
    question.inputs = inputs = await readable(service, model, view, inputs)
    if len(inputs) <= INLINE_ROWS and inputs.is_brief():
        answer, served = _answer(view, question)
    else:
        answer, served = await asyncio.to_thread(_answer, view, question)
    model.alerts.note_rows(view, inputs, is_taught=False)
    if question.reasons:
        answer.extras["reasons"] = await reasons.of(service, model, view, inputs, question.reasons)
    if question.explain:
        await _add_explanation(model, question, answer)
    if question.ids:
        answer.extras["id"] = question.ids
        await labels.keep(model, view.schema, inputs, question.ids, served)
    return answer


async def readable(service: Service, model: LiveModel, view: View, inputs: Inputs) -> Inputs:
    """With their embeddings, if the model has an encoder."""
    if not model.spec.text.encoder:
        return inputs
    await asyncio.to_thread(view.check_question, inputs)
    return await embedded(service, model, view.schema, inputs)


def check_taught(model: LiveModel, view: View) -> None:
    if view.predictor is None:
        raise NotTaught(
            f"Model {model.name} has learned nothing yet. Teach it with ?wait=learned, then ask."
        )


def _check(model: LiveModel, view: View, question: Question) -> None:
    check_taught(model, view)
    task, schema = model.spec.task, view.schema
    if question.quantiles and task != "regression":
        raise Invalid(f"quantiles are for regression, and this model's task is {task}.")
    if question.precision and task != "classification":
        raise Invalid(f"precision is for classification, and this model's task is {task}.")
    amounts = (schema.outputs or 0) * (1 + len(question.quantiles) + question.reasons)
    per_row = amounts or min(question.top, len(schema.numbers)) + question.reasons
    if (items := len(question.inputs) * (per_row + question.explain)) > limits.ANSWER_ITEMS:
        raise TooLarge(
            f"The answer would have {items:,} items, and the limit is {limits.ANSWER_ITEMS:,}. "
            "Send fewer rows, or lower top, explain, quantiles and reasons."
        )


def _answer(view: View, question: Question) -> tuple[Answer, list[bytes]]:
    """The answer and, if any row has an id, each row's answer in the form kept for its label."""
    inputs, parts, served = question.inputs, [], []
    levels = np.array(question.quantiles) if question.quantiles else None
    view.check_question(inputs)
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        said = view.forecast(inputs[start : start + ROWS_AT_ONCE], levels)
        parts.append(Answer(view, said, question.top, question.quantiles))
        if question.ids:
            served += labels.served(said, view)
    answer = Answer.joined(parts)
    if question.precision:
        confidences = answer.columns["top_p"][:, 0]
        answer.extras["abstain"] = confidences < view.precision.threshold(question.precision)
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
    answer.extras["novelty"] = np.concatenate(scores).astype(float).round(DECIMALS)
    if question.may_see_memory:
        answer.extras["similar"] = similar
