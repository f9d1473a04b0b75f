"""Creating, reading, changing, moving and deleting whole models."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response

from everlearn import limits
from everlearn.answers import Models, Status
from everlearn.api.access import EVERYTHING, access_of
from everlearn.api.bodies import body_in
from everlearn.api.openapi import described
from everlearn.api.parsing import read_rows
from everlearn.api.routes.rows import OTHER_FORMATS, TeachingRow
from everlearn.api.routing import (
    MODEL,
    DirectRoute,
    InQuery,
    NamedModel,
    Patience,
    Query,
    Waiting,
    answer,
    body_of,
    service_of,
    unless_late,
)
from everlearn.service import archives, npz
from everlearn.service.errors import OutOfTime
from everlearn.service.live import Goal
from everlearn.service.model.spec import Spec, SpecChange
from everlearn.service.requests import archive, commands, evaluating, mending, reports
from everlearn.service.worker import quality

router = APIRouter(tags=["Models"], route_class=DirectRoute)


class Exporting(Query):
    memory: bool = True
    """With false it holds no exemplars, and so no corrections."""


@router.get("/v1/models", **described(Models))
async def list_models(request: Request) -> Response:
    """The header Everlearn-Role has the key's role, or `owner` if it may do everything."""
    access = access_of(request)
    response = answer(Models(access.visible(await reports.statuses(service_of(request)))))
    response.headers["Everlearn-Role"] = "owner" if access == EVERYTHING else access.role
    return response


@router.put(MODEL, **described(Status, body=Spec, statuses=(200, 201)))
async def create_model(request: Request, name: str) -> Response:
    """The same spec again changes nothing; another spec for an existing name is refused."""
    spec = await body_of(request, Spec)
    model, created = await service_of(request).create(name, spec)
    return answer(await reports.status(model), 201 if created else 200)


@router.get(MODEL, **described(Status))
async def get_status(model: NamedModel, query: InQuery[Waiting]) -> Response:
    try:
        if query.wait != "stored":
            await model.reach(Goal(model.entries, settled=query.wait == "settled"), query.timeout)
    except OutOfTime:
        return answer(await reports.status(model, timeout=0), 202)
    return answer(await reports.status(model, query.timeout))


@router.patch(MODEL, **described(Status, body=SpecChange))
async def change_model(request: Request, model: NamedModel, query: InQuery[Patience]) -> Response:
    change = await body_of(request, SpecChange)

    async def changed() -> Status:
        await mending.reconfigure(model, change, query.timeout)
        with commands.once_queued():
            return await reports.status(model)

    return await unless_late(model, changed())


@router.delete(MODEL, **described())
async def delete_model(request: Request, model: NamedModel) -> Response:
    """Remove the model with its memory, snapshots and pending rows."""
    await service_of(request).delete(model)
    return answer({"deleted": model.name})


@router.get(f"{MODEL}/quality", **described(dict[str, Any]))
async def get_quality(model: NamedModel) -> Response:
    """Recent and all-time figures beside a baseline, their history, and each class's state."""
    return answer(await model.inspect(quality.report))


@router.post(
    f"{MODEL}/evaluations",
    **described(body=TeachingRow | list[TeachingRow], other_bodies=OTHER_FORMATS),
)
async def evaluate(request: Request, model: NamedModel) -> Response:
    """The quality figures for these rows. Nothing is learned or kept."""
    rows = await read_rows(request, ("x", "y"), "weight")
    return answer(await evaluating.evaluation(service_of(request), model, rows))


@router.get(f"{MODEL}/archive", **described(None, other_answers=[npz.MEDIA_TYPE]))
async def export_model(model: NamedModel, query: InQuery[Exporting]) -> Response:
    arrays = await archive.export(model, query.memory)
    body = await asyncio.to_thread(npz.write, arrays)
    headers = {"Content-Disposition": f'attachment; filename="{model.name}.npz"'}
    if counts := archives.left_out(arrays):
        headers["Everlearn-Left-Out"] = ", ".join(f"{name}={n}" for name, n in counts.items())
    return Response(body, headers=headers, media_type=npz.MEDIA_TYPE)


@router.put(f"{MODEL}/archive", **described(Status, other_bodies=[npz.MEDIA_TYPE], statuses=[201]))
async def import_model(request: Request, name: str) -> Response:
    body, limit = body_in(request), limits.ARCHIVE_BYTES
    arrays = await asyncio.to_thread(npz.read, body.data, limit, body.reserve_for_archive)
    model = await archive.import_(service_of(request), name, arrays)
    return answer(await reports.status(model), 201)
