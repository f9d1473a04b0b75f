"""What an owner sees of a model: its status, its quality and its snapshots."""

import asyncio
from typing import Any

import numpy as np
from msgspec import Struct

from everlearn.learning.batch import Array
from everlearn.learning.evidence.quality import RECENT_ROWS, UPLOADED
from everlearn.learning.evidence.report import audit, contents
from everlearn.learning.evidence.scores import ClassTotals, NumberTotals
from everlearn.service.errors import ModelFault, OutOfTime
from everlearn.service.live import LiveModel
from everlearn.service.model.schema import Label, read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.model.state import Failure, State, View, read_summary
from everlearn.service.requests.teaching import Position
from everlearn.service.service import Service
from everlearn.store import models, snapshots
from everlearn.store.models import ModelRow

TESTED_ROWS = 4000
YOUNG_ROWS = 4 * RECENT_ROWS  # a model changes too fast until then for past answers to describe it


class Memory(Struct):
    size: int
    capacity: int


class Status(Struct):
    name: str
    spec: dict[str, Any]
    created_at: float
    position: Position
    rows_per_second: float
    """Learned over the last few seconds."""
    settled: bool
    memory: Memory
    fingerprint: str | None
    """A hash of the weights being served; null before the first are learned, and in lists."""
    width: int | None
    fields: list[Any]
    classes: list[Label]
    outputs: int | None
    quality: dict[str, Any] | None
    """The newest point of the quality history."""
    retired: int
    discarded_steps: int
    erased_since_rebuild: bool
    set_aside: list[Failure]
    fault: str | None


class Snapshot(Struct):
    id: int
    kind: str
    """`requested`, `automatic` or `before-restore`."""
    note: str
    created_at: float
    position: int
    predates_erasure: bool
    """Whether its weights still carry the influence of an exemplar that was erased."""


async def status(model: LiveModel, timeout: float = 60) -> Status:
    try:
        predictor = (await model.current(timeout)).predictor
    except (ModelFault, OutOfTime):
        predictor = None
    view = model.view  # taken before the row, so that learned is never ahead of stored
    answer = _status(await model.database.read_async(models.get, model.id), model, view)
    if predictor is not None:
        answer.fingerprint = await asyncio.to_thread(lambda: predictor.fingerprint)
    return answer


async def statuses(service: Service) -> list[Status]:
    """Of every model, loading none."""
    seen = {model.id: (model, model.view) for model in service.models}
    rows = await service.database.read_async(models.every)
    return [_status(row, *seen.get(row.id, (None, None))) for row in rows]


async def list_snapshots(model: LiveModel) -> list[Snapshot]:
    """Newest first."""
    rows = await model.database.read_async(snapshots.every, model.id)
    return [Snapshot(*row) for row in reversed(rows)]


def quality(state: State) -> dict[str, Any]:
    totals, inside = state.quality.all_time, contents(state.learner)
    recent = state.quality.recent()
    report = {
        "task": state.spec.task,
        "position": state.progress.learned,
        "recent": recent.figures(),
        "all_time": totals.figures(),
        "history": state.quality.points(),
        "memory": {
            "size": state.learner.size,
            "capacity": state.spec.memory.capacity,
            "dormant": inside["dormant"],
            "held_out": inside["held_out"],
        },
        "units": inside["units"],
    }
    if state.spec.task == "regression":
        if isinstance(totals, NumberTotals):
            return report | {"outputs": totals.by_output()}
        untaught = NumberTotals(1).figures()
        return report | {"recent": untaught, "all_time": untaught, "outputs": []}
    assert isinstance(totals, ClassTotals) and isinstance(recent, ClassTotals)
    names, (tested, recalls, rows) = state.schema.labels, audit(state.learner, TESTED_ROWS)
    if state.learner.recent.is_useful:  # the newest rows would vouch for their own answers
        tested = audit(state.learner, TESTED_ROWS, served=False)[0]
    sources = _threshold_sources(state, rows.sum())
    tables = {
        period: tested if sources[period] == "held_out" else arrivals
        for period, arrivals in (("recent", recent), ("all_time", totals))
    }
    return report | {
        "classes": _classes(state, totals, tables["all_time"], inside, recalls, rows),
        "thresholds": {period: table.by_threshold() for period, table in tables.items()},
        "thresholds_from": sources,
        "confusions": [
            {"y": names[truth], "predicted": names[said], "count": count}
            for truth, said, count in totals.confusions()
        ],
    }


def _threshold_sources(state: State, held_out: int) -> dict[str, str]:
    """Held-out rows judge the weights being served, but only new rows show a stream's drift."""
    keys = state.quality.keys
    is_enough = held_out > len(keys) / 2
    is_stream = state.progress.learned >= YOUNG_ROWS and (keys != UPLOADED).sum() > RECENT_ROWS / 2
    return {
        "recent": "held_out" if is_enough and not is_stream else "arrivals",
        "all_time": "held_out" if is_enough else "arrivals",
    }


def _classes(
    state: State,
    totals: ClassTotals,
    table: ClassTotals,
    counts: dict[str, Any],
    recalls: Array,
    rows: Array,
) -> list[Any]:
    def for_every_class(values: Any, fill: float = 0) -> list[Any]:
        return [*np.asarray(values).tolist(), *[fill] * len(state.schema.labels)]

    seen, held, retired, held_out = map(
        for_every_class, (state.quality.seen, counts["held"], counts["retired"], rows)
    )
    now = for_every_class(recalls, np.nan)
    best = for_every_class(state.quality.best, np.nan)
    classes = []
    for label, n in state.schema.numbers.items():
        overall = totals.by_threshold(n)[0] if n < len(totals.truths) else {}
        thresholds = table.by_threshold(n) if n < len(table.truths) else []
        forgetting = {"held_out": held_out[n], "now": None, "best": None, "note": None}
        if retired[n] and not held_out[n]:
            forgetting["note"] = "Its exemplars were retired as no longer true."
        elif np.isnan(now[n]):
            forgetting["note"] = "Too few held-out exemplars to tell."
        else:
            forgetting |= {"now": now[n], "best": float(np.fmax(now[n], best[n]))}
        classes.append(
            {"y": label, "seen": seen[n], "held": held[n], "retired": retired[n]}
            | {name: overall.get(name) for name in ("precision", "recall")}
            | {"forgetting": forgetting, "thresholds": thresholds}
        )
    return classes


def _status(row: ModelRow, model: LiveModel | None, view: View | None) -> Status:
    spec, schema = read_spec(row.spec), read_schema(row.schema)
    if view and view.entry >= row.checkpointed:
        summary, settled = view.summary, view.settled and view.entry == row.entries
    else:
        summary, settled = read_summary(row.summary), not row.has_work
    return Status(
        name=row.name,
        spec=spec.model_dump(),
        created_at=row.created_at,
        position=Position(row.stored, summary.learned),
        rows_per_second=round(model.rows_per_second(), 1) if model else 0,
        settled=settled,
        memory=Memory(summary.size, spec.memory.capacity),
        fingerprint=None,
        width=schema.width,
        fields=schema.fields.to_json(),
        classes=list(schema.numbers),
        outputs=schema.outputs,
        quality=summary.quality,
        retired=summary.retired,
        discarded_steps=summary.discarded_steps,
        erased_since_rebuild=summary.erased_since_rebuild,
        set_aside=summary.set_aside,
        fault=row.fault or (model.fault if model else None),
    )
