"""Taking, restoring and deleting snapshots."""

from contextlib import suppress
from typing import cast

import msgspec
from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.errors import Conflict, Damaged, NotFound
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import (
    Command,
    Erase,
    Recover,
    Restore,
    TakeSnapshot,
    read_entry,
)
from everlearn.service.model.parts import joined
from everlearn.service.model.schema import Schema, read_schema, shown
from everlearn.service.model.state import FORMAT, read_stored
from everlearn.service.requests.mending import NUMBER, run
from everlearn.service.trainer import saving
from everlearn.service.worker.applying import Outcome
from everlearn.service.worker.messages import REQUESTED
from everlearn.store import checkpoints, journal, models, pending, snapshots
from everlearn.store.models import ModelRow


async def take(model: LiveModel, note: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        kept = sum(each.kind == REQUESTED for each in snapshots.every(connection, row.id))
        queued = journal.of_kind(connection, row.id, TakeSnapshot.kind())
        if kept + len(queued) >= limits.SNAPSHOTS:
            raise Conflict(f"{limits.SNAPSHOTS} snapshots are kept, the limit. Delete one first.")
        return TakeSnapshot(note), schema

    return {"id": (await run(model, prepare, timeout))["entry"]}


async def restore(model: LiveModel, id: str, timeout: float) -> Outcome:
    snapshot = _number(id)

    def prepare(connection: Connection, row: ModelRow, now: Schema) -> tuple[Command, Schema]:
        if (found := snapshots.get(connection, row.id, snapshot)) is None:
            raise _missing(id)
        try:
            header = read_stored(found[1].state).header
        except Damaged as error:
            raise Conflict(f"Snapshot {id} is damaged ({error}). Restore another.") from None
        schema = read_schema(header.schema).after(now)
        if schema.form != now.form:
            pending.erase_all(connection, row.id)  # they could never be taught
        undone = msgspec.json.encode(header.progress.undone_up_to(row.stored)).decode()
        models.change(connection, row.id, fault=None, undone=undone)
        if not (row.fault or model.fault or _is_damaged(connection, row.id)):
            return Restore(snapshot), schema
        # Recovery skips the journal, but an erasure in it has been promised.
        for payload in journal.of_kind(connection, row.id, Erase.kind()).values():
            with suppress(Damaged):
                saving.erase(connection, row.id, cast(Erase, read_entry(payload)).address)
        return Recover(snapshot), schema

    outcome = await run(model, prepare, timeout)
    await model.database.scrub_if_due()
    return {"restored": snapshot} | {
        key: outcome[key] for key in ("undone", "brought_back", "undo")
    }


async def delete(model: LiveModel, id: str) -> Outcome:
    def write(connection: Connection) -> None:
        models.get(connection, model.id, lock=True)
        if saving.restore_is_queued(connection, model.id):
            raise Conflict("A snapshot is being restored. Try again when that has finished.")
        if not snapshots.remove(connection, model.id, [_number(id)]):
            raise _missing(id)

    await model.database.write_async(write)
    return {"deleted": _number(id)}


def _is_damaged(connection: Connection, model_id: int) -> bool:
    try:
        return joined(checkpoints.load(connection, model_id)[1]).header.format != FORMAT
    except Damaged:
        return True


def _number(id: str) -> int:
    if not NUMBER.fullmatch(id):
        raise _missing(id)
    return int(id)


def _missing(id: str) -> NotFound:
    return NotFound(f"There is no snapshot {shown(id)}. GET /snapshots lists those kept.")
