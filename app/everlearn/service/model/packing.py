"""The stored form of journal entries and checkpoints: MessagePack, then a CRC-32."""

import zlib
from typing import Any

import msgspec
import numpy as np

from everlearn.service.errors import Damaged


def _plain(value: np.ndarray[Any, Any]) -> tuple[str, tuple[int, ...], memoryview]:
    return value.dtype.str, value.shape, np.ravel(value).view(np.uint8).data


def _array(_: type, plain: tuple[str, list[int], bytes]) -> np.ndarray[Any, Any]:
    dtype, shape, data = plain
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack(value: Any) -> bytes:
    body = msgspec.msgpack.encode(value, enc_hook=_plain)
    return body + zlib.crc32(body).to_bytes(4)


def unpack(packed: bytes, decoder: msgspec.msgpack.Decoder[Any]) -> Any:
    body = memoryview(packed)[:-4]
    if zlib.crc32(body).to_bytes(4) != packed[-4:] or not body:
        raise Damaged("its checksum does not match")
    return decoder.decode(body)


def decoder_for(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_array)
