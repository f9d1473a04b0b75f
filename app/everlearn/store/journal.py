"""Each model's write-ahead log: the entries that were accepted since its last checkpoint."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from everlearn.store import models
from everlearn.store.models import ModelRow
from everlearn.store.tables import journal
from everlearn.store.types import Draft, JournalRow

_INSERT = insert(journal)
_AFTER = (
    select(*(journal.c[name] for name in JournalRow._fields))
    .where(journal.c.model_id == bindparam("model_id"), journal.c.entry > bindparam("entry"))
    .order_by(journal.c.entry)
    .limit(bindparam("limit"))
)


def append(
    connection: Connection, model: ModelRow, drafts: Sequence[Draft], schema: str, now: float
) -> int:
    """Append to a model whose row is locked, and return the last entry's number."""
    entry, stored, rows = model.entries, model.stored, []
    for draft in drafts:
        entry, stored = entry + 1, stored + draft.rows
        place = {"model_id": model.id, "entry": entry, "stored": stored, "created_at": now}
        rows.append(place | draft._asdict() | {"schema": None})
    if schema != model.schema:
        rows[0]["schema"] = schema
    connection.execute(_INSERT, rows)
    models.change(
        connection,
        model.id,
        schema=schema,
        entries=entry,
        stored=stored,
        journal_rows=model.journal_rows + stored - model.stored,
        journal_bytes=model.journal_bytes + sum(len(draft.payload) for draft in drafts),
    )
    models.announce(connection, model.id)
    return entry


def after(connection: Connection, model_id: int, entry: int, limit: int) -> list[JournalRow]:
    found = connection.execute(_AFTER, {"model_id": model_id, "entry": entry, "limit": limit})
    return [JournalRow(*row) for row in found]


def of_kind(connection: Connection, model_id: int, kind: str) -> dict[int, bytes]:
    """The payloads of the entries of this kind, by entry number."""
    match = (journal.c.model_id == model_id, journal.c.kind == kind)
    found = connection.execute(select(journal.c.entry, journal.c.payload).where(*match))
    return {row.entry: row.payload for row in found}


def kinds(connection: Connection, model_id: int) -> dict[int, str]:
    """The kinds of the entries that carry no exemplars, such as commands, by entry number."""
    match = (journal.c.model_id == model_id, journal.c.rows == 0)
    found = connection.execute(select(journal.c.entry, journal.c.kind).where(*match))
    return {row.entry: row.kind for row in found}


def trim(connection: Connection, model: ModelRow, entry: int) -> None:
    """Drop the entries up to and including `entry` from a model whose row is locked."""
    done = (journal.c.model_id == model.id, journal.c.entry <= entry)
    sizes = select(func.sum(journal.c.rows), func.sum(func.length(journal.c.payload)))
    rows, size = connection.execute(sizes.where(*done)).one()
    connection.execute(delete(journal).where(*done))
    models.change(
        connection,
        model.id,
        checkpointed=entry,
        journal_rows=model.journal_rows - (rows or 0),
        journal_bytes=model.journal_bytes - (size or 0),
    )
