"""What an owner sees of a model: its status and its snapshots."""

import asyncio

from msgspec.structs import asdict

from everlearn.answers import Field, MemoryUse, Position, Snapshot, Status
from everlearn.service.errors import ModelFault, OutOfTime
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import all_tallies
from everlearn.service.model.schema import read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import read_summary
from everlearn.service.model.tally import Tally
from everlearn.service.model.view import View
from everlearn.service.service import Service
from everlearn.store import models, snapshots
from everlearn.store.database import Unavailable
from everlearn.store.models import ModelRow
from everlearn.store.snapshots import SnapshotRow


async def status(model: LiveModel, timeout: float = 60) -> Status:
    try:
        current = await model.current(timeout)
        predictor = current.predictor and current.served.predictor
    except (ModelFault, OutOfTime):
        predictor = None
    view = model.view  # taken before the row, so that learned is never ahead of stored
    answer = _status(await model.database.read_async(models.get, model.id), model, view)
    if predictor is not None:
        answer.fingerprint = await asyncio.to_thread(lambda: predictor.fingerprint)
    return answer


async def position(model: LiveModel) -> Position:
    """The model's position, or if the database is down, what this process knows of it."""
    learned = model.view.summary.learned if model.view else 0
    try:
        row = await model.database.read_async(models.get, model.id)
    except Unavailable:
        return Position(learned, learned)
    return Position(row.stored, max(learned, read_summary(row.summary).learned))


async def statuses(service: Service) -> list[Status]:
    """The status of every model, without loading any."""
    is_ahead = not service.database.shared  # a replica's view is at best the newest checkpoint
    seen = {model.id: (model, model.view if is_ahead else None) for model in service.models}
    rows = await service.database.read_async(models.every)
    return [_status(row, *seen.get(row.id, (None, None))) for row in rows]


async def list_snapshots(model: LiveModel) -> list[Snapshot]:
    """Newest first."""
    rows = await model.database.read_async(snapshots.every, model.id)
    return list(map(described, reversed(rows)))


def described(row: SnapshotRow) -> Snapshot:
    """Format 1 kept no summary with a snapshot."""
    summary, is_known = read_summary(row.summary), row.summary != "{}"
    tallies = all_tallies(Tally(row.position, summary.undone), summary.tallies)
    return Snapshot(
        *row[:7],
        classes=summary.classes if is_known else None,
        quality=summary.quality,
        alerts=list(dict.fromkeys(alert.kind for alert in summary.alerts)),
        includes={name: each.standing for name, each in tallies.items()} if is_known else None,
    )


def _status(row: ModelRow, model: LiveModel | None, view: View | None) -> Status:
    spec, schema = read_spec(row.spec), read_schema(row.schema)
    if view and view.entry >= row.checkpointed:
        summary, settled = view.summary, view.settled and view.entry == row.entries
    else:
        summary, settled = read_summary(row.summary), not row.has_work
    fault = row.fault or (model.fault or model.trouble if model else None)
    if model:
        model.alerts.note_fault(fault)
    return Status(
        name=row.name,
        spec=spec.model_dump(),
        created_at=row.created_at,
        position=Position(row.stored, summary.learned),
        rows_per_second=round(model.rows_per_second(), 1) if model else 0,
        settled=settled,
        memory=MemoryUse(summary.size, spec.memory.capacity),
        fingerprint=None,
        pinned_at=summary.pinned_at,
        width=schema.width,
        fields=[Field(*member) for member in schema.fields.members],
        classes=list(schema.numbers),
        outputs=schema.outputs,
        quality=summary.quality,
        retired=summary.retired,
        discarded_steps=summary.discarded_steps,
        erased_since_rebuild=summary.erased_since_rebuild,
        set_aside=list(map(asdict, summary.set_aside)),
        fault=fault,
        alerts=model.alerts.beside(summary) if model else summary.alerts,
    )
