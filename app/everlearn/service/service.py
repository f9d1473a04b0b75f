"""The models of one server: finding, creating and deleting them."""

import asyncio
import json
import logging
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from everlearn import limits
from everlearn.service.encoder import Encoder, EncoderError, Encoders
from everlearn.service.errors import (
    Conflict,
    Invalid,
    ModelFault,
    NotFound,
    OutOfTime,
    Rewound,
    ServerFault,
    shown,
)
from everlearn.service.intake import Intake
from everlearn.service.live import LiveModel
from everlearn.service.model.checking import check_assumption
from everlearn.service.model.schema import Schema
from everlearn.service.model.spec import Spec
from everlearn.service.model.state import State
from everlearn.service.trainer.pool import Pool
from everlearn.service.trainer.trainer import Trainer
from everlearn.store import checkpoints, models, server_values
from everlearn.store.database import Database, Unavailable
from everlearn.store.models import Gone, ModelRow
from everlearn.store.server_values import SHOWN
from everlearn.store.types import Checkpoint

log = logging.getLogger("everlearn")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
STAGGER_SECONDS = 0.05  # between waking models at start-up, so that requests can go first


@dataclass
class Tracked:
    model: LiveModel
    intake: Intake
    trainer: Trainer


class Service:
    def __init__(self, database: Database, encoders: Encoders, workers: int) -> None:
        self.database, self._encoders = database, encoders
        self._pool = Pool(workers)
        self._tracked: dict[int, Tracked] = {}
        self._named: dict[str, LiveModel] = {}

    async def start(self) -> None:
        shown: dict[str, int] | None = {}  # replicas serve only what is in a checkpoint
        if not self.database.shared:
            shown = None  # after a crash, readers may have seen the whole journal
            with suppress(Unavailable):
                if left := await self.database.write_async(server_values.take, SHOWN):
                    shown = json.loads(left)
        delay = 0.0
        for row in await self.database.read_async(models.every):
            model = self.track(row, shown=row.entries if shown is None else shown.get(row.name, 0))
            if row.has_work:
                asyncio.get_running_loop().call_later(delay, model.wake)
                delay += STAGGER_SECONDS

    def end_waits(self) -> None:
        for model in self.models:
            model.interrupt(OutOfTime())

    async def stop(self) -> None:
        await asyncio.gather(*(tracked.trainer.stop() for tracked in self._tracked.values()))
        self._pool.close()
        if not self.database.shared:
            shown = {m.name: m.shown for m in self.models if m.shown > m.checkpointed}
            with suppress(Unavailable):
                await self.database.write_async(server_values.set_default, SHOWN, json.dumps(shown))

    @property
    def fault(self) -> str | None:
        """What is wrong with the whole server, if anything."""
        return self.database.fault and f"The database cannot be used: {self.database.fault}."

    @property
    def models(self) -> list[LiveModel]:
        return [tracked.model for tracked in self._tracked.values()]

    def intake(self, model: LiveModel) -> Intake:
        if model.ended:
            raise model.ended
        return self._tracked[model.id].intake

    async def find(self, name: str) -> LiveModel | None:
        if not self.database.shared:
            return self._named.get(name)
        now = time.monotonic()
        row = await self.database.read_async(models.named, name) if NAME.fullmatch(name) else None
        return row and self.track(row, now)

    async def model(self, name: str) -> LiveModel:
        if model := await self.find(name):
            return model
        raise NotFound(f"There is no model named {shown(name)}. GET /v1/models lists them.")

    def track(self, row: ModelRow, read_at: float = -math.inf, shown: int = 0) -> LiveModel:
        """The live model for a row, brought up to date with what other replicas have done.

        `read_at` is the monotonic time just before the row was read.
        """
        if (tracked := self._tracked.get(row.id)) and tracked.model.was_lost_by(row, read_at):
            log.warning("The database has gone back, so model %s is loaded afresh", row.name)
            self.forget(tracked.model, Rewound())
        if tracked := self._tracked.get(row.id):
            if self.database.shared:
                tracked.model.hear(row)
            return tracked.model
        model = self._named[row.name] = LiveModel(row, self.database, lambda: trainer.wake(), shown)
        trainer: Trainer = Trainer(model, self._pool)
        self._tracked[row.id] = Tracked(model, Intake(model), trainer)
        return model

    def forget(self, model: LiveModel, error: Exception) -> None:
        """Requests that are using it get the error."""
        if not model.ended:
            self._tracked.pop(model.id).trainer.cancel()
            if self._named.get(model.name) is model:
                del self._named[model.name]
            model.end(error)

    async def create(self, name: str, spec: Spec) -> tuple[LiveModel, bool]:
        """The model with this spec, and whether it is new."""
        model, created = await self.find(name), False
        if model is None:
            if spec.pinned_snapshot is not None:
                raise Invalid("serving: a new model has no snapshot. PATCH it once it has one.")
            check_assumption(Schema(), spec)
            model, created = await self.add(name, State.blank(await self.with_revision(spec)))
        wanted = spec.at_revision(spec.text.revision or model.spec.text.revision)
        differing = [part for part, value in wanted if value != getattr(model.spec, part)]
        if differing := [part for part in differing if part not in ("reading", "serving")]:
            raise Conflict(
                f"Model {name} exists with another {' and '.join(differing)}. PATCH changes a live "
                "model's capacity and rehearsal; for anything else use another name, or DELETE it."
            )
        return model, created

    async def add(self, name: str, state: State) -> tuple[LiveModel, bool]:
        """Store a model, unless one of this name turns out to exist."""
        if not NAME.fullmatch(name):
            raise Invalid(
                "A model's name is 1 to 64 unaccented letters, digits, dots, hyphens and "
                "underscores, and starts with a letter or a digit."
            )
        checkpoint = await asyncio.to_thread(state.checkpoint)
        # Shielded, so that a model that was stored is always tracked.
        return await asyncio.shield(self._add(name, state, checkpoint))

    async def delete(self, model: LiveModel) -> None:
        await self.database.delete_model(model.id)
        self.forget(model, Gone())
        log.info("Deleted model %s", model.name)
        await scrub(self.database, "The model is deleted")

    async def with_revision(self, spec: Spec) -> Spec:
        """The spec with its encoder's revision recorded, once that encoder is known to load."""
        if spec.text.encoder is None:
            if spec.text.revision:
                raise Invalid("text.revision needs a text.encoder.")
            return spec
        try:
            return spec.at_revision((await self.encoder(spec)).revision)
        except ModelFault as fault:
            raise Invalid(f"text.encoder: {fault}") from None

    async def encoder(self, spec: Spec) -> Encoder:
        assert spec.text.encoder
        try:
            return await asyncio.to_thread(
                self._encoders.open, spec.text.encoder, spec.text.revision
            )
        except EncoderError as error:
            raise ModelFault(str(error)) from None

    async def _add(self, name: str, state: State, checkpoint: Checkpoint) -> tuple[LiveModel, bool]:
        row, created = await self.database.write_async(_insert, name, state, checkpoint)
        if created:
            log.info("Created model %s for %s", name, state.spec.task)
        model = self.track(row)
        if row.has_work:
            model.wake()
        return model, created


def _insert(
    connection: Connection, name: str, state: State, checkpoint: Checkpoint
) -> tuple[ModelRow, bool]:
    server_values.lock(connection)
    if row := models.named(connection, name):
        return row, False
    if models.count(connection) >= limits.MODELS:
        raise Conflict(f"This server has {limits.MODELS:,} models, the limit. Delete one first.")
    spec, schema = state.spec.model_dump_json(), state.schema.text
    row = models.create(connection, name, spec, schema, time.time())
    models.change(connection, row.id, entries=checkpoint.entry, stored=state.progress.learned)
    checkpoints.save(connection, row, checkpoint)
    return models.get(connection, row.id), True


async def scrub(database: Database, done: str) -> None:
    """Clear deleted bytes from the database's files. An error begins with what is `done`."""
    try:
        await database.scrub_if_due()
    except Unavailable as error:
        raise ServerFault(
            f"{done}, but the bytes may still be in the database's files: {error}. Clearing them "
            "is tried again every ten minutes, and by each erasure."
        ) from error
