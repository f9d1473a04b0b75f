"""Large arrays change a few rows at a time, so only those rows are published and written."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct, field

from everlearn.learning.batch import Array
from everlearn.learning.memory.index import multipliers
from everlearn.service import limits

PATCH_BYTES = 4 * limits.MIB  # so that writing one holds up no other model


class Patch(Struct):
    """Some rows of one array. Field names are spelled out because checkpoints keep them."""

    key: str = field(name="key")
    shape: tuple[int, ...] = field(name="shape")
    rows: np.ndarray = field(name="rows")
    values: np.ndarray = field(name="values")


class Patcher:
    """Keeps a hash of each row of some arrays, and so can tell which have changed."""

    def __init__(self, arrays: Mapping[str, Array] | None = None) -> None:
        self._hashes = _hashed(arrays or {})

    def patches(self, arrays: Mapping[str, Array]) -> list[Patch]:
        """From the arrays as they were at the last call to these."""
        before, self._hashes, patches = self._hashes, _hashed(arrays), []
        for (key, shape, dtype), hashes in self._hashes.items():
            rows, lines = np.arange(len(hashes), dtype=np.int32), _as_rows(arrays[key])
            if (earlier := before.get((key, shape, dtype))) is not None:
                rows = rows[hashes != earlier]
            most = PATCH_BYTES // lines[0].nbytes
            for some in (rows[start : start + most] for start in range(0, len(rows), most)):
                patches.append(Patch(key, shape, some, lines[some]))
        return patches


def patched(arrays: Mapping[str, Array], patches: Iterable[Patch]) -> dict[str, Array]:
    """The arrays that are given stay as they are."""
    changed: dict[str, Array] = {}
    for patch in patches:
        array = changed.get(patch.key, arrays.get(patch.key))
        if array is None or (array.shape, array.dtype) != (patch.shape, patch.values.dtype):
            array = np.zeros(patch.shape, patch.values.dtype)
        elif patch.key not in changed:
            array = array.copy()
        _as_rows(array)[patch.rows] = patch.values
        changed[patch.key] = array
    return {**arrays, **changed}


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else math.gcd(len(array), 256))


def _hashed(arrays: Mapping[str, Array]) -> dict[tuple[str, tuple[int, ...], str], Array]:
    hashes = {}
    for key, array in arrays.items():
        # With words of 32 bits and sums of 64, the worst chance of a collision is 1 in 2**32.
        words = np.ascontiguousarray(_as_rows(array)).view(f"u{min(array.itemsize, 4)}")
        sums = np.einsum("ij,j->i", words, multipliers(words.shape[1]))
        hashes[key, array.shape, array.dtype.str] = sums
    return hashes
