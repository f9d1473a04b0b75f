"""Reading a model from the database: whole for a worker, or only as much as serving needs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec
from sqlalchemy import Connection

from everlearn.service.errors import Damaged
from everlearn.service.model.exemplars import in_batches
from everlearn.service.model.parts import joined
from everlearn.service.model.state import State, read_summary
from everlearn.service.model.view import View
from everlearn.service.worker.messages import Whole
from everlearn.store import checkpoints, exemplars, models, parts, snapshots
from everlearn.store.models import ModelRow
from everlearn.store.types import ExemplarRow


def view(connection: Connection, model_id: int) -> View:
    """The checkpoint as a view, which needs no more of the memory than its corrections."""
    model, saved = checkpoints.load(connection, model_id)
    stored = joined(saved)
    corrected = list(exemplars.at(connection, model_id, stored.corrected))
    if len(corrected) < len(stored.corrected):
        raise Damaged("one of its corrections is missing")
    # In the lowest slots, so that no room is allocated for the rest of the memory.
    state = State.load(stored, (row._replace(slot=n) for n, row in enumerate(corrected)))
    return replace(state.view(), settled=model.settled, summary=read_summary(model.summary))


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
    """The rows as packed batches, and their number."""
    batches, count = [], 0
    for batch in in_batches(rows):
        batches.append(msgspec.msgpack.encode(batch))
        count += len(batch)
    return batches, count
