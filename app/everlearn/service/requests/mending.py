"""Commands that change a live model. Each is checked and journalled, then applied in its turn."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, Literal

import msgspec
from sqlalchemy import Connection

from everlearn.answers import Erased, Exemplar, Undone
from everlearn.service.errors import Conflict, Invalid, NotFound, shown
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.checking import (
    as_label,
    check_assumption,
    check_capacity,
    listed,
    with_answers,
)
from everlearn.service.model.entries import (
    Address,
    Command,
    Correct,
    CorrectRows,
    Erase,
    Merge,
    PinSnapshot,
    Rebuild,
    Reconfigure,
    Rename,
    Retire,
    Undo,
)
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import Pin, SpecChange, read_spec
from everlearn.service.model.tally import Runs, Tally
from everlearn.service.requests.commands import once_queued, run
from everlearn.service.requests.snapshots import NUMBER, checked_header, require_snapshot
from everlearn.service.service import scrub
from everlearn.service.trainer.backlog import LEARNING
from everlearn.service.worker import looks
from everlearn.service.worker.applying import Outcome
from everlearn.store import journal, models, pending
from everlearn.store.models import ModelRow

By = Literal["id", "position"]

LEARNING_OR_CORRECTING = LEARNING | {CorrectRows.kind()}
INFLUENCE = (
    "The weights keep what an exemplar taught them until POST /rebuild, which trains new ones from "
    "the memory alone and so also loses what only evicted exemplars taught."
)


async def caught_up(model: LiveModel, timeout: float) -> None:
    row = await model.database.read_async(models.get, model.id)
    await model.reach(Goal(row.entries), timeout)


async def drop_emptied(model: LiveModel, timeout: float, *, any_size: bool = False) -> None:
    """Remove small classes that have no exemplars left, such as one that a typo started."""
    if model.spec.task == "regression":
        return
    position, numbers = await model.inspect(looks.emptied, any_size)
    seen = (await model.current()).schema

    def prepare(
        number: int, connection: Connection, row: ModelRow, schema: Schema
    ) -> tuple[Command, Schema]:
        has_commands = not set(journal.kinds(connection, row.id).values()) <= LEARNING_OR_CORRECTING
        is_same = schema.numbers_by_serial.get(seen.serials[number]) == number
        if row.stored != position or has_commands or not is_same:
            raise Conflict("It may have been given rows since.")
        return Retire(number), schema.without_a_trace(number)

    with suppress(Conflict):
        for number in numbers:
            await run(model, partial(prepare, number), timeout)


async def look_up(model: LiveModel, where: str, by: By | None, timeout: float = 60) -> Exemplar:
    """Without `by`, it guesses whether digits are an id or a position. Changes never guess."""
    row = await model.database.read_async(models.get, model.id)
    is_position = NUMBER.fullmatch(where) and not read_schema(row.schema).numeric_ids
    address = _address(where, by or ("position" if is_position else "id"))
    await caught_up(model, timeout)
    if held := await model.inspect(looks.exemplar, address):
        return held
    raise NotFound(f"{_not_held(address)} An evicted exemplar can be taught again.")


async def correct(model: LiveModel, where: str, by: By, y: Any, timeout: float) -> Outcome:
    # Looking first keeps a mistyped id from adding its label as a class.
    held = await look_up(model, where, by, timeout)
    address = held.id or held.position

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal y
        schema, targets = with_answers(schema, [y], model.spec)
        y = y if schema.outputs else schema.answers(targets)[0]  # as its class spells it
        return Correct(address, targets), schema

    if not (await run(model, prepare, timeout))["applied"]:
        raise NotFound(_not_held(address))
    with once_queued():
        await drop_emptied(model, timeout)
    return {"corrected": address, "y": y}


async def erase(model: LiveModel, ids: Sequence[str], timeout: float) -> Erased:
    ids = list(dict.fromkeys(ids))
    found = await _erase(model, ids, timeout)
    erased, missing = [id for id in ids if id in found], [id for id in ids if id not in found]
    return Erased(erased, missing, INFLUENCE)


async def _erase(model: LiveModel, addresses: Sequence[Address], timeout: float) -> set[Address]:
    """Returns those that were held anywhere."""
    found = set[Address]()

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        # Pending rows go now, or a late label could teach one while the erasure is queued.
        ids = [address for address in addresses if isinstance(address, str)]
        found.update(pending.erase(connection, row.id, ids))
        return Erase(list(addresses)), schema

    outcome = await run(model, prepare, timeout, frees=True)
    found.update(compress(addresses, outcome["found"]))
    await scrub(model.database, "The erasure is applied")
    return found


async def erase_one(model: LiveModel, where: str, by: By, timeout: float) -> Outcome:
    address = _address(where, by)
    if not await _erase(model, [address], timeout):
        raise NotFound(f"{_not_held(address)} {INFLUENCE}")
    return {"erased": address, "note": INFLUENCE}


async def rename(model: LiveModel, spelled: str, y: Any, timeout: float) -> Outcome:
    merged = False

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        nonlocal merged, y
        number, label = schema.class_number(spelled), as_label(schema, y)
        into = schema.number_of(label)
        if into is not None and into != number:
            merged, y = True, schema.labels[into]
            return Merge(number, into), schema.with_merge(number, into)
        y = label if into == number else listed(label, read_spec(row.spec))
        return Rename(), schema.with_label(number, y)

    await run(model, prepare, timeout)
    return {"y": y, "merged": merged}


async def retire(model: LiveModel, spelled: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        number = schema.class_number(spelled)
        return Retire(number), schema.with_label(number, None)

    return {"retired": spelled, "dropped": (await run(model, prepare, timeout))["dropped"]}


async def reconfigure(model: LiveModel, change: SpecChange, timeout: float) -> None:
    if pin := change.serving if isinstance(change.serving, Pin) else None:
        header = await model.database.read_at_length(checked_header, model.id, pin.snapshot)
        if not header.progress.learned:
            raise Conflict(f"Snapshot {pin.snapshot} had learned nothing, so it cannot be served.")

    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        spec = read_spec(row.spec).changed(change, schema.numbers)
        check_capacity(schema, spec)
        if change.late_labels:
            check_assumption(schema, spec)
        models.change(connection, row.id, spec=spec.model_dump_json())
        if pin:
            require_snapshot(connection, row.id, pin.snapshot)
            return PinSnapshot(spec.model_dump_json(), pin.snapshot), schema
        return Reconfigure(spec.model_dump_json()), schema

    await run(model, prepare, timeout)


async def rebuild(model: LiveModel, timeout: float) -> Outcome:
    outcome = await run(model, lambda _, row, schema: (Rebuild(), schema), timeout)
    if not outcome["applied"]:
        raise Conflict("The memory is empty, so there is nothing to rebuild from. Nothing changed.")
    return {"rebuilt_from": outcome["held"]}


async def undo(model: LiveModel, first: int, last: int, timeout: float) -> Undone:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        if not first <= last <= row.stored:
            raise Invalid(f"from and to must be in order, and within the {row.stored:,} rows sent.")
        if not read_spec(row.spec).memory.capacity:
            raise Conflict("With no memory there is nothing to retrain from. Restore a snapshot.")
        undone = Tally(row.stored, msgspec.json.decode(row.undone, type=Runs)).without(first, last)
        models.change(connection, row.id, undone=msgspec.json.encode(undone.undone).decode())
        return Undo(first, last), schema

    outcome = await run(model, prepare, timeout)
    with once_queued():
        await drop_emptied(model, timeout, any_size=True)
    return msgspec.convert(outcome, Undone)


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
