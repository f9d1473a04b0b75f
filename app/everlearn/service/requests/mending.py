"""Commands that change a live model. Each is checked and journalled, then applied in its turn."""

import re
import time
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection

from everlearn.service.errors import (
    Conflict,
    Invalid,
    ModelFault,
    NotFound,
    OutOfTime,
    ServerFault,
    SetAside,
)
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.entries import (
    Address,
    Command,
    Correct,
    Erase,
    Merge,
    Rebuild,
    Reconfigure,
    Recover,
    Rename,
    Retire,
)
from everlearn.service.model.rows import Exemplar
from everlearn.service.model.schema import Schema, read_schema, shown
from everlearn.service.model.spec import SpecChange, read_spec
from everlearn.service.worker import looks
from everlearn.service.worker.applying import Outcome
from everlearn.store import journal, models, outcomes, pending
from everlearn.store.models import ModelRow

By = Literal["id", "position"] | None
Prepare = Callable[[Connection, ModelRow, Schema], tuple[Command, Schema]]
"""Checks a command in the transaction that appends it, and gives the schema that follows it."""

NUMBER = re.compile("[0-9]{1,18}")
INFLUENCE = (
    "The weights keep what an exemplar taught them until POST /rebuild, which trains new ones from "
    "the memory alone and so also loses what only evicted exemplars taught."
)


async def look_up(model: LiveModel, where: str, by: By, timeout: float = 60) -> Exemplar:
    row = await model.database.read_async(models.get, model.id)
    address = _address(where, by, read_schema(row.schema))
    try:
        await model.reach(Goal(row.entries), timeout)
    except OutOfTime:  # not 202, which would promise a correction that is not journalled yet
        raise ServerFault("The model is still learning earlier exemplars. Try again.") from None

    if held := await model.inspect(looks.exemplar, address):
        return held
    raise NotFound(f"{_not_held(address)} An evicted exemplar can be taught again.")


async def correct(model: LiveModel, where: str, by: By, y: Any, timeout: float) -> Outcome:
    # Looking first keeps a mistyped id from adding its label as a class.
    held = await look_up(model, where, by, timeout)
    address = held.id or held.position

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        schema, targets = schema.with_answers([y], model.spec)
        return Correct(address, targets), schema

    if not (await run(model, prepare, timeout))["found"]:
        raise NotFound(_not_held(address))
    return {"corrected": address, "y": y}


async def erase(model: LiveModel, where: str, by: By, timeout: float) -> Outcome:
    address: Address = where

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal address
        address = _address(where, by, schema)
        # Here and not in the trainer, or a label could still put it back in the journal.
        was_pending = isinstance(address, str) and pending.erase(connection, row.id, address)
        return Erase(address, was_pending), schema

    outcome = await run(model, prepare, timeout)
    await model.database.scrub_if_due()  # erasures that overlap share one
    if not outcome["found"]:
        raise NotFound(f"{_not_held(address)} {INFLUENCE}")
    return {"erased": address, "note": INFLUENCE}


async def rename(model: LiveModel, spelled: str, y: Any, timeout: float) -> Outcome:
    merged = False

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal merged
        number, label = schema.class_number(spelled), schema.label(y)
        into = schema.numbers.get(label, number)
        if merged := into != number:
            return Merge(number, into), schema.with_merge(number, into)
        return Rename(), schema.with_label(number, label)

    await run(model, prepare, timeout)
    return {"y": y, "merged": merged}


async def retire(model: LiveModel, spelled: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        number = schema.class_number(spelled)
        return Retire(number), schema.with_label(number, None)

    return {"retired": spelled, "dropped": (await run(model, prepare, timeout))["dropped"]}


async def reconfigure(model: LiveModel, change: SpecChange, timeout: float) -> None:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        spec = read_spec(row.spec).changed(change)
        schema.check_capacity(spec)
        models.change(connection, row.id, spec=spec.model_dump_json())
        return Reconfigure(spec.model_dump_json()), schema

    await run(model, prepare, timeout)


async def rebuild(model: LiveModel, timeout: float) -> Outcome:
    outcome = await run(model, lambda _, row, schema: (Rebuild(), schema), timeout)
    if not outcome["held"]:
        raise Conflict("The memory is empty, so there is nothing to rebuild from. Nothing changed.")
    return {"rebuilt_from": outcome["held"]}


async def run(model: LiveModel, prepare: Prepare, timeout: float) -> Outcome:
    """Journal a command, and wait until it is applied and checkpointed."""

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


def _not_held(address: Address) -> str:
    if isinstance(address, int):
        return (
            f"No exemplar without an id is held at position {address}. One that has an id is "
            "addressed by it, and a repeat is held at the position where it first came."
        )
    hint = " For a position, add ?by=position." if NUMBER.fullmatch(address) else ""
    return f"No exemplar with the id {shown(address)} is held.{hint}"
