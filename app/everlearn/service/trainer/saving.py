"""Writing a checkpoint, in one transaction with whatever must be atomic with it."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection

from everlearn import limits
from everlearn.service.allocator import release_free_memory
from everlearn.service.clock import clock
from everlearn.service.model.entries import NEED_A_SNAPSHOT, RESTORES, Address
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import read_summary
from everlearn.service.worker.messages import AUTOMATIC, BEFORE_RESTORE, BEFORE_UNDO, Extras
from everlearn.store import (
    checkpoints,
    exemplars,
    journal,
    models,
    outcomes,
    parts,
    receipts,
    server_values,
    set_aside,
    snapshots,
)
from everlearn.store.database import Database
from everlearn.store.models import ModelRow
from everlearn.store.snapshots import SnapshotRow
from everlearn.store.types import Checkpoint

FIRST_SNAPSHOT_SECONDS, SNAPSHOT_SECONDS = 60.0, 600.0
REVERSING, KEPT_REVERSING = (BEFORE_RESTORE, BEFORE_UNDO), 5
KEPT_AUTOMATIC = {1: 3, 3600: 12, limits.DAY: 7}
"""The first automatic snapshot in each of the last so many periods of so many seconds."""

Lock = Callable[[Connection], ModelRow]
"""Locks the model's row, or raises if the checkpoint may no longer be written."""


async def save(
    database: Database,
    lock: Lock,
    checkpoint: Checkpoint,
    extras: Extras,
    snapshot: bytes | None,
) -> None:
    """Large weights are written ahead, a part at a time, so that other writers get their turns."""
    saved = checkpoint.saved
    write = database.write_to_free if extras.erasures else database.write_async

    def write_ahead(connection: Connection, number: int, part: bytes) -> None:
        parts.add(connection, lock(connection).id, number, [part])

    for number, part in enumerate(saved.parts[:-1], saved.last_part + 1 - len(saved.parts)):
        await write(write_ahead, number, part)
    rest = checkpoint._replace(saved=saved._replace(parts=saved.parts[-1:]))
    await write(_commit, lock, rest, extras, snapshot)


async def tidy(database: Database) -> None:
    """Give back the disk space and memory that a spell of work took."""
    await database.shrink()
    await asyncio.to_thread(release_free_memory)


def next_snapshot_time(connection: Connection, model_id: int) -> float:
    kept = snapshots.every(connection, model_id)
    times = [row.created_at + SNAPSHOT_SECONDS for row in kept if row.kind == AUTOMATIC]
    first = models.get(connection, model_id).created_at + FIRST_SNAPSHOT_SECONDS
    return times[-1] if times else first


def is_snapshot_due(due: float, stored_at: float) -> bool:
    """Whether to snapshot before learning rows `stored_at`. A fast clock may have set either."""
    now = time.time()
    return min(stored_at, now) >= due or due > now + 2 * SNAPSHOT_SECONDS


def _commit(
    connection: Connection,
    lock: Lock,
    checkpoint: Checkpoint,
    extras: Extras,
    snapshot: bytes | None,
) -> None:
    model, entry, saved = lock(connection), checkpoint.entry, checkpoint.saved
    checkpoints.save(connection, model, checkpoint)
    receipts.keep_newest(connection, model.id, limits.RECEIPTS)
    summary = read_summary(checkpoint.summary)
    if extras.snapshot and snapshot:
        marked = summary.erased_since_rebuild
        row = SnapshotRow(entry, *extras.snapshot, time.time(), summary.learned, marked)
        row = row._replace(size=summary.size, summary=checkpoint.summary)
        exact = saved.state if row.kind in REVERSING else None
        snapshots.keep(connection, model.id, row, saved._replace(state=snapshot), exact)
    if (extras.snapshot or extras.whole_memory) and not is_snapshot_awaited(connection, model.id):
        unwanted = set(expired(snapshots.every(connection, model.id)))
        snapshots.remove(connection, model.id, unwanted - {read_spec(model.spec).pinned_snapshot})
    if extras.erasures:
        erase(connection, model.id, extras.erasures)
    if extras.set_aside is not None:
        set_aside.put(connection, model.id, entry, _json(extras.set_aside))
        set_aside.drop_before(connection, model.id, summary.set_aside[0].entry)
    if extras.outcome is not None:
        outcomes.add(connection, model.id, entry, _json(extras.outcome), clock.latest())


def last_queued_restore(connection: Connection, model_id: int) -> int:
    """The entry of the newest restore in the journal, or 0."""
    kinds = journal.kinds(connection, model_id)
    return max((entry for entry, kind in kinds.items() if kind in RESTORES), default=0)


def is_snapshot_awaited(connection: Connection, model_id: int) -> bool:
    """No snapshot may go while one is about to be restored or pinned."""
    return not NEED_A_SNAPSHOT.isdisjoint(journal.kinds(connection, model_id).values())


def expired(kept: list[SnapshotRow]) -> Iterator[int]:
    yield from [row.entry for row in kept if row.kind in REVERSING][:-KEPT_REVERSING]
    newest_first = [row for row in reversed(kept) if row.kind == AUTOMATIC]
    unwanted = {row.entry for row in newest_first}
    for period, count in KEPT_AUTOMATIC.items():
        first_in_period = {row.created_at // period: row.entry for row in newest_first}
        unwanted.difference_update(list(first_in_period.values())[:count])
    yield from unwanted


def erase(
    connection: Connection, model_id: int, erasures: Mapping[int, Mapping[Address, bool]]
) -> None:
    """Erase from all that is stored. An outcome lists what was found by order, to keep no id."""
    addresses = {address for erasure in erasures.values() for address in erasure}
    found = exemplars.erase(connection, model_id, list(addresses))
    for entry, text in set_aside.every(connection, model_id).items():
        rows = [(row["id"] or row["position"], row) for row in msgspec.json.decode(text)]
        if among := addresses.intersection(address for address, _ in rows):
            found |= among
            others = [row for address, row in rows if address not in among]
            set_aside.put(connection, model_id, entry, _json(others))
    snapshots.mark_erasure(connection, model_id)
    server_values.ask_for_scrub(connection)
    for entry, erasure in erasures.items():
        outcome = {"found": [held or address in found for address, held in erasure.items()]}
        outcomes.add(connection, model_id, entry, _json(outcome), clock.latest())


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
