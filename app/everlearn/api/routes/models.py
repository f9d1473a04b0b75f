"""Creating, reading, changing, moving and deleting whole models."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from everlearn.api import npz
from everlearn.api.access import EVERYTHING, access_of
from everlearn.api.bodies import read_archive, read_rows
from everlearn.api.routes.rows import OTHER_FORMATS, Taught
from everlearn.api.routing import (
    MODEL,
    Patience,
    Query,
    Waiting,
    answer,
    body_of,
    described,
    model_of,
    service_of,
    unless_late,
)
from everlearn.service import archives
from everlearn.service.errors import OutOfTime
from everlearn.service.live import Goal
from everlearn.service.model.lesson import Lesson
from everlearn.service.model.spec import Spec, SpecChange
from everlearn.service.requests import archive, commands, evaluating, mending, reports
from everlearn.service.requests.reports import Status
from everlearn.service.worker import quality

router = APIRouter(tags=["Models"])


class Exporting(Query):
    memory: bool = True
    """With false it holds no exemplars, and so no corrections."""


class Models(Struct):
    models: list[Status]


@router.get("/v1/models", **described(Models, path=()))
async def list_models(request: Request) -> Response:
    """The header Everlearn-Role has the key's role, or `owner` if it may do everything."""
    Query.of(request)
    access = access_of(request)
    response = answer(Models(access.visible(await reports.statuses(service_of(request)))))
    response.headers["Everlearn-Role"] = "owner" if access == EVERYTHING else access.role
    return response


@router.put(MODEL, **described(Status, body=Spec, statuses=(200, 201)))
async def create_model(request: Request) -> Response:
    """The same spec again changes nothing; another spec for an existing name is refused."""
    Query.of(request)
    spec = await body_of(request, Spec)
    model, created = await service_of(request).create(request.path_params["name"], spec)
    return answer(await reports.status(model), 201 if created else 200)


@router.get(MODEL, **described(Status, query=Waiting))
async def get_status(request: Request) -> Response:
    query, model = Waiting.of(request), await model_of(request)
    try:
        if query.wait != "stored":
            await model.reach(Goal(model.entries, settled=query.wait == "settled"), query.timeout)
    except OutOfTime:
        return answer(await reports.status(model, timeout=0), 202)
    return answer(await reports.status(model, query.timeout))


@router.patch(MODEL, **described(Status, query=Patience, body=SpecChange))
async def change_model(request: Request) -> Response:
    query, model = Patience.of(request), await model_of(request)
    change = await body_of(request, SpecChange)

    async def changed() -> Status:
        await mending.reconfigure(model, change, query.timeout)
        with commands.once_queued():
            return await reports.status(model)

    return await unless_late(model, changed())


@router.delete(MODEL, **described())
async def delete_model(request: Request) -> Response:
    """Remove the model with its memory, snapshots and pending rows."""
    Query.of(request)
    model = await model_of(request)
    await service_of(request).delete(model)
    return answer({"deleted": model.name})


@router.get(f"{MODEL}/quality", **described(dict[str, Any]))
async def get_quality(request: Request) -> Response:
    """Recent and all-time figures beside a baseline, their history, and each class's state."""
    Query.of(request)
    return answer(await (await model_of(request)).inspect(quality.report))


@router.post(
    f"{MODEL}/evaluations", **described(body=Taught | list[Taught], other_bodies=OTHER_FORMATS)
)
async def evaluate(request: Request) -> Response:
    """The quality figures for these rows. Nothing is learned or kept."""
    Query.of(request)
    model, rows = await model_of(request), await read_rows(request, ("x", "y"), "weight")
    lesson = Lesson(rows.inputs, rows.y, weights=rows.weights)
    return answer(await evaluating.evaluation(service_of(request), model, lesson))


@router.get(f"{MODEL}/archive", **described(None, query=Exporting, other_answers=[npz.MEDIA_TYPE]))
async def export_model(request: Request) -> Response:
    query, model = Exporting.of(request), await model_of(request)
    arrays = await archive.export(model, query.memory)
    body = await asyncio.to_thread(npz.write, arrays)
    headers = {"Content-Disposition": f'attachment; filename="{model.name}.npz"'}
    if counts := archives.left_out(arrays):
        headers["Everlearn-Left-Out"] = ", ".join(f"{name}={n}" for name, n in counts.items())
    return Response(body, headers=headers, media_type=npz.MEDIA_TYPE)


@router.put(f"{MODEL}/archive", **described(Status, other_bodies=[npz.MEDIA_TYPE], statuses=[201]))
async def import_model(request: Request) -> Response:
    Query.of(request)
    arrays = await read_archive(request)
    model = await archive.import_(service_of(request), request.path_params["name"], arrays)
    return answer(await reports.status(model), 201)
