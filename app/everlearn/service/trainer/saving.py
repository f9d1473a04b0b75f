"""Writing a checkpoint, in one transaction with whatever must be atomic with it."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.allocator import release_free_memory
from everlearn.service.model.entries import Address, Recover, Restore
from everlearn.service.model.state import read_summary
from everlearn.service.worker.messages import AUTOMATIC, BEFORE_RESTORE, Extras
from everlearn.store import (
    checkpoints,
    exemplars,
    journal,
    models,
    outcomes,
    parts,
    receipts,
    server,
    set_aside,
    snapshots,
)
from everlearn.store.database import Database
from everlearn.store.records import Checkpoint
from everlearn.store.snapshots import SnapshotRow

FIRST_SNAPSHOT_SECONDS, SNAPSHOT_SECONDS = 60.0, 600.0
KEPT_BEFORE_RESTORE = 5
KEPT_AUTOMATIC = {1: 3, 3600: 12, limits.DAY: 7}
"""The first automatic snapshot in each of the last so many periods of so many seconds."""


async def save(
    database: Database,
    model_id: int,
    epoch: int,
    checkpoint: Checkpoint,
    extras: Extras,
    snapshot: bytes | None,
) -> None:
    """Large weights are written ahead, a part at a time, so that other writers get their turns."""
    saved = checkpoint.saved

    def write_ahead(connection: Connection, number: int, part: bytes) -> None:
        models.lock_as_owner(connection, model_id, epoch)
        parts.add(connection, model_id, number, [part])

    for number, part in enumerate(saved.parts[:-1], saved.last_part + 1 - len(saved.parts)):
        await database.write_async(write_ahead, number, part)
    rest = checkpoint._replace(saved=saved._replace(parts=saved.parts[-1:]))
    await database.write_async(_commit, model_id, epoch, rest, extras, snapshot)


async def tidy(database: Database) -> None:
    """Give back the room that a spell of work took."""
    await database.shrink()
    await asyncio.to_thread(release_free_memory)


def next_snapshot_time(connection: Connection, model_id: int) -> float:
    kept = snapshots.every(connection, model_id)
    times = [row.created_at + SNAPSHOT_SECONDS for row in kept if row.kind == AUTOMATIC]
    return max(times, default=models.get(connection, model_id).created_at + FIRST_SNAPSHOT_SECONDS)


def _commit(
    connection: Connection,
    model_id: int,
    epoch: int,
    checkpoint: Checkpoint,
    extras: Extras,
    snapshot: bytes | None,
) -> None:
    model, now = models.lock_as_owner(connection, model_id, epoch), time.time()
    checkpoints.save(connection, model, checkpoint)
    receipts.keep_newest(connection, model_id, limits.RECEIPTS)
    summary, outcome = read_summary(checkpoint.summary), extras.outcome
    if extras.snapshot and snapshot:
        marked = summary.erased_since_rebuild
        row = SnapshotRow(checkpoint.entry, *extras.snapshot, now, summary.learned, marked)
        snapshots.keep(connection, model_id, row, checkpoint.saved._replace(state=snapshot))
    if (extras.snapshot or extras.whole_memory) and not restore_is_queued(connection, model_id):
        snapshots.remove(connection, model_id, list(expired(snapshots.every(connection, model_id))))
    if extras.erase is not None and erase(connection, model_id, extras.erase):
        outcome = {"found": True}
    if extras.set_aside is not None:
        set_aside.put(connection, model_id, checkpoint.entry, _json(extras.set_aside))
        set_aside.drop_before(connection, model_id, summary.set_aside[0].entry)
    if outcome is not None:
        outcomes.add(connection, model_id, checkpoint.entry, _json(outcome), now)


def restore_is_queued(connection: Connection, model_id: int) -> bool:
    """No snapshot may go while one is about to be restored."""
    kinds = Restore.kind(), Recover.kind()
    return any(journal.of_kind(connection, model_id, kind) for kind in kinds)


def expired(kept: list[SnapshotRow]) -> Iterator[int]:
    yield from [row.entry for row in kept if row.kind == BEFORE_RESTORE][:-KEPT_BEFORE_RESTORE]
    newest_first = [row for row in reversed(kept) if row.kind == AUTOMATIC]
    unwanted = {row.entry for row in newest_first}
    for period, count in KEPT_AUTOMATIC.items():
        first_in_period = {row.created_at // period: row.entry for row in newest_first}
        unwanted.difference_update(list(first_in_period.values())[:count])
    yield from unwanted


def erase(connection: Connection, model_id: int, address: Address) -> bool:
    found = exemplars.erase(connection, model_id, address)
    for entry, text in set_aside.every(connection, model_id).items():
        rows = msgspec.json.decode(text)
        others = [row for row in rows if (row["id"] or row["position"]) != address]
        if len(others) < len(rows):
            found = True
            set_aside.put(connection, model_id, entry, _json(others))
    snapshots.mark_erasure(connection, model_id)
    server.ask_for_scrub(connection)
    return found


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
