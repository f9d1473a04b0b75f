"""Reading a checkpoint or a snapshot, with its memory, for a worker."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import Connection

from everlearn.service.errors import Damaged
from everlearn.service.model.rows import in_batches
from everlearn.service.worker.messages import Whole
from everlearn.store import checkpoints, exemplars, parts, snapshots
from everlearn.store.records import ExemplarRow


def checkpoint(connection: Connection, model_id: int) -> Whole:
    _, saved = checkpoints.load(connection, model_id)
    return Whole(saved, _packed(exemplars.live(connection, model_id)))


def snapshot(connection: Connection, model_id: int, entry: int) -> Whole:
    found = snapshots.get(connection, model_id, entry)
    if found is None:
        raise Damaged(f"snapshot {entry} is missing")
    row, saved = found
    memory = _packed(exemplars.as_of(connection, model_id, entry))
    return Whole(parts.filled(connection, model_id, saved), memory, row.predates_erasure)


def _packed(rows: Iterable[ExemplarRow]) -> list[bytes]:
    return list(map(msgspec.msgpack.encode, in_batches(rows)))
