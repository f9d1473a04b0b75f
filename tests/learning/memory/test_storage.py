"""The memory returns what it was given."""

import numpy as np

from everlearn.learning.memory.storage import Matrix
from learning.pupil import read, records


def test_slots_return_what_was_last_put_in_them():
    store, rows = Matrix(), read(*records(text=["one", "two words", "three more words"])).tokens
    store.put(np.array([0]), None)
    assert store.take(np.array([0])) is None
    store.widen(rows, 8)
    store.put(np.array([7, 2, 4]), rows)
    store.put(np.array([2]), rows[[0]])
    store.put(np.array([4]), None)
    store.reserve(600)
    taken = store.take(np.array([7, 2, 4, 0, 500]))
    assert taken.indices.tolist() == 2 * rows[[0]].indices.tolist()
    assert taken.data.tolist() == 2 * rows[[0]].data.tolist()
    assert np.diff(taken.indptr).tolist() == [rows[[0]].nnz] * 2 + [0] * 3
