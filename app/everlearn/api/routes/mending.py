"""Looking into a model's memory, and putting things right."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from everlearn import limits
from everlearn.answers import (
    Erased,
    Exemplar,
    Page,
    Restored,
    RestorePreview,
    Review,
    Snapshots,
    Undone,
    Uploads,
)
from everlearn.api.openapi import described
from everlearn.api.parsing import Erasures, Y, read_ids
from everlearn.api.routing import (
    MODEL,
    DirectRoute,
    InQuery,
    NamedModel,
    Patience,
    Query,
    answer,
    body_of,
    unless_late,
)
from everlearn.service.model.spec import Strict
from everlearn.service.requests import listing, mending, reports, review, snapshots
from everlearn.service.worker.looks import Filter

router = APIRouter(tags=["Looking and mending"], route_class=DirectRoute)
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


@router.get(f"{MODEL}/exemplars", **described(Page))
async def list_exemplars(model: NamedModel, query: InQuery[Paging]) -> Response:
    wanted = Filter(query.y, query.q, query.corrected)
    if query.suspect:
        return answer(await listing.suspects(model, query.limit, wanted))
    return answer(await listing.page(model, int(query.cursor or 0), query.limit, wanted))


@router.get(f"{MODEL}/review", **described(Review))
async def list_unlabelled(model: NamedModel, query: InQuery[Reviewing]) -> Response:
    """Rows that were predicted with an id and have no label, those worth labelling first."""
    return answer(await review.review(model, query.limit))


@router.get(EXEMPLAR, **described(Exemplar))
async def get_exemplar(model: NamedModel, id: str, query: InQuery[Addressing]) -> Response:
    return answer(await mending.look_up(model, id, query.by))


@router.patch(EXEMPLAR, **described(body=NewY))
async def correct_exemplar(
    request: Request, model: NamedModel, id: str, query: InQuery[Mending]
) -> Response:
    y = (await body_of(request, NewY)).y
    return await unless_late(model, mending.correct(model, id, query.by, y, query.timeout))


@router.delete(EXEMPLAR, **described())
async def erase_exemplar(model: NamedModel, id: str, query: InQuery[Mending]) -> Response:
    """Erase it from the memory, the journal, the pending rows and every snapshot."""
    return await unless_late(model, mending.erase_one(model, id, query.by, query.timeout))


@router.post(f"{MODEL}/erasures", **described(Erased, body=Erasures))
async def erase_exemplars(
    request: Request, model: NamedModel, query: InQuery[Patience]
) -> Response:
    """Erase many ids at the cost of one."""
    return await unless_late(model, mending.erase(model, await read_ids(request), query.timeout))


@router.patch(CLASS, **described(body=NewY))
async def rename_class(
    request: Request, model: NamedModel, label: str, query: InQuery[Patience]
) -> Response:
    """Rename a class to `y`, or merge it into `y` if that is a class already."""
    y = (await body_of(request, NewY)).y
    return await unless_late(model, mending.rename(model, label, y, query.timeout))


@router.delete(CLASS, **described())
async def retire_class(model: NamedModel, label: str, query: InQuery[Patience]) -> Response:
    """Drop its exemplars from the memory and stop predicting it."""
    return await unless_late(model, mending.retire(model, label, query.timeout))


@router.post(f"{MODEL}/rebuild", **described())
async def rebuild(model: NamedModel, query: InQuery[Patience]) -> Response:
    """Train new weights from the memory alone, serving the old ones meanwhile."""
    return await unless_late(model, mending.rebuild(model, query.timeout))


@router.get(f"{MODEL}/uploads", **described(Uploads))
async def list_uploads(model: NamedModel) -> Response:
    """The recent uploads, newest first, and how well each agreed with the model."""
    return answer(Uploads(await listing.uploads(model)))


@router.post(f"{MODEL}/undo", **described(Undone, body=Positions))
async def undo(request: Request, model: NamedModel, query: InQuery[Patience]) -> Response:
    """Take back what the rows at these positions taught, ends included. Everything else stays."""
    rows = await body_of(request, Positions)
    return await unless_late(model, mending.undo(model, rows.first, rows.last, query.timeout))


@router.get(f"{MODEL}/set-aside", **described())
async def list_set_aside(model: NamedModel) -> Response:
    """The exemplars of journal entries that could not be learned."""
    return answer({"exemplars": await listing.unlearned(model)})


@router.get(f"{MODEL}/snapshots", **described(Snapshots))
async def list_snapshots(model: NamedModel) -> Response:
    return answer(Snapshots(await reports.list_snapshots(model)))


@router.post(f"{MODEL}/snapshots", **described(body=SnapshotNote, statuses=[201]))
async def take_snapshot(request: Request, model: NamedModel, query: InQuery[Patience]) -> Response:
    note = (await body_of(request, SnapshotNote, optional=True)).note
    return await unless_late(model, snapshots.take(model, note, query.timeout), 201)


@router.post(f"{SNAPSHOT}/restore", **described(Restored))
async def restore_snapshot(model: NamedModel, id: str, query: InQuery[Patience]) -> Response:
    """Bring back weights and memory together. Restoring the snapshot `undo` reverses it."""
    return await unless_late(model, snapshots.restore(model, id, query.timeout))


@router.get(SNAPSHOT, **described(RestorePreview))
async def get_snapshot(model: NamedModel, id: str) -> Response:
    """What it holds, and what restoring it would reverse."""
    return answer(await snapshots.preview(model, id))


@router.delete(SNAPSHOT, **described())
async def delete_snapshot(model: NamedModel, id: str) -> Response:
    return answer(await snapshots.delete(model, id))
