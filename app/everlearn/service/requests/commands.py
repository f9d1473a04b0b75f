"""Journals a command and waits for it. Once it is queued, even an error must say so."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from sqlalchemy import Connection

from everlearn.service.errors import ModelFault, OutOfTime, Queued, Rewound, ServerFault, SetAside
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.entries import Command, Restore
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.worker.applying import Outcome
from everlearn.store import journal, models, outcomes
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone, ModelRow

log = logging.getLogger("everlearn")

Prepare = Callable[[Connection, ModelRow, Schema], tuple[Command, Schema]]
"""Checks a command in the transaction that appends it, and gives the schema that follows it."""


async def run(model: LiveModel, prepare: Prepare, timeout: float, frees: bool = False) -> Outcome:
    """Journal a command, and wait until it is applied and checkpointed."""

    def append(connection: Connection) -> ModelRow:
        row = model.lock(connection)
        command, schema = prepare(connection, row, read_schema(row.schema))
        if row.fault and not isinstance(command, Restore):
            raise ModelFault(row.fault)
        journal.append(connection, row, [command.draft()], schema.text, time.time())
        return models.get(connection, model.id)

    database = model.database
    try:
        row = await (database.write_to_free if frees else database.write_async)(append)
    except Unavailable as error:  # a commit can succeed and its answer be lost
        raise Unavailable(f"{error}, so the change may or may not be queued") from error
    with once_queued():
        model.hear(row)
        await model.reach(Goal(row.entries, checkpointed=True), timeout)
        outcome = await database.read_async(_outcome, model.id, row.entries)
    if outcome is None:
        raise SetAside(f"The change could not be applied. The status of {model.name} says why.")
    return msgspec.json.decode(outcome) | {"entry": row.entries}


@contextmanager
def once_queued() -> Iterator[None]:
    """Turns a passing failure into `Queued`, and so a 202: it only delays the command."""
    try:
        yield
    except ModelFault as fault:
        raise ModelFault(f"{fault} This change is queued, and waits behind the fault.") from None
    except (Gone, Rewound):
        raise
    except Exception as error:
        if not isinstance(error, Unavailable | ServerFault | OutOfTime):
            log.exception("A wait for a command failed")
        raise Queued from error


def _outcome(connection: Connection, model_id: int, entry: int) -> str | None:
    models.get(connection, model_id)  # a deleted model takes its outcomes with it
    return outcomes.get(connection, model_id, entry)
