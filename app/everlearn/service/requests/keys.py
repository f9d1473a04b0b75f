"""Making, finding and revoking keys that are limited to some models and a role."""

import hashlib
import logging
import re
import secrets
import time
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from everlearn import limits
from everlearn.answers import Key, NewKey, Role
from everlearn.service.errors import Conflict, NotFound
from everlearn.service.model.spec import Strict
from everlearn.service.service import NAME
from everlearn.store import keys, server_values
from everlearn.store.database import Database
from everlearn.store.keys import KeyRow

log = logging.getLogger("everlearn")

PREFIX = "evl_"
SHAPE = re.compile(PREFIX.encode() + rb"[\w-]{43}")
Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]


class KeyRequest(Strict):
    name: Name
    """Whose key it is. Uploads and corrections record this."""
    models: Annotated[list[Name], Field(min_length=1, max_length=limits.KEY_MODELS)]
    """They need not exist yet."""
    role: Role


async def create(database: Database, wanted: KeyRequest) -> NewKey:
    secret, models = PREFIX + secrets.token_urlsafe(32), sorted(set(wanted.models))
    row = KeyRow(secrets.token_hex(8), wanted.name, models, wanted.role, time.time())

    def add(connection: Connection) -> None:
        server_values.lock(connection)
        names = [key.name for key in keys.every(connection)]
        if row.name in names:
            raise Conflict(f"There is a key named {row.name}. Revoke it, or use another name.")
        if len(names) >= limits.KEYS:
            raise Conflict(f"This server has {limits.KEYS:,} keys, the limit. Revoke one first.")
        keys.add(connection, row, _digest(secret.encode()))

    await database.write_async(add)
    log.info("Made a %s key named %s", row.role, row.name)
    return NewKey(*row, secret)


async def every(database: Database) -> list[Key]:
    return [Key(*row) for row in await database.read_async(keys.every)]


async def find(database: Database, secret: bytes) -> KeyRow | None:
    """Never from a cache, so that revoking a key takes effect at once on every replica."""
    if not SHAPE.fullmatch(secret):
        return None
    return await database.read_async(keys.find, _digest(secret))


async def revoke(database: Database, id: str) -> None:
    # A full disk must not keep a leaked key alive.
    if not (id.isalnum() and await database.write_to_free(keys.remove, id)):
        raise NotFound("No key has this id. GET /v1/keys lists them.")
    log.info("Revoked a key")


def _digest(secret: bytes) -> bytes:
    """A key is 256 random bits, which a salt or a slow hash would make no harder to guess."""
    return hashlib.sha256(secret).digest()
