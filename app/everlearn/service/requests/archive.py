"""Exporting a model as an archive, and making a model from one."""

import asyncio
from collections.abc import Mapping

from sqlalchemy import Connection

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.service import archives
from everlearn.service.errors import Conflict, TooLarge
from everlearn.service.live import Goal, LiveModel
from everlearn.service.model.parts import joined
from everlearn.service.model.state import read_summary
from everlearn.service.service import Service
from everlearn.service.trainer import loading
from everlearn.store import checkpoints, models


async def export(model: LiveModel, memory: bool = True) -> dict[str, Array]:
    """The model with everything stored so far. Snapshots and pending rows stay behind."""
    row = await model.database.read_async(models.get, model.id)
    await model.reach(Goal(row.entries, checkpointed=True), limits.WAIT_SECONDS)

    def read(connection: Connection) -> dict[str, Array]:
        current, saved = checkpoints.load(connection, model.id)
        if not memory:
            return archives.without_memory(joined(saved), read_summary(current.summary).size)
        return archives.arrays_of(joined(saved), list(loading.memory(connection, current)))

    arrays = await model.read(read)
    if sum(array.nbytes for array in arrays.values()) > limits.ARCHIVE_BYTES - limits.MIB:
        raise TooLarge("The model is too large for an archive. Back up its database instead.")
    return arrays


async def import_(service: Service, name: str, arrays: Mapping[str, Array]) -> LiveModel:
    exists = Conflict(f"Model {name} exists. Import under another name, or delete it first.")
    if await service.find(name):
        raise exists
    state = await asyncio.to_thread(archives.checked_state, arrays)
    await service.with_revision(state.spec)
    model, created = await service.add(name, state)
    if not created:
        raise exists
    return model
