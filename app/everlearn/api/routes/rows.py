"""The routes that carry rows: teaching, predicting and late labels."""

import hashlib
from typing import Annotated, cast

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from pydantic import Field

from everlearn.api import npz
from everlearn.api.bodies import NDJSON, Id, X, Y, off_loop_if, read_rows
from everlearn.api.guard import READ_ONLY
from everlearn.api.routing import MODEL, Query, Waiting, answer, described, model_of, service_of
from everlearn.api.uploads import INLINE_BYTES, body_in
from everlearn.service import limits
from everlearn.service.errors import Forbidden, Invalid
from everlearn.service.intake import Delivery
from everlearn.service.live import LiveModel
from everlearn.service.model.lesson import Lesson
from everlearn.service.model.spec import Task
from everlearn.service.requests import labels, predicting, teaching
from everlearn.store import receipts

router = APIRouter(tags=["Teaching and predicting"])
OTHER_FORMATS = (NDJSON, npz.MEDIA_TYPE)


class Question(Struct, forbid_unknown_fields=True):
    x: X
    id: Id = None


class Taught(Struct, forbid_unknown_fields=True):
    x: X
    y: Y
    id: Id = None


class LateLabel(Struct, forbid_unknown_fields=True):
    id: str | int
    y: Y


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


@router.post(
    f"{MODEL}/predictions",
    **described(
        predicting.Predictions,
        query=Predicting,
        body=Question | list[Question],
        other_bodies=OTHER_FORMATS,
        other_answers=[npz.MEDIA_TYPE],
    ),
)
async def predict(request: Request) -> Response:
    """Answer for each row. A row with an id is kept, so that it can be labelled later."""
    query, model = Predicting.of(request), await model_of(request)
    rows, read_only = await read_rows(request, ("x",)), READ_ONLY in request.scope
    if rows.ids and read_only:
        raise Forbidden("The read-only key may not predict with ids, since those rows are stored.")
    question = predicting.Question(rows.inputs, rows.ids, query.top, query.explain, not read_only)
    result = await predicting.predict(service_of(request), model, question)
    is_large = len(rows.inputs) > predicting.INLINE_ROWS
    if npz.MEDIA_TYPE.encode() in body_in(request).headers.get(b"accept", b""):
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
    rows = await read_rows(request, ("x", "y"))
    body, key, digest = body_in(request), None, b""
    if (sent := body.headers.get(b"idempotency-key")) is not None:
        key = sent.decode("latin-1")
        if not (0 < len(key) <= limits.NAME_LENGTH and key.isprintable()):
            raise Invalid(f"An Idempotency-Key is 1 to {limits.NAME_LENGTH} printable characters.")
        key, is_large = receipts.hashed(key), len(body.data) > INLINE_BYTES
        digest = (await off_loop_if(is_large, hashlib.sha256, body.data)).digest()
    delivery = Delivery(Lesson(rows.inputs, rows.y, rows.ids), key, digest, query.wait != "stored")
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
    rows = await read_rows(request, ("id", "y"))
    result = await labels.label(model, cast(list[str], rows.ids), list(rows.y))
    del rows
    body_in(request).release()
    done = await teaching.wait_for(
        model, query.wait, query.timeout, result.position, result.accepted
    )
    return answer(result, 200 if done else 202)
