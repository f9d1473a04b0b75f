"""Commands that change a live model. Each is checked and journalled, then applied in its turn."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np
from sqlalchemy import Connection

from everlearn.service import limits, saving
from everlearn.service.applying import Outcome, find
from everlearn.service.entries import (
    Address,
    Command,
    Correct,
    Erase,
    Merge,
    Rebuild,
    Reconfigure,
    Recover,
    Rename,
    Restore,
    Retire,
    TakeSnapshot,
)
from everlearn.service.errors import Conflict, Damaged, Invalid, ModelFault, NotFound, SetAside
from everlearn.service.listing import Exemplar, class_number, exemplars_from
from everlearn.service.live import Goal, LiveModel
from everlearn.service.schema import Schema, read_schema, shown
from everlearn.service.spec import SpecChange, read_spec
from everlearn.service.state import State, read_stored, rows_from
from everlearn.store import journal, models, outcomes, pending, receipts, snapshots
from everlearn.store.models import ModelRow

By = Literal["id", "position"] | None
Prepare = Callable[[Connection, ModelRow, Schema], tuple[Command, Schema]]
"""Checks a command in the transaction that appends it, and gives the schema that follows it."""

NUMBER = re.compile("[0-9]{1,18}")
INFLUENCE = (
    "The weights keep what an exemplar taught them until POST /rebuild, which trains new ones from "
    "the memory alone and so also loses what only evicted exemplars taught."
)


async def look_up(model: LiveModel, where: str, by: By) -> Exemplar:
    row = await model.database.read_async(models.get, model.id)
    address = _address(where, by, read_schema(row.schema))
    await model.reach(Goal(row.entries), limits.WAIT_SECONDS)

    def look(state: State) -> Exemplar:
        if (slot := find(state, address)) is None:
            raise _not_held(where)
        return exemplars_from(rows_from(state.learner.held(np.array([slot]))), state.schema)[0]

    return await model.inspect(look)


async def correct(model: LiveModel, where: str, by: By, y: Any, timeout: float) -> Outcome:
    # Looking first keeps a mistyped id from adding its label as a class.
    held = await look_up(model, where, by)
    address = held.id or held.position

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        schema, targets = schema.with_answers([y], model.spec)
        return Correct(address, targets), schema

    if not (await _run(model, prepare, timeout))["found"]:
        raise _not_held(where)
    return {"corrected": address, "y": y}


async def erase(model: LiveModel, where: str, by: By, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        address = _address(where, by, schema)
        # Here and not in the trainer, or a label could still put it back in the journal.
        was_pending = isinstance(address, str) and pending.erase(connection, row.id, address)
        return Erase(address, was_pending), schema

    outcome = await _run(model, prepare, timeout)
    await asyncio.to_thread(model.database.scrub_if_due)  # in case the trainer's scrub failed
    if not outcome["found"]:
        raise NotFound(
            f"No exemplar {shown(where)} is held: it was never sent, or was evicted or erased "
            f"before, and nothing of it is stored. {INFLUENCE}"
        )
    return {"erased": where, "note": INFLUENCE}


async def rename(model: LiveModel, spelled: str, y: Any, timeout: float) -> Outcome:
    merged = False

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal merged
        number, label = class_number(schema, spelled), schema.label(y)
        into = schema.numbers.get(label, number)
        if merged := into != number:
            return Merge(number, into), schema.with_label(number, None)
        return Rename(), schema.with_label(number, label)

    await _run(model, prepare, timeout)
    return {"y": y, "merged": merged}


async def retire(model: LiveModel, spelled: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        number = class_number(schema, spelled)
        return Retire(number), schema.with_label(number, None)

    return {"retired": spelled, "dropped": (await _run(model, prepare, timeout))["dropped"]}


async def reconfigure(model: LiveModel, change: SpecChange, timeout: float) -> None:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        spec = read_spec(row.spec).changed(change)
        schema.check_capacity(spec)
        models.change(connection, row.id, spec=spec.model_dump_json())
        return Reconfigure(spec.model_dump_json()), schema

    await _run(model, prepare, timeout)


async def rebuild(model: LiveModel, timeout: float) -> Outcome:
    outcome = await _run(model, lambda _, row, schema: (Rebuild(), schema), timeout)
    if not outcome["held"]:
        raise Conflict("The memory is empty, so there is nothing to rebuild from. Nothing changed.")
    return {"rebuilt_from": outcome["held"]}


async def take_snapshot(model: LiveModel, note: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        kept = [
            each for each in snapshots.every(connection, row.id) if each.kind == saving.REQUESTED
        ]
        if len(kept) >= limits.SNAPSHOTS:
            raise Conflict(f"{limits.SNAPSHOTS} snapshots are kept, the limit. Delete one first.")
        return TakeSnapshot(note), schema

    return {"id": (await _run(model, prepare, timeout))["entry"]}


async def restore(model: LiveModel, id: str, timeout: float) -> Outcome:
    snapshot = _snapshot_number(id)

    def prepare(connection: Connection, row: ModelRow, now: Schema) -> tuple[Command, Schema]:
        if (found := snapshots.get(connection, row.id, snapshot)) is None:
            raise _no_snapshot(snapshot)
        kept, packed = found
        try:
            schema = read_schema(read_stored(packed).header.schema)
        except Damaged as error:
            raise Conflict(f"Snapshot {snapshot} is damaged ({error}). Restore another.") from None
        schema = replace(schema, numeric_ids=schema.numeric_ids or now.numeric_ids)
        receipts.forget_after(connection, row.id, kept.position)
        pending.unlabel_after(connection, row.id, kept.position)
        models.change(connection, row.id, fault=None)
        return (Recover if row.fault or model.fault else Restore)(snapshot), schema

    outcome = await _run(model, prepare, timeout)
    return {"restored": snapshot} | {
        name: outcome[name] for name in ("undone", "brought_back", "undo")
    }


async def delete_snapshot(model: LiveModel, id: str) -> Outcome:
    snapshot = _snapshot_number(id)

    def write(connection: Connection) -> None:
        models.get(connection, model.id, lock=True)
        if saving.restore_is_queued(connection, model.id):
            raise Conflict("A snapshot is being restored. Try again when that has finished.")
        if not snapshots.remove(connection, model.id, [snapshot]):
            raise _no_snapshot(snapshot)

    await model.database.write_async(write)
    return {"deleted": snapshot}


async def _run(model: LiveModel, prepare: Prepare, timeout: float) -> Outcome:
    def append(connection: Connection) -> ModelRow:
        row = models.get(connection, model.id, lock=True)
        command, schema = prepare(connection, row, read_schema(row.schema))
        if row.fault and not isinstance(command, Recover):
            raise ModelFault(row.fault)
        journal.append(connection, row, [command.draft()], schema.text, time.time())
        return models.get(connection, model.id)

    row = await model.database.write_async(append)
    model.hear(row)
    await model.reach(Goal(row.entries, checkpointed=True), timeout)
    outcome = await model.database.read_async(outcomes.get, model.id, row.entries)
    if outcome is None:
        raise SetAside(f"The change could not be applied. The status of {model.name} says why.")
    return msgspec.json.decode(outcome) | {"entry": row.entries}


def _address(where: str, by: By, schema: Schema) -> Address:
    is_number = NUMBER.fullmatch(where)
    if by == "position" and not is_number:
        raise Invalid(f"{shown(where)} is not a position.")
    if not where.isprintable():
        raise Invalid("An id has no control characters.")
    is_position = by == "position" or (by is None and is_number and not schema.numeric_ids)
    return int(where) if is_position else where


def _not_held(where: str) -> NotFound:
    return NotFound(
        f"The memory does not hold exemplar {shown(where)}. One that has an id is found only by "
        "its id. One that was evicted can be corrected by teaching it again."
    )


def _snapshot_number(id: str) -> int:
    if not NUMBER.fullmatch(id):
        raise _no_snapshot(id)
    return int(id)


def _no_snapshot(id: int | str) -> NotFound:
    return NotFound(f"There is no snapshot {shown(id)}. GET /snapshots lists those kept.")
