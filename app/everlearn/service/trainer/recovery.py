"""Restoring a model that cannot be opened, which skips its checkpoint and its journal."""

from contextlib import suppress
from typing import cast

from sqlalchemy import Connection

from everlearn.service.errors import Damaged
from everlearn.service.model.entries import TALLIED, Erase, read_entry
from everlearn.service.model.state import Progress, read_summary
from everlearn.service.trainer import saving
from everlearn.store import journal, outcomes


def skip_to(connection: Connection, lock: saving.Lock, restore: int) -> Progress:
    """Do the erasures before that entry, which were promised, and count what else is skipped."""
    model, erasures = lock(connection), {}
    for entry, payload in journal.of_kind(connection, model.id, Erase.kind()).items():
        if entry < restore and outcomes.get(connection, model.id, entry) is None:
            with suppress(Damaged):
                erasures[entry] = dict.fromkeys(cast(Erase, read_entry(payload)).addresses, False)
    if erasures:
        saving.erase(connection, model.id, erasures)
    summary = read_summary(model.summary)
    progress = Progress(restore - 1, undone=summary.undone, tallies=summary.tallies)
    for entry, kind in journal.kinds(connection, model.id).items():
        if entry < restore and kind in TALLIED:
            progress.count(TALLIED[kind])
    return progress
