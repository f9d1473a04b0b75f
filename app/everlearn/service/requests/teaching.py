"""Teaching a model: create it if need be, store the lesson, and wait as long as asked."""

import asyncio
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from everlearn.learning.features import text_of
from everlearn.service.errors import Conflict, OutOfTime, SetAside
from everlearn.service.intake import Delivery
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import Spec, Task
from everlearn.service.model.state import State
from everlearn.service.service import Service
from everlearn.store import models

Wait = Literal["stored", "learned", "settled"]


class Position(Struct):
    stored: int
    learned: int


class Accepted(Struct):
    accepted: int
    created: bool
    position: Position


async def teach(
    service: Service, name: str, delivery: Delivery, task: Task | None, create: bool
) -> tuple[LiveModel, Accepted]:
    lesson, model = delivery.lesson, await (service.find if create else service.model)(name)
    if model is None:
        spec = Spec(task=task or lesson.task())
        await asyncio.to_thread(Schema().admit, lesson, spec)  # a refusal leaves no model behind
        model, created = await service.add(name, State.blank(spec))
        delivery = delivery._replace(created=created)
    if task and task != model.spec.task:
        raise Conflict(f"The task of {name} is {model.spec.task}, not {task}.")
    view = await model.current()
    if model.spec.text.encoder:
        row = await service.database.read_async(models.get, model.id)
        schema, _ = await asyncio.to_thread(read_schema(row.schema).admit, lesson, model.spec)
        lesson.inputs = await embedded(service, model, schema, lesson.inputs)
    receipt = await service.intake(model).accept(delivery)
    if view.profile:
        model.alerts.note_rows(view, lesson.inputs, is_taught=True)
    position = Position(receipt.stored, receipt.learned)
    return model, Accepted(receipt.accepted, receipt.created, position)


async def embedded(service: Service, model: LiveModel, schema: Schema, inputs: Inputs) -> Inputs:
    encoder = await service.encoder(model.spec)
    vectors = await asyncio.to_thread(
        lambda: encoder.encode([text_of(schema.fields, record) for record in inputs.records])
    )
    return replace(inputs, embeddings=vectors)


async def wait_for(
    model: LiveModel, wait: Wait, timeout: float, position: Position, accepted: int = 0
) -> bool:
    """Whether the wait ended in time. `position.learned` is brought up to date either way."""
    if wait == "stored":
        return True
    try:
        view = await model.reach(Goal(model.entries, settled=wait == "settled"), timeout)
    except OutOfTime:
        position.learned = min(position.stored, (await model.current()).summary.learned)
        return False
    for failure in view.summary.set_aside if accepted else ():
        if max(failure.first, position.stored - accepted + 1) <= min(failure.last, position.stored):
            raise SetAside(
                f"Exemplars {failure.first} to {failure.last} were stored, but learning failed "
                f"({failure.error}). GET /v1/models/{model.name}/set-aside gives them back."
            )
    position.learned = position.stored
    return True
