"""Showing people what a model holds."""

from typing import Any

import msgspec

from everlearn.service.live import LiveModel
from everlearn.service.worker import looks
from everlearn.store import set_aside


async def page(model: LiveModel, cursor: int, limit: int, y: str | None) -> looks.Page:
    return await model.inspect(looks.page, cursor, limit, y)


async def unlearned(model: LiveModel) -> list[dict[str, Any]]:
    by_entry = await model.database.read_async(set_aside.every, model.id)
    return [row for text in by_entry.values() for row in msgspec.json.decode(text)]
