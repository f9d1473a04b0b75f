"""Large arrays change a few rows at a time, so only those rows are published and written."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct, field

from everlearn import limits
from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import grown
from everlearn.learning.memory.index import multipliers

PATCH_BYTES = 4 * limits.MIB  # small enough that writing one does not hold up other models


class Patch(Struct):
    """Some rows of one array. Field names are spelled out because checkpoints keep them."""

    key: str = field(name="key")
    shape: tuple[int, ...] = field(name="shape")
    rows: np.ndarray = field(name="rows")
    values: np.ndarray = field(name="values")
    is_first: bool = field(name="is_first")
    """Whether the array starts afresh from zeros. Otherwise it may have grown by rows of zeros."""


class Patcher:
    """Keeps a hash of each row of some arrays, and so can tell which have changed."""

    def __init__(self, arrays: Mapping[str, Array] | None = None) -> None:
        self._hashes = _hashed(arrays or {})

    def patches(self, arrays: Mapping[str, Array]) -> list[Patch]:
        """The patches that turn the arrays of the last call into these."""
        before, self._hashes, patches = self._hashes, _hashed(arrays), []
        for (key, *form), hashes in self._hashes.items():
            lines, earlier = _as_rows(arrays[key]), before.get((key, *form))
            if is_first := earlier is None or len(earlier) > len(hashes):
                earlier = hashes[:0]
            assert earlier is not None
            rows = np.flatnonzero(hashes != grown(earlier, len(hashes))).astype(np.int32)
            most, is_resized = PATCH_BYTES // lines[0].nbytes, len(earlier) < len(hashes)
            for start in range(0, max(len(rows), is_resized), most):
                some = rows[start : start + most]
                shape = arrays[key].shape
                patches.append(Patch(key, shape, some, lines[some], is_first and not start))
        return patches


def patched(arrays: Mapping[str, Array], patches: Iterable[Patch]) -> dict[str, Array]:
    """Copies of the arrays with the patches applied. Those that no patch touches are shared."""
    changed: dict[str, Array] = {}
    for patch in patches:
        old = None if patch.is_first else changed.get(patch.key, arrays.get(patch.key))
        if old is None or patch.key not in changed or old.shape != patch.shape:
            changed[patch.key] = np.zeros(patch.shape, patch.values.dtype)
            if old is not None:
                changed[patch.key][: len(old)] = old
        _as_rows(changed[patch.key])[patch.rows] = patch.values
    return {**arrays, **changed}


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else math.gcd(len(array), 256))


def _hashed(arrays: Mapping[str, Array]) -> dict[tuple[Any, ...], Array]:
    """Each array's row hashes, under its key and row layout. A row of zeros has the hash 0."""
    hashes: dict[tuple[Any, ...], Array] = {}
    for key, array in arrays.items():
        # With words of 32 bits and sums of 64, the worst chance of a collision is 1 in 2**32.
        words = np.ascontiguousarray(_as_rows(array)).view(f"u{min(array.itemsize, 4)}")
        sums = np.einsum("ij,j->i", words, multipliers(words.shape[1]))
        hashes[key, array.shape[1:], words.shape[1], array.dtype.str] = sums
    return hashes
