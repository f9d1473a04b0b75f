"""Showing people what a model holds."""

from typing import Any

import msgspec

from everlearn.answers import Exemplar, Page, Upload
from everlearn.service.live import LiveModel
from everlearn.service.worker import looks
from everlearn.service.worker.looks import Filter
from everlearn.store import set_aside


async def uploads(model: LiveModel) -> list[Upload]:
    """Newest first."""
    kept, rows = await model.inspect(looks.uploads)
    return [
        Upload(
            first=each.first,
            last=each.last,
            when=each.began,
            until=each.ended,
            rows=each.rows,
            kind=each.kind,
            sender=each.sender,
            agreement=each.agreement,
            usual=each.usual,
            suspect=each.is_suspect,
            undone=rows.undone_among(each.first, each.last) >= each.rows,
            undone_rows=min(rows.undone_among(each.first, each.last), each.rows),
        )
        for each in reversed(kept)
    ]


async def page(model: LiveModel, cursor: int, limit: int, wanted: Filter) -> Page:
    whole = Page([], str(cursor))
    while whole.cursor is not None and (room := limit - len(whole.exemplars)):
        part = await model.inspect(looks.page, int(whole.cursor), room, wanted)
        whole = Page(whole.exemplars + part.exemplars, part.cursor)
    return whole


async def suspects(model: LiveModel, limit: int, wanted: Filter) -> Page:
    worst: list[tuple[float, Exemplar]] = []
    cursor: int | None = 0
    while cursor is not None:
        more, cursor = await model.inspect(looks.suspects, cursor, limit, wanted)
        worst = sorted(worst + more, key=lambda scored: -scored[0])[:limit]
    return Page([exemplar for _, exemplar in worst], None)


async def unlearned(model: LiveModel) -> list[dict[str, Any]]:
    by_entry = await model.database.read_async(set_aside.every, model.id)
    return [row for text in by_entry.values() for row in msgspec.json.decode(text)]
