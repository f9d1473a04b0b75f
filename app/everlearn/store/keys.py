"""API keys that are limited to some models and a role. Only a hash of each is stored."""

import json
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select

from everlearn.answers import Role
from everlearn.store.tables import keys


class KeyRow(NamedTuple):
    id: str
    name: str
    models: list[str]
    role: Role
    created_at: float


_ALL = select(*(keys.c[name] for name in KeyRow._fields))


def add(connection: Connection, key: KeyRow, digest: bytes) -> None:
    values = key._asdict() | {"models": json.dumps(key.models), "digest": digest}
    connection.execute(insert(keys).values(values))


def find(connection: Connection, digest: bytes) -> KeyRow | None:
    row = connection.execute(_ALL.where(keys.c.digest == digest)).first()
    return None if row is None else _read(row)


def every(connection: Connection) -> list[KeyRow]:
    return list(map(_read, connection.execute(_ALL.order_by(keys.c.name))))


def remove(connection: Connection, id: str) -> bool:
    return bool(connection.execute(delete(keys).where(keys.c.id == id)).rowcount)


def _read(row: Row[Any]) -> KeyRow:
    return KeyRow._make(row)._replace(models=json.loads(row.models))
