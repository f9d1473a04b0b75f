"""Starting and stopping a service with its background chores."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sqlalchemy import Connection

from everlearn.service import limits
from everlearn.service.model.spec import read_spec
from everlearn.service.service import Service
from everlearn.store import models, outcomes, pending, receipts
from everlearn.store.database import Database, Unavailable
from everlearn.store.postgres import Postgres

TIDY_SECONDS = 600


@asynccontextmanager
async def running(service: Service) -> AsyncIterator[None]:
    await service.start()
    chores = [asyncio.create_task(_tidy(service.database))]
    if isinstance(service.database, Postgres):
        from everlearn.service.replica import Replica  # it needs the `postgres` extra

        chores.append(asyncio.create_task(Replica(service, service.database).run()))
    try:
        yield
    finally:
        await service.stop()  # first, so that its last checkpoints are made under its claims
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)


async def _tidy(database: Database) -> None:
    while True:
        with suppress(Unavailable):
            await database.scrub_if_due()
            await database.write_async(_expire, time.time())
        await asyncio.sleep(TIDY_SECONDS)


def _expire(connection: Connection, now: float) -> None:
    receipts.expire(connection, now - limits.RECEIPT_SECONDS)
    outcomes.expire(connection, now - 2 * limits.WAIT_SECONDS)
    for row in models.every(connection):
        kept = read_spec(row.spec).late_labels
        pending.expire(connection, row.id, row.asked - kept.rows, now - kept.days * limits.DAY)
