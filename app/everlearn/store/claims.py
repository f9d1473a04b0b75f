"""Decides which replica trains each model.

A claim is a PostgreSQL advisory lock, so it is freed when its replica's connection closes.
Replicas recognise each other's connections by the names that `Postgres.settings` gives them.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psycopg
from psycopg.errors import LockNotAvailable

from everlearn.store.postgres import Postgres

SILENT_SECONDS = 4

_OURS = "datname = current_database() AND split_part(application_name, ' ', 4) = %(ours)s::text"
_ANSWERING = f"""
    SELECT pid, split_part(application_name, ' ', 3) AS replica FROM pg_stat_activity
    WHERE {_OURS} AND application_name ^@ 'everlearn claims '
        AND query_start > now() - interval '{SILENT_SECONDS} seconds'
"""
# A frozen replica keeps its connections, and with them its claims and any row it has locked.
_END_SILENT_REPLICAS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE {_OURS} AND usename = current_user
        AND split_part(application_name, ' ', 3) NOT IN (SELECT replica FROM ({_ANSWERING}) live)
        AND now() - interval '{SILENT_SECONDS} seconds' > CASE
            WHEN application_name ^@ 'everlearn claims ' THEN query_start
            WHEN application_name ^@ 'everlearn work ' THEN xact_start END
"""
_FEWEST_CLAIMS = f"""
    SELECT min((SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = live.pid))
    FROM ({_ANSWERING}) live
"""


class Claims:
    def __init__(self, connection: psycopg.AsyncConnection, installation: int) -> None:
        self._connection, self._installation = connection, installation
        self.held: set[int] = set()

    async def claim(self, model_id: int) -> int | None:
        """Take over a model and return its new epoch, or None if another replica holds it.

        Checkpoints are saved only under the current epoch, which shuts out the previous owner.
        """
        if model_id not in self.held:
            if not await self._ask("SELECT pg_try_advisory_lock(%(ours)s, %(model)s)", model_id):
                return None
            self.held.add(model_id)
        try:
            take_over = "UPDATE models SET epoch = epoch + 1 WHERE id = %(model)s RETURNING epoch"
            return await self._ask(take_over, model_id)
        except LockNotAvailable:
            return None

    async def release(self, model_id: int) -> None:
        self.held.remove(model_id)
        await self._ask("SELECT pg_advisory_unlock(%(ours)s, %(model)s)", model_id)

    async def more_than_fewest(self) -> int:
        """How many more models this replica trains than the one that trains fewest."""
        return len(self.held) - (await self._ask(_FEWEST_CLAIMS) or 0)

    async def end_silent_replicas(self) -> None:
        """Close the connections of replicas that have stopped polling, to free their locks."""
        await self._ask(_END_SILENT_REPLICAS)

    async def changed_models(self, seconds: float) -> set[int]:
        """Wait for the ids that `models.announce` sends. Some may be lost, so poll as well."""
        notes = self._connection.notifies(timeout=seconds, stop_after=1)
        return {int(note.payload) async for note in notes}

    async def _ask(self, query: str, model_id: int = 0) -> int | None:
        values = {"ours": self._installation, "model": model_id}
        row = await (await self._connection.execute(query.encode(), values)).fetchone()
        return row[0] if row else None


@asynccontextmanager
async def open_claims(database: Postgres) -> AsyncIterator[Claims]:
    settings = database.settings("claims")
    try:
        async with await psycopg.AsyncConnection.connect(autocommit=True, **settings) as connection:
            await connection.execute(f"SET lock_timeout = '500ms'; LISTEN {database.channel}")
            yield Claims(connection, database.installation)
    except psycopg.Error as error:
        raise database.note_fault(error) from error
