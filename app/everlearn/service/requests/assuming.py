"""Gives the spec's assumed label to predicted rows that have waited long enough for a real one."""

import logging
from contextlib import suppress

from sqlalchemy import Connection

from everlearn import limits
from everlearn.service.clock import clock
from everlearn.service.errors import Invalid, OutOfTime, Problem, Rewound
from everlearn.service.live import LiveModel
from everlearn.service.model.entries import ENTRY_ROWS
from everlearn.service.model.schema import read_schema
from everlearn.service.model.spec import read_spec
from everlearn.service.requests import labels, review
from everlearn.service.requests.mending import caught_up
from everlearn.service.service import Service
from everlearn.store import models, pending
from everlearn.store.models import Gone, ModelRow
from everlearn.store.pending import PendingRow

log = logging.getLogger("everlearn")

ROUNDS = 20  # for one model, before the others have their turns
PATIENCE_SECONDS = 10


async def assume_labels(service: Service) -> None:
    for model in service.models:
        # Each of these either shows in the model's status or is gone by the next try.
        with suppress(Problem, OutOfTime, Gone, Rewound):
            for _ in range(ROUNDS if model.spec.late_labels.assume and not model.fault else 0):
                if not await _round(model):
                    break


async def _round(model: LiveModel) -> bool:
    """Whether any row was due."""
    seen, due = await model.database.read_async(_due, model.id)
    if not due:
        return False
    schema = read_schema(seen.schema)
    waiting = [row for row in due if row.labels == "[]" and row.form == schema.form]
    if waiting:  # one that was taught or corrected under its id has had its real label
        await caught_up(model, PATIENCE_SECONDS)
        waiting = await review.untaught(model, waiting)
    model.wake(await model.database.write_async(_assume, model, seen, waiting, due[-1].number))
    return True


def _due(connection: Connection, model_id: int) -> tuple[ModelRow, list[PendingRow]]:
    model = models.get(connection, model_id)
    if not (assume := read_spec(model.spec).late_labels.assume):
        return model, []
    before = clock.earliest() - assume.after_days * limits.DAY
    return model, pending.waited(connection, model, before, ENTRY_ROWS)


def _assume(
    connection: Connection, live: LiveModel, seen: ModelRow, waiting: list[PendingRow], last: int
) -> int:
    model = live.lock(connection)
    assume = read_spec(model.spec).late_labels.assume
    if not assume or (model.assumed, model.spec) != (seen.assumed, seen.spec):
        return model.entries  # another replica was first, or the owner has changed the rule
    now = pending.find(connection, model.id, [row.id for row in waiting])
    ids, entry = [row.id for row in waiting if now.get(row.id) == row], model.entries
    parts = [ids] if ids else []
    while parts:
        part = parts.pop()
        try:
            entry, _ = labels.append(
                connection, live, part, [assume.y] * len(part), None, is_assumed=True
            )
        except Invalid as error:  # a row that can no longer be taught must not hold up the rest
            if len(part) == 1:
                log.warning("Model %s assumes no label for a row: %s", live.name, error)
            else:
                parts += part[len(part) // 2 :], part[: len(part) // 2]
    models.change(connection, model.id, assumed=last)
    return entry
