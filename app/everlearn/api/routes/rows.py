"""The routes that carry rows: teaching, predicting, late labels and corrections."""

import hashlib
from contextlib import suppress
from typing import Annotated, cast

from fastapi import APIRouter, Request, Response
from msgspec import UNSET, Meta, Struct, UnsetType
from pydantic import Field, field_validator

from everlearn.api import npz
from everlearn.api.access import access_of
from everlearn.api.bodies import NDJSON, Id, Y, off_loop_if, read_rows
from everlearn.api.inputs import X
from everlearn.api.routing import (
    MODEL,
    Patience,
    Query,
    Waiting,
    answer,
    described,
    model_of,
    service_of,
    unless_late,
)
from everlearn.api.uploads import INLINE_BYTES, body_in
from everlearn.service import limits
from everlearn.service.errors import Forbidden, Invalid, OutOfTime
from everlearn.service.intake import Delivery
from everlearn.service.live import LiveModel
from everlearn.service.model.answers import Predictions
from everlearn.service.model.lesson import Lesson
from everlearn.service.model.spec import Task
from everlearn.service.requests import corrections, labels, mending, predicting, teaching
from everlearn.store import receipts

router = APIRouter(tags=["Teaching and predicting"])
OTHER_FORMATS = (NDJSON, npz.MEDIA_TYPE)
Weight = Annotated[float, Meta(gt=0, description="How many rows it counts as")]


class Question(Struct, forbid_unknown_fields=True):
    x: X
    id: Id = None


class Taught(Struct, forbid_unknown_fields=True):
    x: X
    y: Y
    id: Id = None
    weight: Weight = 1


class LateLabel(Struct, forbid_unknown_fields=True):
    id: str | int
    y: Y
    weight: Weight = 1


class Correction(Struct, forbid_unknown_fields=True):
    y: Y
    x: X | UnsetType = UNSET
    id: Id = None


class Teaching(Waiting):
    task: Task | None = None
    """Needed to create a model whose first answers are all whole numbers."""
    create: bool = True
    """With false, a model that does not exist is an error."""


