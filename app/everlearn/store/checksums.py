"""Checksums of single rows. SQLite keeps none, and PostgreSQL may not."""

import zlib
from typing import Any

from msgspec.msgpack import Encoder

_encode = Encoder().encode


def checksum(row: tuple[Any, ...]) -> int:
    return zlib.crc32(_encode(row))


def is_intact(row: tuple[Any, ...], stored: int | None) -> bool:
    return stored is None or stored == checksum(row)
