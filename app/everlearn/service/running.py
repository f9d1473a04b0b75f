"""Starting and stopping a service with its background chores."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from sqlalchemy import Connection

from everlearn import limits
from everlearn.service.clock import clock
from everlearn.service.model.spec import read_spec
from everlearn.service.requests.assuming import assume_labels
from everlearn.service.service import Service
from everlearn.store import models, outcomes, pending, receipts, server_values, timestamps
from everlearn.store.database import Database, Unavailable

log = logging.getLogger("everlearn")

TIDY_SECONDS, PROBE_SECONDS, ASSUME_SECONDS = 600, 1, 1


@asynccontextmanager
async def running(service: Service) -> AsyncIterator[None]:
    database = service.database
    if saved := await database.read_async(server_values.get, server_values.CLOCK):
        clock.resume(saved)
    await service.start()
    work = [
        _repeat("Expiry", lambda: _tidy(database), TIDY_SECONDS),
        _repeat("Clearing erased bytes", database.scrub_if_due, TIDY_SECONDS),
        _repeat("Assuming labels", lambda: assume_labels(service), ASSUME_SECONDS),
        _repeat("Probing the database", database.probe, PROBE_SECONDS),
    ]
    if database.shared:
        from everlearn.service.replica import Replica  # it needs the `postgres` extra

        work.append(Replica(service).run())
    chores = list(map(asyncio.create_task, work))
    try:
        yield
    finally:
        await service.stop()  # first, so that its last checkpoints are made under its claims
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)


async def _repeat(name: str, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            log.error("%s failed: %s", name, error, exc_info=not isinstance(error, Unavailable))
        await asyncio.sleep(seconds)


async def _tidy(database: Database) -> None:
    await database.write_to_free(server_values.put, server_values.CLOCK, clock.check())
    await database.write_to_free(_expire)


def _expire(connection: Connection) -> None:
    earliest, latest = clock.earliest(), clock.latest()
    receipts.expire(connection, earliest - limits.RECEIPT_SECONDS)
    outcomes.expire(connection, earliest - 2 * limits.WAIT_SECONDS)
    for row in models.every(connection):
        kept = read_spec(row.spec).late_labels
        pending.expire(connection, row.id, row.asked - kept.rows, earliest - kept.days * limits.DAY)
        timestamps.clamp(connection, row.id, latest + limits.CLOCK_JUMP_SECONDS, latest)
