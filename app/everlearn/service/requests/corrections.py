"""Corrections: when the request is answered, each input gets the answer that it was given."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.errors import Conflict, Invalid, NotFound, SetAside, TooLarge
from everlearn.service.intake import check_room
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.entries import Corrections
from everlearn.service.model.lesson import Inputs, Lesson
from everlearn.service.model.schema import read_schema, shown
from everlearn.service.model.spec import read_spec
from everlearn.service.model.view import View
from everlearn.service.requests.commands import once_queued
from everlearn.service.requests.mending import caught_up, drop_emptied
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service
from everlearn.service.worker import looks
from everlearn.store import journal, models, pending


class Sent(NamedTuple):
    inputs: Inputs
    """Of the rows that have one."""
    with_x: list[int]
    y: Sequence[Any]
    ids: list[str | None]
    sender: str | None = None


class Change(Struct):
    before: Any
    """The model's answer for that input; null if it had learned nothing."""
    after: Any


class Corrected(Struct):
    corrections: list[Change]


async def correct(service: Service, model: LiveModel, sent: Sent, timeout: float) -> Corrected:
    if len(sent.y) > limits.CORRECTIONS:
        raise TooLarge(f"A request may have {limits.CORRECTIONS:,} corrections. Send fewer.")
    given = dict(zip(sent.with_x, await _stored(service, model, sent), strict=True))
    by_id = {row: id for row, id in enumerate(sent.ids) if row not in given}
    if nameless := [row for row, id in by_id.items() if id is None]:
        raise Invalid("A correction needs an x or an id.", nameless[0])
    ids, held = [id for id in by_id.values() if id], {}
    if ids:
        await caught_up(model, timeout)
        held = await model.inspect(looks.inputs_of, ids)
    before = await model.current()

    def append(connection: Connection) -> tuple[int, int, Inputs]:
        row = model.lock(connection)
        spec, schema = read_spec(row.spec), read_schema(row.schema)
        check_room(row)
        if len(sent.y) > spec.memory.capacity:
            raise Conflict(
                f"Corrections are kept in the memory, whose capacity is {spec.memory.capacity:,}. "
                "Raise memory.capacity with PATCH."
            )
        if given:
            schema = schema.with_inputs(sent.inputs, spec)
        # What the memory holds stays out of the journal, in case it is being erased.
        journalled, predicted = dict(given), pending.find(connection, model.id, ids)
        for number, id in by_id.items():
            position, newer = held.get(id or "", (0, b""))[0], predicted.get(id or "")
            if newer and newer.form == schema.form and newer.position >= position:
                journalled[number] = newer.x
            elif not position:
                problem = f"No exemplar or prediction has the id {shown(id)}. Send its x too."
                raise NotFound(problem, number)
        stored = [journalled.get(n) or held[id or ""][1] for n, id in enumerate(sent.ids)]
        inputs = Inputs.from_stored(stored, schema.takes_records)
        schema, targets = schema.admit(Lesson(inputs, sent.y, sent.ids), spec)
        kept = list(map(journalled.get, range(len(stored))))
        entry = Corrections(targets, kept, sent.ids, sent.sender)
        last = journal.append(connection, row, [entry.draft()], schema.text, time.time())
        return last, row.stored + 1, inputs

    entry, position, inputs = await model.database.write_async(append)
    with once_queued():
        after = await model.reach(Goal(entry), timeout)
        changes = await asyncio.to_thread(_changes, inputs, before, after)
        await drop_emptied(model, timeout)
    if any(failure.first == position <= failure.last for failure in after.summary.set_aside):
        raise SetAside(f"The corrections could not be applied. {model.name}'s status says why.")
    return Corrected(changes)


async def _stored(service: Service, model: LiveModel, sent: Sent) -> list[bytes]:
    """The inputs that were sent, checked and in the form that the tables hold."""
    if not sent.with_x:
        return []
    row, inputs = await model.database.read_async(models.get, model.id), sent.inputs
    try:
        schema = await asyncio.to_thread(read_schema(row.schema).with_inputs, inputs, model.spec)
    except Invalid as error:
        raise error.among(sent.with_x) from None
    if model.spec.text.encoder:
        inputs = await embedded(service, model, schema, inputs)
    return await asyncio.to_thread(inputs.stored)


def _changes(inputs: Inputs, before: View, after: View) -> list[Change]:
    def answers(view: View) -> list[Any]:
        if view.predictor is None:
            return [None] * len(inputs)
        return view.answers(view.forecast(inputs))

    return list(map(Change, answers(before), answers(after)))