class Predicting(Query):
    top: Annotated[int, Field(ge=0, le=limits.CLASSES)] = 5
    """How many classes to give probabilities for."""
    explain: Annotated[int, Field(ge=0, le=100)] = 0
    """How many similar exemplars to give, with a novelty score."""
    reasons: Annotated[int, Field(ge=0, le=50)] = 0
    """How many of the fields and words that moved the answer to give."""
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of right answers that is wanted among those that do not abstain."""
    quantiles: Annotated[str, Field(max_length=1000)] = ""
    """Levels from 0.005 to 0.995, separated by commas."""

    @field_validator("quantiles")
    @classmethod
    def _are_levels(cls, text: str) -> str:
        if not all(0.005 <= level <= 0.995 for level in _levels(text)):
            raise ValueError("each must be from 0.005 to 0.995")
        return text

    @property
    def levels(self) -> tuple[float, ...]:
        return _levels(self.quantiles)


def _levels(text: str) -> tuple[float, ...]:
    return tuple(sorted(set(map(float, text.split(","))))) if text else ()


@router.post(
    f"{MODEL}/predictions",
    **described(
        Predictions,
        query=Predicting,
        body=Question | list[Question],
        other_bodies=OTHER_FORMATS,
        other_answers=[npz.MEDIA_TYPE],
    ),
)
async def predict(request: Request) -> Response:
    """Answer for each row. A row with an id is kept, so that it can be labelled later."""
    query, model = Predicting.of(request), await model_of(request)
    rows, role = await read_rows(request, ("x",)), access_of(request).role
    if rows.ids and role == "read":
        raise Forbidden("A read-only key may not predict with ids, since those rows are stored.")
    question = predicting.Question(
        rows.inputs,
        rows.ids,
        query.top,
        query.explain,
        role == "manage",
        query.levels,
        query.precision,
        query.reasons,
    )
    result = await predicting.predict(service_of(request), model, question)
    is_large = len(rows.inputs) > predicting.INLINE_ROWS
    wants_arrays = npz.MEDIA_TYPE.encode() in body_in(request).headers.get(b"accept", b"")
    if wants_arrays and not (query.reasons or result.view.schema.has_sets):
        body = await off_loop_if(is_large, lambda: npz.write(result.as_arrays()))
        return Response(body, media_type=npz.MEDIA_TYPE)
    return await off_loop_if(is_large, lambda: answer(result.as_json()))


@router.post(
    f"{MODEL}/exemplars",
    **described(
        teaching.Accepted, query=Teaching, body=Taught | list[Taught], other_bodies=OTHER_FORMATS
    ),
)
async def teach(request: Request) -> Response:
    """Store exemplars, all or none, and learn them. A first request creates the model.

    Send an `Idempotency-Key` header to make retrying safe.
    """
    query = Teaching.of(request)
    model, result = await _store(request, query)
    body_in(request).release()
    done = await teaching.wait_for(
        model, query.wait, query.timeout, result.position, result.accepted
    )
    return answer(result, 200 if done else 202)


async def _store(request: Request, query: Teaching) -> tuple[LiveModel, teaching.Accepted]:
    """Apart from the wait that follows, so that the rows are not held during it."""
    rows = await read_rows(request, ("x", "y"), "weight")
    body, key, digest = body_in(request), None, b""
    if (sent := body.headers.get(b"idempotency-key")) is not None:
        key = sent.decode("latin-1")
        if not (0 < len(key) <= limits.NAME_LENGTH and key.isprintable()):
            raise Invalid(f"An Idempotency-Key is 1 to {limits.NAME_LENGTH} printable characters.")
        key, is_large = receipts.hashed(key), len(body.data) > INLINE_BYTES
        digest = (await off_loop_if(is_large, hashlib.sha256, body.data)).digest()
    lesson = Lesson(rows.inputs, rows.y, rows.ids, rows.weights)
    delivery = Delivery(lesson, key, digest, query.wait != "stored", sender=access_of(request).name)
    name = request.path_params["name"]
    return await teaching.teach(service_of(request), name, delivery, query.task, query.create)


@router.post(
    f"{MODEL}/labels",
    **described(
        labels.Labelled, query=Waiting, body=LateLabel | list[LateLabel], other_bodies=OTHER_FORMATS
    ),
)
async def label(request: Request) -> Response:
    """Give the right answers for rows that were predicted with an id."""
    query, model = Waiting.of(request), await model_of(request)
    rows = await read_rows(request, ("id", "y"), "weight")
    ids, sender = cast(list[str], rows.ids), access_of(request).name
    result = await labels.label(model, ids, list(rows.y), rows.weights, sender)
    del rows, ids
    body_in(request).release()
    done = await teaching.wait_for(
        model, query.wait, query.timeout, result.position, result.accepted
    )
    if done and result.corrected and query.wait != "stored":
        with suppress(OutOfTime):
            await mending.drop_emptied(model, query.timeout)
    return answer(result, 200 if done else 202)


@router.post(
    f"{MODEL}/corrections",
    **described(
        corrections.Corrected,
        query=Patience,
        body=Correction | list[Correction],
        other_bodies=OTHER_FORMATS,
    ),
)
async def correct(request: Request) -> Response:
    """Make each input get this `y` from now on. An id may have been taught or only predicted."""
    query, model = Patience.of(request), await model_of(request)
    rows = await read_rows(request, ("y",), "x")
    ids, sender = rows.ids or [None] * len(rows.y), access_of(request).name
    sent = corrections.Sent(rows.inputs, list(rows.with_x), list(rows.y), ids, sender)
    return await unless_late(
        model, corrections.correct(service_of(request), model, sent, query.timeout)
    )
