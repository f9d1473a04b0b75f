"""Answering questions from the weights being served."""

import asyncio

import numpy as np

from everlearn import limits
from everlearn.answers import Reason
from everlearn.service.errors import NotTaught, TooLarge
from everlearn.service.live import LiveModel
from everlearn.service.model import reasons
from everlearn.service.model.predictions import Answer, PredictionOptions
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.view import View
from everlearn.service.requests import labels
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service
from everlearn.service.worker import looks

INLINE_ROWS = 16  # more than this would hold up the event loop
ROWS_AT_ONCE = 1024
EXPLAINED_AT_ONCE = 256  # the worker does nothing else meanwhile


async def predict(
    service: Service,
    model: LiveModel,
    rows: Rows,
    options: PredictionOptions,
    may_see_memory: bool = False,
) -> Answer:
    view, inputs = await model.current(), rows.inputs
    _check(model, view, count := len(inputs), options)
    if model.spec.text.encoder:
        inputs = await readable(service, model, view, inputs)
    if count <= INLINE_ROWS and inputs.is_brief():
        answer, served = _answer(view, inputs, options, bool(rows.ids))
    else:
        answer, served = await asyncio.to_thread(_answer, view, inputs, options, bool(rows.ids))
    if options.traffic:
        model.alerts.note_rows(view, inputs, is_taught=False)
    if options.reasons:
        answer.extras["reasons"] = await _reasons(service, model, view, inputs, options.reasons)
    if options.explain:
        await _add_explanation(model, answer, inputs, options.explain, may_see_memory)
    if rows.ids:
        answer.extras["id"] = rows.ids
        await labels.keep(model, view.schema, inputs, rows.ids, served)
    return answer


async def readable(service: Service, model: LiveModel, view: View, inputs: RawInputs) -> RawInputs:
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


def _check(model: LiveModel, view: View, rows: int, options: PredictionOptions) -> None:
    check_taught(model, view)
    options.check(model.spec.task)
    amounts = (view.schema.outputs or 0) * (1 + len(options.levels) + options.reasons)
    per_row = amounts or min(options.top, len(view.schema.numbers)) + options.reasons
    if (items := rows * (per_row + options.explain)) > limits.ANSWER_ITEMS:
        raise TooLarge(
            f"The answer would have {items:,} items, and the limit is {limits.ANSWER_ITEMS:,}. "
            "Send fewer rows, or lower top, explain, quantiles and reasons."
        )


def _answer(
    view: View, inputs: RawInputs, options: PredictionOptions, has_ids: bool
) -> tuple[Answer, list[bytes]]:
    """The answer and, with ids, each row's answer as it is kept for scoring its late label."""
    parts, served = [], []
    levels = np.array(options.levels) if options.levels else None
    view.check_question(inputs)
    for some in inputs.pieces(ROWS_AT_ONCE):
        said = view.forecast(some, levels)
        parts.append(Answer(view, said, options.top, options.levels))
        if has_ids:
            served += labels.served(said, view)
    answer = Answer.joined(parts)
    answer.add_abstentions(options.precision)
    return answer, served


async def _reasons(
    service: Service, model: LiveModel, view: View, inputs: RawInputs, count: int
) -> list[list[Reason]]:
    found = []
    for some in reasons.pieces(inputs, count):
        causes, variants = await asyncio.to_thread(reasons.varied, view, some, count)
        if model.spec.text.encoder:
            variants = await embedded(service, model, view.schema, variants)
        found += await asyncio.to_thread(reasons.measured, view, some, causes, variants, count)
    return found


async def _add_explanation(
    model: LiveModel, answer: Answer, inputs: RawInputs, count: int, may_see_memory: bool
) -> None:
    scores, similar = [], []
    for some in inputs.pieces(EXPLAINED_AT_ONCE):
        novelty, nearest = await model.inspect(looks.explanation, some, count, may_see_memory)
        scores.append(novelty)
        similar += nearest
    answer.add_novelty(np.concatenate(scores))
    if may_see_memory:
        answer.extras["similar"] = similar
