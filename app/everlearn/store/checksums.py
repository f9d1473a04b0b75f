"""Checksums that find a damaged row. SQLite has none of its own, and PostgreSQL's are optional."""

import zlib
from typing import Any

from msgspec.msgpack import Encoder

_encode = Encoder().encode


def checksum(row: tuple[Any, ...]) -> int:
    return zlib.crc32(_encode(row))


def is_intact(row: tuple[Any, ...], stored: int | None) -> bool:
    """Rows that format 1 wrote have no checksum, and pass."""
    return stored is None or stored == checksum(row)
