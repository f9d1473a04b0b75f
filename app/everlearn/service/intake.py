"""The way into the journal for exemplars: check, append, commit, and only then answer."""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from everlearn import limits
from everlearn.service.clock import clock
from everlearn.service.errors import JournalFull, KeyReused, ModelFault, Problem
from everlearn.service.live import LiveModel
from everlearn.service.model.checking import admit
from everlearn.service.model.entries import Teach, Trickle
from everlearn.service.model.rows import Rows
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.spec import read_spec
from everlearn.store import journal, receipts
from everlearn.store.models import ModelRow
from everlearn.store.receipts import Receipt

TRICKLE_ROWS = 8


class Delivery(NamedTuple):
    """How a request's rows came."""

    key: str | None = None
    """Its Idempotency-Key, hashed."""
    digest: bytes = b""
    """A hash of the body that came with the key."""
    is_awaited: bool = False
    """Whether the request will wait until they are learned."""
    created: bool = False
    """Whether this request created the model."""


class Intake:
    """Requests that arrive during one commit share the next, and one journal entry."""

    def __init__(self, model: LiveModel) -> None:
        self._model = model
        self._waiting: list[tuple[Rows, Delivery, asyncio.Future[Receipt]]] = []
        self._committing: asyncio.Task[None] | None = None

    def accept(self, rows: Rows, delivery: Delivery) -> asyncio.Future[Receipt]:
        future: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        self._waiting.append((rows, delivery, future))
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_all())
        return future

    async def _commit_all(self) -> None:
        model = self._model
        while waiting := self._waiting:
            sender = waiting[0][0].sender  # an entry has only one, so the others wait their turn
            group = [each for each in waiting if each[0].sender == sender]
            self._waiting = [each for each in waiting if each[0].sender != sender]
            learned = model.view.summary.learned if model.view else 0
            requests = [(rows, delivery) for rows, delivery, _ in group]
            kind = Trickle if self._is_trickle(requests) else Teach
            results: Iterable[Receipt | Exception]
            try:
                entry, results = await model.database.write_async(
                    _append, model, requests, learned, kind
                )
                model.wake(entry)
            except Exception as error:
                results = [error] * len(group)
            for (_, _, future), result in zip(group, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._committing = None

    def _is_trickle(self, requests: list[tuple[Rows, Delivery]]) -> bool:
        """Whether these rows may wait, to be learned together with those of later requests.

        Never with `rehearsal.idle` off, which promises weights that do not depend on timing.
        """
        model = self._model
        is_behind = model.view is not None and model.view.entry < model.entries
        small = all(len(rows) <= TRICKLE_ROWS and not how.is_awaited for rows, how in requests)
        return is_behind and small and model.spec.rehearsal.idle


def check_room(model: ModelRow) -> None:
    if model.fault:
        raise ModelFault(model.fault)
    if (
        model.journal_rows >= limits.JOURNAL_ROWS
        or model.journal_bytes >= limits.JOURNAL_BYTES
        or model.entries - model.checkpointed >= limits.JOURNAL_ENTRIES
    ):
        raise JournalFull(
            f"The journal of {model.name} is full, and nothing in this request was stored. "
            "Send it again in a moment."
        )


def append_teaching(connection: Connection, model: ModelRow, teach: Teach, schema: Schema) -> int:
    drafts = [piece.draft() for piece in teach.pieces()]
    return journal.append(connection, model, drafts, schema.text, time.time())


def _append(
    connection: Connection,
    live: LiveModel,
    requests: list[tuple[Rows, Delivery]],
    learned: int,
    kind: type[Teach],
) -> tuple[int, list[Receipt | Exception]]:
    """The newest entry, and each request's receipt or refusal. A retry gets its first receipt."""
    model = live.lock(connection)
    spec, schema, stored = read_spec(model.spec), read_schema(model.schema), model.stored
    earlier = receipts.find(connection, model.id, [how.key for _, how in requests if how.key])
    for undone in [key for key, receipt in earlier.items() if model.is_undone(receipt.stored)]:
        receipts.forget(connection, model.id, undone)
        del earlier[undone]
    fresh: dict[str, Receipt] = {}
    parts: list[Teach] = []
    results: list[Receipt | Exception] = []
    for rows, (key, digest, _, created) in requests:
        try:
            if key and (receipt := earlier.get(key) or fresh.get(key)):
                if receipt.digest != digest:
                    raise KeyReused("This Idempotency-Key came with another body. Use a new key.")
            else:
                check_room(model)
                schema, targets = admit(schema, rows, spec)
                parts.append(Teach.of(rows, targets))
                stored += len(rows)
                receipt = Receipt(digest, len(rows), created, stored, learned)
                if key:
                    fresh[key] = receipt
            results.append(receipt)
        except Problem as problem:
            # Its traceback would make a cycle, which keeps the rows until garbage collection.
            results.append(problem.with_traceback(None))
    if not parts:
        return model.entries, results
    receipts.add(connection, model.id, fresh, clock.latest())
    return append_teaching(connection, model, kind.joined(parts), schema), results
