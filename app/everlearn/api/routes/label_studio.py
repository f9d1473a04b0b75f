"""A model as Label Studio's ML backend. The protocol is theirs, so our OpenAPI leaves it out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from everlearn import limits
from everlearn.api.access import access_of
from everlearn.api.adapters.labelling import Setup, read_setup
from everlearn.api.bodies import INLINE_BYTES, body_in, in_thread_if
from everlearn.api.parsing import too_many_rows
from everlearn.api.routes.server import health as server_health
from everlearn.api.routing import MODEL, answer, service_of, unless_late
from everlearn.service.errors import Invalid, Problem
from everlearn.service.intake import Delivery
from everlearn.service.live import LiveModel
from everlearn.service.model.predictions import PredictionOptions
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.schema import Schema
from everlearn.service.model.view import View
from everlearn.service.requests import corrections, mending, predicting, teaching

log = logging.getLogger("everlearn")
router = APIRouter(include_in_schema=False)

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]
BACKEND = f"{MODEL}/label-studio"
WAIT_SECONDS = 60  # Label Studio stops listening sooner, but the work goes on


# Only these parts are decoded. Label Studio also sends its access token, which is never read.
class Connecting(Struct):
    schema: str


class StudioTask(Struct):
    id: int
    data: dict[str, Any]


class Asking(Struct):
    tasks: list[StudioTask]
    label_config: str


class Named(Struct):
    id: int


class Annotation(Named):
    task: int
    result: list[dict[str, Any]] | None = None
    was_cancelled: bool = False


class Project(Named):
    created_at: datetime
    label_config: str

    def exemplar_id(self, annotation: Named) -> str:
        """It includes when the project was made, because each installation counts ids from 1."""
        return f"label-studio-{self.id}.{int(self.created_at.timestamp())}-{annotation.id}"


class Event(Struct):
    action: str


class AnnotationEvent(Struct):
    project: Project
    annotation: Annotation | list[Annotation]
    task: StudioTask | list[StudioTask]


class Deleted(Struct):
    project: Project
    annotations: list[Named]


class Connected(NamedTuple):
    setup: Setup
    model: LiveModel | None
    """None until the first annotation creates it."""
    view: View | None

    @property
    def schema(self) -> Schema:
        return self.view.schema if self.view else Schema()

    @property
    def version(self) -> str:
        """Label Studio asks again about a task only once this has changed."""
        return f"everlearn-{self.view.summary.learned if self.view else 0}"


def _logged(route: Endpoint) -> Endpoint:
    """Label Studio shows a refusal's status but not its body, and points to the backend's log."""

    @wraps(route)
    async def logging_route(request: Request) -> Response:
        try:
            return await route(request)
        except Problem as problem:
            # Only a set-up's faults are sure to quote no exemplar.
            reason = problem if route.__name__ == "setup" else problem.title
            name = request.path_params["name"]
            log.warning("Refused Label Studio's %s for %.70r: %s", route.__name__, name, reason)
            raise

    return logging_route


@router.get(f"{BACKEND}/health")
async def health(request: Request) -> Response:
    await server_health(request)
    return answer({"status": "UP"})


@router.post(f"{BACKEND}/setup")
@_logged
async def setup(request: Request) -> Response:
    connected = await _connected(request, (await _read(request, Connecting)).schema)
    return answer({"model_version": connected.version})


@router.post(f"{BACKEND}/predict")
@_logged
async def predict(request: Request) -> Response:
    """A list for each task, which is empty where the model has nothing to say."""
    asked = await _read(request, Asking)
    if len(asked.tasks) > limits.ROWS:
        raise too_many_rows()
    setup, model, view = connected = await _connected(request, asked.label_config)
    results: list[list[Any]] = [[] for _ in asked.tasks]
    if not (model and view and view.predictor):
        return answer({"results": results})
    records = await asyncio.to_thread(_readable, setup, view, asked.tasks)
    if records:
        rows, options = Rows(RawInputs(None, list(records.values()))), PredictionOptions(top=0)
        said = await predicting.predict(service_of(request), model, rows, options)

        def fill() -> None:
            for row, prediction in zip(records, said.as_json().predictions, strict=True):
                if result := setup.result(prediction):
                    about = {
                        "model_version": connected.version,
                        "score": prediction.confidence or None,
                    }
                    results[row].append({"result": [result]} | about)

        await asyncio.to_thread(fill)
    return answer({"results": results})


@router.post(f"{BACKEND}/webhook")
@_logged
async def webhook(request: Request) -> Response:
    action = (await _read(request, Event)).action
    if action == "ANNOTATIONS_DELETED":
        deleted = await _read(request, Deleted)
        return await _erase(request, list(map(deleted.project.exemplar_id, deleted.annotations)))
    if action in ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED"):
        return await _learn(request, await _read(request, AnnotationEvent), "UPDATED" in action)
    return answer({})  # it sends every event of the project


async def _learn(request: Request, event: AnnotationEvent, is_change: bool) -> Response:
    connected = await _connected(request, event.project.label_config)
    rows, unanswered = await asyncio.to_thread(_rows, event, connected)
    if rows is None:
        return await _erase(request, unanswered if is_change else [])
    service, model, rows.sender = service_of(request), connected.model, access_of(request).name
    if is_change and model and model.spec.memory.capacity:  # corrections live in the memory
        return await unless_late(model, corrections.correct(service, model, rows, WAIT_SECONDS))
    name, task = request.path_params["name"], connected.setup.task
    _, accepted = await teaching.teach(service, name, rows, Delivery(), task, create=True)
    return answer(accepted)


async def _erase(request: Request, ids: list[str]) -> Response:
    model = await service_of(request).find(request.path_params["name"])
    if not (model and ids):
        return answer({})
    if len(ids) > limits.ROWS:
        raise too_many_rows()
    return await unless_late(model, mending.erase(model, ids, WAIT_SECONDS))


async def _read(request: Request, kind: type[T]) -> T:
    body, shape = body_in(request), "what Label Studio sends, with its payload"
    return await in_thread_if(body.is_large, body.decoded, kind, shape)


async def _connected(request: Request, config: str) -> Connected:
    setup = await in_thread_if(len(config) > INLINE_BYTES, read_setup, config)
    if (model := await service_of(request).find(request.path_params["name"])) is None:
        return Connected(setup, None, None)
    view = await model.current()
    setup.check(model.name, model.spec.task, view.schema)
    return Connected(setup, model, view)


def _readable(setup: Setup, view: View, tasks: list[StudioTask]) -> dict[int, dict[str, Any]]:
    """Records by row. One task that the model cannot read must not cost the others theirs."""
    records = {}
    for row, task in enumerate(tasks):
        with suppress(Invalid):
            view.check_question(one := RawInputs.from_values([setup.x(task.data, view.schema)]))
            records[row] = one.records[0]
    return records


def _rows(event: AnnotationEvent, connected: Connected) -> tuple[Rows | None, list[str]]:
    """What the annotations teach, and the ids of those that are skips or have no answer."""
    setup, schema = connected.setup, connected.schema
    annotations = event.annotation if isinstance(event.annotation, list) else [event.annotation]
    if len(annotations) > limits.ROWS:
        raise too_many_rows()
    tasks = event.task if isinstance(event.task, list) else [event.task]
    data = {task.id: task.data for task in tasks}
    x, y, ids, unanswered = [], [], [], []
    for row, annotation in enumerate(annotations):
        id = event.project.exemplar_id(annotation)
        if annotation.task not in data:
            raise Invalid("The annotation came without its task.", row)
        if annotation.was_cancelled or (said := setup.y(annotation.result or (), schema)) is None:
            unanswered.append(id)
        else:
            x.append(setup.x(data[annotation.task], schema))
            y.append(said)
            ids.append(id)
    return Rows(RawInputs.from_values(x), y, ids, with_x=range(len(x))) if x else None, unanswered
