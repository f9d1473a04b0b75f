"""Finds rows by their content or id, at a few bytes a row."""

import hashlib
from functools import cache
from itertools import repeat

import numpy as np

from everlearn.learning.batch import Array, Batch, Features
from everlearn.learning.features.hashing import scramble


@cache
def multipliers(count: int) -> Array:
    """Odd 64-bit numbers; a longer run starts with the shorter ones."""
    return np.frombuffer(hashlib.shake_128(b"everlearn").digest(8 * count), "<u8") | np.uint64(1)


def hash_words(words: Array) -> Array:
    return (words ^ (words >> 15)).astype(np.uint64) @ multipliers(words.shape[1])


def input_keys(batch: Batch) -> Array:
    """A hash of each row's x as it was sent."""
    if batch.raw is not None:  # after a newline comes an embedding, which rounding may change
        return np.array([digest(row.partition(b"\n")[0]) for row in batch.raw], np.uint64)
    return reading_keys(batch.features)


def reading_keys(features: Features) -> Array:
    """A hash of each row's x as the model reads it, which ignores case and spacing."""
    numbers, tokens = features.numbers, features.tokens
    if isinstance(numbers, np.ndarray):
        return hash_words((numbers + np.float32(0)).view(np.uint32))  # -0 becomes 0
    cells = scramble(
        (numbers.data + 0.0).view(np.uint64) ^ multipliers(1)
    ) + numbers.indices.astype(np.uint64)
    keys = _row_sums(scramble(cells) * (numbers.indices >= features.embedded), numbers.indptr)
    if tokens is not None:
        keys += _row_sums(scramble(~tokens.indices.astype(np.uint64)), tokens.indptr)
    return keys


def _row_sums(hashes: Array, ends: Array) -> Array:
    return np.diff(np.append(np.uint64(0), hashes.cumsum())[ends])


def answer_keys(targets: Array) -> Array:
    if targets.dtype == np.uint8:
        return hash_words(np.ascontiguousarray(targets).view(np.uint32))
    numbers = np.where(np.isnan(targets), np.inf, targets + 0.0).reshape(len(targets), -1)
    return hash_words(numbers.view(np.uint32))


def content_keys(inputs: Array, targets: Array) -> Array:
    """A hash of each row's x and y."""
    return (inputs ^ (inputs >> 29)) * multipliers(1) + answer_keys(targets)


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def id_key(name: str) -> int:
    return digest(name.encode(errors="surrogatepass"))


def row_keys(batch: Batch, contents: Array) -> Array:
    """Each row's identity: a hash of its id if it has one, or else of its content."""
    if batch.ids is None:
        return contents
    pairs = zip(batch.ids, contents.tolist(), strict=True)
    return np.array([key if name is None else id_key(name) for name, key in pairs], np.uint64)


class Index:
    """A sorted array of keys, and a dictionary of those added since it was sorted.

    Nothing is ever deleted, so the caller checks that the slot still holds the key.
    """

    def __init__(self, keys: Array, slots: Array) -> None:
        order = np.argsort(keys)
        self._keys, self._slots = keys[order], np.append(slots[order], 0).astype(np.int32)
        self._added: dict[int, int] = {}

    @property
    def overgrown(self) -> bool:
        return len(self._added) > 4096 + len(self._keys) // 8

    def add(self, keys: Array, slots: Array) -> None:
        self._added.update(zip(keys.tolist(), slots.tolist(), strict=True))

    def guess(self, keys: Array) -> Array:
        added = np.fromiter(map(self._added.get, keys.tolist(), repeat(-1)), np.int64, len(keys))
        return np.where(added < 0, self._slots[self._keys.searchsorted(keys)], added)

    def has(self, keys: Array) -> Array:
        """True for every key that is held, and for some that were."""
        added = np.fromiter(map(self._added.__contains__, keys.tolist()), bool, len(keys))
        return added | (self._keys.searchsorted(keys, "right") > self._keys.searchsorted(keys))
