"""Corrections: when the request is answered, each input gets the answer that it was given."""

import asyncio
import time
from typing import Any

from sqlalchemy import Connection

from everlearn import limits
from everlearn.answers import Change, Corrected
from everlearn.service.errors import Conflict, Invalid, NotFound, SetAside, TooLarge, shown
from everlearn.service.intake import check_room
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.checking import admit, with_inputs
from everlearn.service.model.entries import CorrectRows
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.schema import read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.model.view import View
from everlearn.service.requests.commands import once_queued
from everlearn.service.requests.mending import caught_up, drop_emptied
from everlearn.service.requests.teaching import embedded
from everlearn.service.service import Service
from everlearn.service.worker import looks
from everlearn.store import journal, models, pending


async def correct(service: Service, model: LiveModel, rows: Rows, timeout: float) -> Corrected:
    if len(rows) > limits.CORRECTIONS:
        raise TooLarge(f"A request may have {limits.CORRECTIONS:,} corrections. Send fewer.")
    every_id = list(rows.ids or [None] * len(rows))
    given = dict(zip(rows.with_x, await _stored(service, model, rows), strict=True))
    by_id = {row: id for row, id in enumerate(every_id) if row not in given}
    if nameless := [row for row, id in by_id.items() if id is None]:
        raise Invalid("A correction needs an x or an id.", nameless[0])
    ids, held = [id for id in by_id.values() if id], {}
    if ids:
        await caught_up(model, timeout)
        held = await model.inspect(looks.inputs_of, ids)
    before = await model.current()

    def append(connection: Connection) -> tuple[int, int, RawInputs]:
        row = model.lock(connection)
        spec, schema = read_spec(row.spec), read_schema(row.schema)
        check_room(row)
        if len(rows) > spec.memory.capacity:
            raise Conflict(
                f"Corrections are kept in the memory, whose capacity is {spec.memory.capacity:,}. "
                "Raise memory.capacity with PATCH."
            )
        if given:
            schema = with_inputs(schema, rows.inputs, spec)
        # An id takes its x from its newest prediction, or else from the memory. One from the
        # memory is not copied into the journal, in case it is being erased.
        journalled, predicted = dict(given), pending.find(connection, model.id, ids)
        for number, id in by_id.items():
            position, newer = held.get(id or "", (0, b""))[0], predicted.get(id or "")
            if newer and newer.form == schema.form and newer.position >= position:
                journalled[number] = newer.x
            elif not position:
                problem = f"No exemplar or prediction has the id {shown(id)}. Send its x too."
                raise NotFound(problem, number)
        stored = [journalled.get(n) or held[id or ""][1] for n, id in enumerate(every_id)]
        inputs = RawInputs.from_stored(stored, schema.takes_records)
        schema, targets = admit(schema, Rows(inputs, rows.y, every_id), spec)
        kept = list(map(journalled.get, range(len(stored))))
        entry = CorrectRows(targets, kept, every_id, rows.sender)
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


async def _stored(service: Service, model: LiveModel, rows: Rows) -> list[bytes]:
    """The inputs that were sent, checked and in the form that the tables hold."""
    if not rows.with_x:
        return []
    row, inputs = await model.database.read_async(models.get, model.id), rows.inputs
    try:
        schema = await asyncio.to_thread(with_inputs, read_schema(row.schema), inputs, model.spec)
    except Invalid as error:
        raise error.among(rows.with_x) from None
    if model.spec.text.encoder:
        inputs = await embedded(service, model, schema, inputs)
    return await asyncio.to_thread(inputs.stored)


def _changes(inputs: RawInputs, before: View, after: View) -> list[Change]:
    def answers(view: View) -> list[Any]:
        if view.predictor is None:
            return [None] * len(inputs)
        return view.answers(view.forecast(inputs))

    return list(map(Change, answers(before), answers(after)))
