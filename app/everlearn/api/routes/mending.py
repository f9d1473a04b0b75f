"""Looking into a model's memory, and putting things right."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from pydantic import Field

from everlearn.api.bodies import Erasures, Y, read_ids
from everlearn.api.routing import (
    MODEL,
    Patience,
    Query,
    answer,
    body_of,
    described,
    model_of,
    unless_late,
)
from everlearn.service import limits
from everlearn.service.model.rows import Exemplar
from everlearn.service.model.spec import Strict
from everlearn.service.requests import listing, mending, reports, review, snapshots
from everlearn.service.worker.looks import Filter, Page

router = APIRouter(tags=["Looking and mending"])
EXEMPLAR, CLASS = f"{MODEL}/exemplars/{{id:path}}", f"{MODEL}/classes/{{label:path}}"
SNAPSHOT = f"{MODEL}/snapshots/{{id}}"


class Paging(Query):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    cursor: Annotated[str, Field(pattern=r"^[0-9]{0,9}$")] = ""
    """From the page before."""
    y: str | None = None
    """Only this class."""
    q: Annotated[str, Field(max_length=1000)] = ""
    """Only those whose id or text holds all these words, whatever the case."""
    corrected: bool | None = None
    """Only corrections, or only the others."""
    suspect: bool = False
    """Only those whose labels look wrong, likeliest first, on one page."""


class Reviewing(Query):
    limit: Annotated[int, Field(ge=1, le=1000)] = 20


class Positions(Strict):
    first: Annotated[int, Field(ge=1, lt=2**53, alias="from")]
    last: Annotated[int, Field(ge=1, lt=2**53, alias="to")]


class Addressing(Query):
    by: mending.By | None = None
    """Without it, digits are a position unless the model has been sent ids of digits."""


class Mending(Patience):
    by: mending.By = "id"
    """An exemplar without an id is addressed by its position."""


class NewY(Strict):
    y: Y


class SnapshotNote(Strict):
    note: Annotated[str, Field(max_length=limits.NAME_LENGTH, pattern=r"^[^\x00]*$")] = ""


class Uploads(Struct):
    uploads: list[listing.Upload]


class Snapshots(Struct):
    snapshots: list[reports.Snapshot]


@router.get(f"{MODEL}/exemplars", **described(Page, query=Paging))
async def list_exemplars(request: Request) -> Response:
    query, model = Paging.of(request), await model_of(request)
    wanted = Filter(query.y, query.q, query.corrected)
    if query.suspect:
        return answer(await listing.suspects(model, query.limit, wanted))
    return answer(await listing.page(model, int(query.cursor or 0), query.limit, wanted))


@router.get(f"{MODEL}/review", **described(review.Review, query=Reviewing))
async def list_unlabelled(request: Request) -> Response:
    """Rows that were predicted with an id and have no label, those worth labelling first."""
    query, model = Reviewing.of(request), await model_of(request)
    return answer(await review.review(model, query.limit))


@router.get(EXEMPLAR, **described(Exemplar, query=Addressing, path=("name", "id")))
async def get_exemplar(request: Request) -> Response:
    query, model = Addressing.of(request), await model_of(request)
    return answer(await mending.look_up(model, request.path_params["id"], query.by))


@router.patch(EXEMPLAR, **described(query=Mending, body=NewY, path=("name", "id")))
async def correct_exemplar(request: Request) -> Response:
    query, model = Mending.of(request), await model_of(request)
    where, y = request.path_params["id"], (await body_of(request, NewY)).y
    return await unless_late(model, mending.correct(model, where, query.by, y, query.timeout))


@router.delete(EXEMPLAR, **described(query=Mending, path=("name", "id")))
async def erase_exemplar(request: Request) -> Response:
    """Erase it from the memory, the journal, the pending rows and every snapshot."""
    query, model, where = Mending.of(request), await model_of(request), request.path_params["id"]
    return await unless_late(model, mending.erase_one(model, where, query.by, query.timeout))


@router.post(f"{MODEL}/erasures", **described(mending.Erased, query=Patience, body=Erasures))
async def erase_exemplars(request: Request) -> Response:
    """Erase many ids at the cost of one."""
    query, model = Patience.of(request), await model_of(request)
    return await unless_late(model, mending.erase(model, await read_ids(request), query.timeout))


@router.patch(CLASS, **described(query=Patience, body=NewY, path=("name", "label")))
async def rename_class(request: Request) -> Response:
    """Rename a class to `y`, or merge it into `y` if that is a class already."""
    query, model = Patience.of(request), await model_of(request)
    label, y = request.path_params["label"], (await body_of(request, NewY)).y
    return await unless_late(model, mending.rename(model, label, y, query.timeout))


@router.delete(CLASS, **described(query=Patience, path=("name", "label")))
async def retire_class(request: Request) -> Response:
    """Drop its exemplars from the memory and stop predicting it."""
    query, model, label = (
        Patience.of(request),
        await model_of(request),
        request.path_params["label"],
    )
    return await unless_late(model, mending.retire(model, label, query.timeout))


@router.post(f"{MODEL}/rebuild", **described(query=Patience))
async def rebuild(request: Request) -> Response:
    """Train new weights from the memory alone, serving the old ones meanwhile."""
    query, model = Patience.of(request), await model_of(request)
    return await unless_late(model, mending.rebuild(model, query.timeout))


@router.get(f"{MODEL}/uploads", **described(Uploads))
async def list_uploads(request: Request) -> Response:
    """The recent uploads, newest first, and how well each agreed with the model."""
    Query.of(request)
    return answer(Uploads(await listing.uploads(await model_of(request))))


@router.post(f"{MODEL}/undo", **described(mending.Undone, query=Patience, body=Positions))
async def undo(request: Request) -> Response:
    """Take back what the rows at these positions taught, ends included. Everything else stays."""
    query, model = Patience.of(request), await model_of(request)
    rows = await body_of(request, Positions)
    return await unless_late(model, mending.undo(model, rows.first, rows.last, query.timeout))


@router.get(f"{MODEL}/set-aside", **described())
async def list_set_aside(request: Request) -> Response:
    """The exemplars of journal entries that could not be learned."""
    Query.of(request)
    return answer({"exemplars": await listing.unlearned(await model_of(request))})


@router.get(f"{MODEL}/snapshots", **described(Snapshots))
async def list_snapshots(request: Request) -> Response:
    Query.of(request)
    return answer(Snapshots(await reports.list_snapshots(await model_of(request))))


@router.post(f"{MODEL}/snapshots", **described(query=Patience, body=SnapshotNote, statuses=[201]))
async def take_snapshot(request: Request) -> Response:
    query, model = Patience.of(request), await model_of(request)
    note = (await body_of(request, SnapshotNote, optional=True)).note
    return await unless_late(model, snapshots.take(model, note, query.timeout), 201)


@router.post(
    f"{SNAPSHOT}/restore", **described(snapshots.Restored, query=Patience, path=("name", "id"))
)
async def restore_snapshot(request: Request) -> Response:
    """Bring back weights and memory together. Restoring the snapshot `undo` reverses it."""
    query, model, id = Patience.of(request), await model_of(request), request.path_params["id"]
    return await unless_late(model, snapshots.restore(model, id, query.timeout))


@router.get(SNAPSHOT, **described(snapshots.Preview, path=("name", "id")))
async def get_snapshot(request: Request) -> Response:
    """What it holds, and what restoring it would reverse."""
    Query.of(request)
    return answer(await snapshots.preview(await model_of(request), request.path_params["id"]))


@router.delete(SNAPSHOT, **described(path=("name", "id")))
async def delete_snapshot(request: Request) -> Response:
    Query.of(request)
    return answer(await snapshots.delete(await model_of(request), request.path_params["id"]))
