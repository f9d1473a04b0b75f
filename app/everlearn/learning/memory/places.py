"""Inputs as places in a space where each field counts alike, for finding their near neighbours.

Distances are not taken inside the network: that learns to ignore whatever does not tell its classes
apart, and with one class it ignores everything.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Features, rows_of
from everlearn.learning.features.hashing import HASHES
from everlearn.learning.features.inputs import Inputs, absent_as_zero, compressed

PAIRS_AT_ONCE = 1 << 21


class Places(NamedTuple):
    """Two unrelated rows are a squared distance of about 2 apart for each field."""

    dense: Array
    words: csr_array | None
    squares: Array
    """Of each one's length."""
    fields: Array
    """How many each has."""

    @classmethod
    def of(cls, features: Features, inputs: Inputs, rarity: Array | None = None) -> "Places":
        """Within a string, words count by their `rarity`, if it is given."""
        values, groups = inputs.values(features), np.array(features.groups, np.int64)
        dense = compressed(inputs.scaler(values))
        dense[:, inputs.logged] = inputs.logarithms(values)
        widths = groups.repeat(groups)[inputs.columns]
        dense = absent_as_zero(dense) / np.sqrt(widths, dtype=np.float32)
        strings: Array = np.zeros(len(features), np.float32)
        words, tokens = None, features.tokens
        if tokens is not None:
            hashes, rows = tokens.indices % HASHES, rows_of(tokens)
            # A string's words have length 1, as have its runs of each length.
            strings = np.bincount(rows, tokens.data**2, len(features)).astype(np.float32) / 3
            weights = tokens.data if rarity is None else tokens.data * rarity[hashes]
            lengths = np.maximum(np.bincount(rows, weights**2, len(features)), 1e-9)
            parts = np.float32(weights * np.sqrt(strings / lengths)[rows]), hashes, tokens.indptr
            words = csr_array(parts, shape=(len(features), HASHES))
        squares = np.einsum("ij,ij->i", dense, dense) + strings
        return cls(dense, words, squares, np.maximum((1 / widths).sum() + strings, 1))


class Landmarks:
    """Places that many others are measured against."""

    def __init__(self, places: Places) -> None:
        self.rows_at_once = min(1024, PAIRS_AT_ONCE // len(places.dense))
        self._dense, self._squares, self._rows_by_word = places.dense, places.squares, None
        if (words := places.words) is not None:
            self._hashes = np.append(np.flatnonzero(np.bincount(words.indices)), HASHES)
            self._rows_by_word = self._in_known_words(words).T.tocsr()

    def squared_distances(self, places: Places) -> Array:
        """(places, landmarks)"""
        squares = places.dense @ self._dense.T
        if places.words is not None and self._rows_by_word is not None:
            squares += (self._in_known_words(places.words) @ self._rows_by_word).toarray()
        squares *= -2
        squares += self._squares
        squares += places.squares[:, None]
        return np.maximum(squares, 0, out=squares)

    def _in_known_words(self, words: csr_array) -> csr_array:
        columns = self._hashes.searchsorted(words.indices).astype(np.int32)
        parts = words.data * (self._hashes[columns] == words.indices), columns, words.indptr
        return csr_array(parts, shape=(words.shape[0], len(self._hashes)))
