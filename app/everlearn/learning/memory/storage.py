"""A matrix whose rows can be replaced, each at a cost that follows what that row holds."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import grown


class Matrix:
    """It is dense or sparse, like the rows it is given. A sparse row is kept as packed bytes."""

    def __init__(self) -> None:
        self._rows: Array | None = None
        self._entry: np.dtype[np.void] | None = None
        self._width = 0

    def widen(self, like: Array | csr_array, rows: int) -> None:
        self._width = like.shape[1]
        if self._rows is None and isinstance(like, np.ndarray):
            self._rows = np.zeros((rows, self._width), like.dtype)
        elif self._rows is None:
            self._rows = np.full(rows, b"", object)
            self._entry = np.dtype([("column", np.int32), ("value", like.dtype)])

    def reserve(self, rows: int) -> None:
        if self._rows is not None and self._entry is None:
            self._rows = grown(self._rows, rows)
        elif self._rows is not None:
            self._rows = np.append(self._rows, np.full(rows - len(self._rows), b"", object))

    def put(self, slots: Array, rows: Array | csr_array | None) -> None:
        """None empties them."""
        if self._rows is None:
            return
        if rows is None:
            self._rows[slots] = 0 if self._entry is None else b""
        elif isinstance(rows, np.ndarray):
            self._rows[slots] = rows
        else:
            entries = np.empty(rows.nnz, self._entry)
            entries["column"], entries["value"] = rows.indices, rows.data
            packed, cuts = entries.tobytes(), (rows.indptr.astype(int) * entries.itemsize).tolist()
            self._rows[slots] = np.array([packed[a:b] for a, b in pairwise(cuts)], object)

    def take(self, slots: Array) -> Array | csr_array | None:
        """None until it has been given any rows."""
        if self._rows is None:
            return None
        if self._entry is None:
            return self._rows.take(slots, axis=0)
        packed = self._rows.take(slots).tolist()
        entries = np.frombuffer(b"".join(packed), self._entry)
        starts = np.cumsum([0, *map(len, packed)]) // self._entry.itemsize
        parts = entries["value"].copy(), entries["column"].copy(), starts.astype(np.int32)
        return csr_array(parts, shape=(len(packed), self._width))
