"""This server's part among others on one PostgreSQL: claim work, and follow the rest."""

import asyncio
import logging
import time

from everlearn.service.errors import ModelFault
from everlearn.service.live import LiveModel
from everlearn.service.service import Service
from everlearn.store import models
from everlearn.store.claims import Claims, open_claims
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone, ModelRow
from everlearn.store.postgres import Postgres

log = logging.getLogger("everlearn")

SURVEY_SECONDS = 0.5
PATIENCE_SECONDS = 1.0  # how long work is left for a less loaded replica to claim


class Replica:
    def __init__(self, service: Service) -> None:
        assert isinstance(service.database, Postgres)
        self._service, self._database = service, service.database
        self._unclaimed_since: dict[int, float] = {}

    async def run(self) -> None:
        while True:
            try:
                async with open_claims(self._database) as claims:
                    self._database.reconnect()
                    while True:
                        await self._survey(claims)
                        await self._listen(claims, time.monotonic() + SURVEY_SECONDS)
            except Exception as error:
                log.error(
                    "Lost the database: %s", error, exc_info=not isinstance(error, Unavailable)
                )
                for model in self._service.models:  # it may come back with other contents
                    self._service.forget(model, error)
            await asyncio.sleep(SURVEY_SECONDS)

    async def _listen(self, claims: Claims, until: float) -> None:
        while (seconds := until - time.monotonic()) > 0:
            if changed := await claims.changed_models(seconds):
                await self._look_at(claims, changed)

    async def _survey(self, claims: Claims) -> None:
        """Check every model, since a notification may be lost, and a dead replica sends none."""
        await claims.end_silent_replicas()
        known = {model.id: model for model in self._service.models}
        existing = await self._database.read_async(models.ids)
        for model_id in known.keys() - existing:
            self._service.forget(known[model_id], Gone())
            self._unclaimed_since.pop(model_id, None)
        for model_id in claims.held - (existing & known.keys()):
            await claims.release(model_id)
        if len(claims.held) > 1 and await claims.more_than_fewest() > 1:
            unused_longest = min((known[id] for id in claims.held), key=lambda model: model.used_at)
            unused_longest.assign(None)
            await claims.release(unused_longest.id)
        watched = {model.id for model in known.values() if model.goals} | set(self._unclaimed_since)
        await self._look_at(claims, watched, or_with_work=True)

    async def _look_at(self, claims: Claims, ids: set[int], or_with_work: bool = False) -> None:
        read_at = time.monotonic()
        for row in await self._database.read_async(models.among, ids, or_with_work):
            await self._attend(claims, row, self._service.track(row, read_at))

    async def _attend(self, claims: Claims, row: ModelRow, model: LiveModel) -> None:
        now = time.monotonic()
        if model.epoch is None and row.has_work:
            waited = now - self._unclaimed_since.setdefault(row.id, now)
            if waited >= PATIENCE_SECONDS or await claims.more_than_fewest() <= 0:
                model.assign(await claims.claim(row.id))
            if model.epoch is not None:
                log.info("This replica now trains model %s", model.name)
                model.wake()
        else:
            self._unclaimed_since.pop(row.id, None)
        if model.epoch is not None:
            if row.has_work and not row.fault:
                model.wake()
        elif row.fault:
            model.interrupt(ModelFault(row.fault))
        elif model.goals:
            model.follow()
