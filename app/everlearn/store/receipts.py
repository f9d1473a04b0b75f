"""The answer to each request that had an Idempotency-Key, so that a retry gets the same."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from everlearn.store.database import chunks
from everlearn.store.tables import receipts


class Receipt(NamedTuple):
    digest: bytes
    accepted: int
    created: bool
    stored: int
    learned: int


_INSERT = insert(receipts)
_FIND = select(receipts.c.key, *(receipts.c[name] for name in Receipt._fields)).where(
    receipts.c.model_id == bindparam("model_id"),
    receipts.c.key.in_(bindparam("keys", expanding=True)),
)


def hashed(key: str) -> str:
    """Keys are stored only as hashes, because a key may be an id that is later erased."""
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest()


def find(connection: Connection, model_id: int, keys: Sequence[str]) -> dict[str, Receipt]:
    return {
        row[0]: Receipt(*row[1:])
        for part in chunks(keys)
        for row in connection.execute(_FIND, {"model_id": model_id, "keys": part})
    }


def add(connection: Connection, model_id: int, by_key: Mapping[str, Receipt], now: float) -> None:
    common = {"model_id": model_id, "created_at": now}
    if rows := [common | {"key": key} | receipt._asdict() for key, receipt in by_key.items()]:
        connection.execute(_INSERT, rows)


def forget(connection: Connection, model_id: int, key: str) -> None:
    connection.execute(
        delete(receipts).where(receipts.c.model_id == model_id, receipts.c.key == key)
    )


def keep_newest(connection: Connection, model_id: int, count: int) -> None:
    mine = receipts.c.model_id == model_id
    newest_first = select(receipts.c.stored).where(mine).order_by(receipts.c.stored.desc())
    if (cut := connection.scalar(newest_first.offset(count).limit(1))) is not None:
        connection.execute(delete(receipts).where(mine, receipts.c.stored <= cut))


def expire(connection: Connection, before: float) -> None:
    connection.execute(delete(receipts).where(receipts.c.created_at < before))
