"""Teaching a model: create it if need be, store the rows, and wait as long as asked."""

import asyncio
from dataclasses import replace

from everlearn.answers import Labelled, Position, Task, Taught, Wait
from everlearn.learning.features import text_of
from everlearn.service.errors import Conflict, OutOfTime, SetAside
from everlearn.service.intake import Delivery
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.checking import admit
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import Spec
from everlearn.service.model.state import State
from everlearn.service.service import Service
from everlearn.store import models


async def teach(
    service: Service, name: str, rows: Rows, delivery: Delivery, task: Task | None, create: bool
) -> tuple[LiveModel, Taught]:
    model = await (service.find if create else service.model)(name)
    if model is None:
        spec = Spec(task=task or rows.task())
        await asyncio.to_thread(admit, Schema(), rows, spec)  # a refusal leaves no model behind
        model, created = await service.add(name, State.blank(spec))
        delivery = delivery._replace(created=created)
    if task and task != model.spec.task:
        raise Conflict(f"The task of {name} is {model.spec.task}, not {task}.")
    view = await model.current()
    if model.spec.text.encoder:  # it is slow, so first refuse what would be refused anyway
        row = await service.database.read_async(models.get, model.id)
        schema, _ = await asyncio.to_thread(admit, read_schema(row.schema), rows, model.spec)
        rows.inputs = await embedded(service, model, schema, rows.inputs)
    receipt = await service.intake(model).accept(rows, delivery)
    if view.profile:
        model.alerts.note_rows(view, rows.inputs, is_taught=True)
    position = Position(receipt.stored, receipt.learned)
    return model, Taught(accepted=receipt.accepted, created=receipt.created, position=position)


async def embedded(
    service: Service, model: LiveModel, schema: Schema, inputs: RawInputs
) -> RawInputs:
    encoder = await service.encoder(model.spec)
    vectors = await asyncio.to_thread(
        lambda: encoder.encode([text_of(schema.fields, record) for record in inputs.records])
    )
    return replace(inputs, embeddings=vectors)


async def wait_for(model: LiveModel, wait: Wait, timeout: float, answer: Taught | Labelled) -> bool:
    """Whether the wait ended in time. The answer's position is brought up to date either way."""
    position, accepted = answer.position, answer.accepted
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
