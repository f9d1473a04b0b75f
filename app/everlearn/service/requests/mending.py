"""Commands that change a live model. Each is checked and journalled, then applied in its turn."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection

from everlearn.service.errors import Conflict, Invalid, NotFound, OutOfTime, ServerFault
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.entries import (
    Address,
    Command,
    Correct,
    Erase,
    Merge,
    Rebuild,
    Reconfigure,
    Rename,
    Retire,
)
from everlearn.service.model.rows import Exemplar
from everlearn.service.model.schema import Schema, read_schema, shown
from everlearn.service.model.spec import SpecChange, read_spec
from everlearn.service.requests.commands import run
from everlearn.service.service import scrub
from everlearn.service.worker import looks
from everlearn.service.worker.applying import Outcome
from everlearn.store import models, pending
from everlearn.store.models import ModelRow

By = Literal["id", "position"]

NUMBER = re.compile("[0-9]{1,18}")
INFLUENCE = (
    "The weights keep what an exemplar taught them until POST /rebuild, which trains new ones from "
    "the memory alone and so also loses what only evicted exemplars taught."
)


class Erased(Struct):
    erased: list[Address]
    missing: list[Address]
    """Nothing was held under these. No file holds anything of them either."""
    note: str


async def look_up(model: LiveModel, where: str, by: By | None, timeout: float = 60) -> Exemplar:
    """Only looking may guess whether digits are an id or a position."""
    row = await model.database.read_async(models.get, model.id)
    is_position = NUMBER.fullmatch(where) and not read_schema(row.schema).numeric_ids
    address = _address(where, by or ("position" if is_position else "id"))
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
        nonlocal y
        schema, targets = schema.with_answers([y], model.spec)
        y = y if schema.outputs else schema.answers(targets)[0]  # as its class spells it
        return Correct(address, targets), schema

    if not (await run(model, prepare, timeout))["applied"]:
        raise NotFound(_not_held(address))
    return {"corrected": address, "y": y}


async def erase(model: LiveModel, addresses: Sequence[Address], timeout: float) -> Erased:
    addresses, found = list(dict.fromkeys(addresses)), set[Address]()

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        # Here and not in the trainer, or a label could still put one back in the journal.
        ids = [address for address in addresses if isinstance(address, str)]
        found.update(pending.erase(connection, row.id, ids))
        return Erase(list(addresses)), schema

    outcome = await run(model, prepare, timeout, frees=True)
    found.update(compress(addresses, outcome["found"]))
    await scrub(model.database, "The erasure is applied")
    erased = [address for address in addresses if address in found]
    return Erased(erased, [address for address in addresses if address not in found], INFLUENCE)


async def erase_one(model: LiveModel, where: str, by: By, timeout: float) -> Outcome:
    address = _address(where, by)
    if (await erase(model, [address], timeout)).missing:
        raise NotFound(f"{_not_held(address)} {INFLUENCE}")
    return {"erased": address, "note": INFLUENCE}


async def rename(model: LiveModel, spelled: str, y: Any, timeout: float) -> Outcome:
    merged = False

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal merged, y
        number, label = schema.class_number(spelled), schema.label(y)
        into = schema.number_of(label)
        if into is not None and into != number:
            merged, y = True, schema.labels[into]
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
    if not outcome["applied"]:
        raise Conflict("The memory is empty, so there is nothing to rebuild from. Nothing changed.")
    return {"rebuilt_from": outcome["held"]}


def _address(where: str, by: By) -> Address:
    if by == "position" and not NUMBER.fullmatch(where):
        raise Invalid(f"{shown(where)} is not a position.")
    if not where.isprintable():
        raise Invalid("An id has no control characters.")
    return int(where) if by == "position" else where


def _not_held(address: Address) -> str:
    if isinstance(address, int):
        return (
            f"No exemplar without an id is held at position {address}. One that has an id is "
            "addressed by it, and a repeat is held at the position where it first came."
        )
    hint = " For a position, add ?by=position." if NUMBER.fullmatch(address) else ""
    return f"No exemplar with the id {shown(address)} is held.{hint}"
