"""Reading a checkpoint or a snapshot, with its memory, for a worker."""

from collections.abc import Iterable, Iterator

import msgspec
from sqlalchemy import Connection

from everlearn.service.errors import Damaged
from everlearn.service.model.rows import in_batches
from everlearn.service.model.state import read_summary
from everlearn.service.worker.messages import Whole
from everlearn.store import checkpoints, exemplars, models, parts, snapshots
from everlearn.store.models import ModelRow
from everlearn.store.records import ExemplarRow


def checkpoint(connection: Connection, model_id: int) -> Whole:
    model, saved = checkpoints.load(connection, model_id)
    return Whole(saved, _packed(memory(connection, model))[0])


def memory(connection: Connection, model: ModelRow) -> Iterator[ExemplarRow]:
    """The checkpoint's rows, which must all be there."""
    size, found = read_summary(model.summary).size, 0
    for row in exemplars.live(connection, model.id):
        found += 1
        yield row
    if found != size:
        raise Damaged(f"{found:,} of its {size:,} exemplars are intact")


def snapshot(connection: Connection, model_id: int, entry: int) -> Whole:
    """It leaves out damaged rows, because every snapshot may share them."""
    models.get(connection, model_id)  # a deleted model is not a damaged one
    if (kept := snapshots.get(connection, model_id, entry)) is None:
        raise Damaged(f"snapshot {entry} is missing")
    batches, found = _packed(exemplars.as_of(connection, model_id, entry))
    saved = parts.filled(connection, model_id, kept.saved)
    return Whole(saved, batches, kept.predates_erasure, max(kept.size - found, 0))


def _packed(rows: Iterable[ExemplarRow]) -> tuple[list[bytes], int]:
    """In batches, and how many rows those have."""
    batches, count = [], 0
    for batch in in_batches(rows):
        batches.append(msgspec.msgpack.encode(batch))
        count += len(batch)
    return batches, count
