"""Taking, restoring and deleting snapshots."""

import re
from contextlib import suppress

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection

from everlearn import limits
from everlearn.answers import Restored, RestorePreview
from everlearn.service.errors import Conflict, Damaged, NotFound, shown
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import Command, Restore, TakeSnapshot, all_tallies
from everlearn.service.model.parts import joined
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import Header, read_summary
from everlearn.service.model.tally import Tally, restoring
from everlearn.service.requests import reports
from everlearn.service.requests.commands import run
from everlearn.service.trainer import saving
from everlearn.service.worker.applying import Outcome
from everlearn.service.worker.messages import REQUESTED
from everlearn.store import journal, models, parts, pending, snapshots
from everlearn.store.database import Unavailable
from everlearn.store.models import ModelRow
from everlearn.store.snapshots import SnapshotRow

NUMBER = re.compile("[0-9]{1,18}")


async def preview(model: LiveModel, id: str) -> RestorePreview:
    def read(connection: Connection) -> RestorePreview:
        header, row = checked_header(connection, model.id, number), models.get(connection, model.id)
        kept = require_snapshot(connection, model.id, number)
        is_ahead = view and view.entry > row.checkpointed
        summary = view.summary if view and is_ahead else read_summary(row.summary)
        _, outcome = restoring(
            all_tallies(Tally(row.stored, summary.undone), summary.tallies),
            all_tallies(header.progress.rows, header.progress.tallies),
        )
        now, then = read_schema(row.schema), read_schema(header.schema)
        shelved, unshelved = _pending_rows(connection, model.id, now, then)
        return RestorePreview(
            **asdict(reports.described(kept)),
            reversed=outcome["reversed"] | {"pending_rows": shelved},
            reinstated=outcome["reinstated"] | {"pending_rows": unshelved},
            classes_lost=[label for label in now.numbers if label not in then.numbers],
            classes_regained=[label for label in then.numbers if label not in now.numbers],
        )

    number, view = _number(id), model.view
    return await model.database.read_at_length(read)


def _pending_rows(connection: Connection, model_id: int, now: Schema, then: Schema) -> list[int]:
    """How many pending rows a restore would make unreadable, and how many readable again."""
    differ = now.form != then.form
    return [pending.count(connection, model_id, each.form) if differ else 0 for each in (now, then)]


async def take(model: LiveModel, note: str, timeout: float) -> Outcome:
    def prepare(connection: Connection, row: ModelRow, schema: Schema) -> tuple[Command, Schema]:
        kept = sum(each.kind == REQUESTED for each in snapshots.every(connection, row.id))
        queued = journal.of_kind(connection, row.id, TakeSnapshot.kind())
        if kept + len(queued) >= limits.SNAPSHOTS:
            raise Conflict(f"{limits.SNAPSHOTS} snapshots are kept, the limit. Delete one first.")
        return TakeSnapshot(note), schema

    return {"id": (await run(model, prepare, timeout))["entry"]}


async def restore(model: LiveModel, id: str, timeout: float) -> Restored:
    snapshot, shelved, unshelved = _number(id), 0, 0
    header = await model.database.read_at_length(checked_header, model.id, snapshot)

    def prepare(connection: Connection, row: ModelRow, now: Schema) -> tuple[Command, Schema]:
        nonlocal shelved, unshelved
        require_snapshot(connection, row.id, snapshot)
        schema = read_schema(header.schema).after(now)
        shelved, unshelved = _pending_rows(connection, row.id, now, schema)
        undone = msgspec.json.encode(header.progress.rows.restored_at(row.stored).undone).decode()
        models.change(connection, row.id, fault=None, undone=undone)
        return Restore(snapshot), schema

    outcome = await run(model, prepare, timeout)
    with suppress(Unavailable):  # a recovery may have done erasures, but the restore is done anyway
        await model.database.scrub_if_due()
    return Restored(
        restored=snapshot,
        undo=outcome["undo"],
        undone=outcome["reversed"]["rows"],
        brought_back=outcome["reinstated"]["rows"],
        reversed=outcome["reversed"] | {"pending_rows": shelved},
        reinstated=outcome["reinstated"] | {"pending_rows": unshelved},
        left_out=outcome["left_out"],
    )


async def delete(model: LiveModel, id: str) -> Outcome:
    def write(connection: Connection) -> None:
        if read_spec(model.lock(connection).spec).pinned_snapshot == _number(id):
            raise Conflict(f'Snapshot {id} is being served. PATCH {{"serving": "live"}} first.')
        if saving.is_snapshot_awaited(connection, model.id):
            raise Conflict("A snapshot is being restored or pinned. Try again in a moment.")
        if not snapshots.remove(connection, model.id, [_number(id)]):
            raise _missing(id)

    await model.database.write_to_free(write)
    return {"deleted": _number(id)}


def require_snapshot(connection: Connection, model_id: int, id: int) -> SnapshotRow:
    for row in snapshots.every(connection, model_id):
        if row.entry == id:
            return row
    raise _missing(str(id))


def checked_header(connection: Connection, model_id: int, id: int) -> Header:
    """A restore cannot be skipped once it is queued, so its weights must be known to be whole."""
    if (kept := snapshots.get(connection, model_id, id)) is None:
        raise _missing(str(id))
    try:
        return joined(parts.filled(connection, model_id, kept.saved)).header
    except Damaged as error:
        raise Conflict(f"Snapshot {id} is damaged ({error}). Restore another.") from None


def _number(id: str) -> int:
    if not NUMBER.fullmatch(id):
        raise _missing(id)
    return int(id)


def _missing(id: str) -> NotFound:
    return NotFound(
        f"There is no snapshot {shown(id)}. The list of snapshots has those that are kept."
    )
