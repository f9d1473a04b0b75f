"""The routes that carry rows: teaching, predicting, late labels and corrections."""

import hashlib
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import UNSET, Meta, Struct, UnsetType

from everlearn import limits
from everlearn.answers import Corrected, Labelled, Predictions, Task, Taught
from everlearn.api.access import access_of
from everlearn.api.bodies import Body, body_in, in_thread_if
from everlearn.api.openapi import described
from everlearn.api.parsing import NDJSON, Id, Y, read_rows
from everlearn.api.routing import (
    MODEL,
    DirectRoute,
    InQuery,
    NamedModel,
    Patience,
    Waiting,
    answer,
    service_of,
    unless_late,
)
from everlearn.service import npz
from everlearn.service.errors import Forbidden, Invalid, OutOfTime
from everlearn.service.intake import Delivery
from everlearn.service.model.predictions import PredictionOptions
from everlearn.service.model.rows import X
from everlearn.service.requests import corrections, labels, mending, predicting, teaching
from everlearn.store import receipts

router = APIRouter(tags=["Teaching and predicting"], route_class=DirectRoute)
OTHER_FORMATS = (NDJSON, npz.MEDIA_TYPE)
Weight = Annotated[float, Meta(gt=0, description="How many rows it counts as")]


# These four only describe rows in the OpenAPI document. `read_rows` does the reading.
class Question(Struct, forbid_unknown_fields=True):
    x: X
    id: Id = None


class TeachingRow(Struct, forbid_unknown_fields=True):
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


@router.post(
    f"{MODEL}/predictions",
    **described(
        Predictions,
        body=Question | list[Question],
        other_bodies=OTHER_FORMATS,
        other_answers=[npz.MEDIA_TYPE],
    ),
)
async def predict(
    request: Request, model: NamedModel, query: InQuery[PredictionOptions]
) -> Response:
    """Answer for each row. A row with an id is kept, so that it can be labelled later."""
    rows, role = await read_rows(request, ("x",)), access_of(request).role
    if rows.ids and role == "read":
        raise Forbidden("A read-only key may not predict with ids, since those rows are stored.")
    result = await predicting.predict(service_of(request), model, rows, query, role == "manage")
    is_large = len(rows.inputs) > predicting.INLINE_ROWS
    wants_arrays = npz.MEDIA_TYPE.encode() in body_in(request).headers.get(b"accept", b"")
    if wants_arrays and not (query.reasons or result.view.schema.has_sets):
        body = await in_thread_if(is_large, lambda: npz.write(result.as_arrays()))
        return Response(body, media_type=npz.MEDIA_TYPE)
    return await in_thread_if(is_large, lambda: answer(result.as_json()))


@router.post(
    f"{MODEL}/exemplars",
    **described(Taught, body=TeachingRow | list[TeachingRow], other_bodies=OTHER_FORMATS),
)
async def teach(request: Request, name: str, query: InQuery[Teaching]) -> Response:
    """Store exemplars, all or none, and learn them. A first request creates the model.

    Send an `Idempotency-Key` header to make retrying safe.
    """
    rows, body = await read_rows(request, ("x", "y"), "weight"), body_in(request)
    delivery = Delivery(*await _idempotency(body), is_awaited=query.wait != "stored")
    service = service_of(request)
    model, result = await teaching.teach(service, name, rows, delivery, query.task, query.create)
    del rows  # so that their memory is free during the wait
    body.release()
    done = await teaching.wait_for(model, query.wait, query.timeout, result)
    return answer(result, 200 if done else 202)


async def _idempotency(body: Body) -> tuple[str | None, bytes]:
    """Hashes of the request's Idempotency-Key and of its body, if it has a key."""
    if (sent := body.headers.get(b"idempotency-key")) is None:
        return None, b""
    key = sent.decode("latin-1")
    if not (0 < len(key) <= limits.NAME_LENGTH and key.isprintable()):
        raise Invalid(f"An Idempotency-Key is 1 to {limits.NAME_LENGTH} printable characters.")
    digest = await in_thread_if(body.is_large, hashlib.sha256, body.data)
    return receipts.hashed(key), digest.digest()


@router.post(
    f"{MODEL}/labels",
    **described(Labelled, body=LateLabel | list[LateLabel], other_bodies=OTHER_FORMATS),
)
async def label(request: Request, model: NamedModel, query: InQuery[Waiting]) -> Response:
    """Give the right answers for rows that were predicted with an id."""
    result = await labels.label(model, await read_rows(request, ("id", "y"), "weight"))
    body_in(request).release()
    done = await teaching.wait_for(model, query.wait, query.timeout, result)
    if done and result.corrected and query.wait != "stored":
        with suppress(OutOfTime):
            await mending.drop_emptied(model, query.timeout)
    return answer(result, 200 if done else 202)


@router.post(
    f"{MODEL}/corrections",
    **described(Corrected, body=Correction | list[Correction], other_bodies=OTHER_FORMATS),
)
async def correct(request: Request, model: NamedModel, query: InQuery[Patience]) -> Response:
    """Make each input get this `y` from now on. An id may have been taught or only predicted."""
    rows = await read_rows(request, ("y",), "x")
    return await unless_late(
        model, corrections.correct(service_of(request), model, rows, query.timeout)
    )
