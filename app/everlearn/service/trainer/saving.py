"""The one transaction that writes a checkpoint, with whatever must be atomic with it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.model.entries import Address, Recover, Restore
from everlearn.service.model.state import Progress
from everlearn.service.trainer.applying import Outcome
from everlearn.store import (
    checkpoints,
    exemplars,
    journal,
    models,
    outcomes,
    receipts,
    server,
    set_aside,
    snapshots,
)
from everlearn.store.checkpoints import Checkpoint
from everlearn.store.snapshots import SnapshotRow

REQUESTED, AUTOMATIC, BEFORE_RESTORE = "requested", "automatic", "before-restore"

KEPT_BEFORE_RESTORE = 5
KEPT_AUTOMATIC = {1: 3, 3600: 12, limits.DAY: 7}
"""The first automatic snapshot in each of the last so many periods of so many seconds."""


class NewSnapshot(NamedTuple):
    state: bytes
    kind: str
    note: str = ""


@dataclass
class Extras:
    whole_memory: bool = False
    snapshot: NewSnapshot | None = None
    erase: Address | None = None
    set_aside: list[dict[str, Any]] | None = None
    outcome: Outcome | None = None


def save(
    connection: Connection,
    model_id: int,
    epoch: int,
    checkpoint: Checkpoint,
    progress: Progress,
    extras: Extras,
) -> None:
    model, now = models.lock_as_owner(connection, model_id, epoch), time.time()
    checkpoints.save(connection, model, checkpoint)
    receipts.keep_newest(connection, model_id, limits.RECEIPTS)
    outcome = extras.outcome
    if extras.snapshot:
        marked = progress.erased_since_rebuild
        state, kind, note = extras.snapshot
        row = SnapshotRow(checkpoint.entry, kind, note, now, progress.learned, marked)
        snapshots.keep(connection, model_id, row, state)
    if (extras.snapshot or extras.whole_memory) and not restore_is_queued(connection, model_id):
        snapshots.remove(connection, model_id, list(expired(snapshots.every(connection, model_id))))
    if extras.erase is not None and erase(connection, model_id, extras.erase):
        outcome = {"found": True}
    if extras.set_aside is not None:
        set_aside.put(connection, model_id, checkpoint.entry, _json(extras.set_aside))
        set_aside.drop_before(connection, model_id, progress.set_aside[0].entry)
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
