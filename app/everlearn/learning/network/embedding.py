"""The first layer's weights for hashed tokens: a bounded table, with a line for each token."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array
from everlearn.learning.checkpoint import Part, State, grown, require, shape_of
from everlearn.learning.config import Tuning
from everlearn.learning.features.hashing import HASH_BITS, HASHES, SOURCES

MOST_WEIGHTS = 1 << 23  # 32 MB
MOST_LINES = 1 << 16
MOST_TRAINED = 512  # about the most words of one string that a step trains on
FREE = HASHES  # in place of a hash, for a line that has no token


class Embedding(Part):
    """Line 0 is all zeros, and stands for every token that has no line."""

    STORED: ClassVar = {"table": "table", "hashes": "hashes", "counts": "counts", "rows": "rows"}

    def __init__(self, members: int, units: int, tuning: Tuning) -> None:
        self.members, self.tuning = members, tuning
        self.table = np.zeros((1, members * units), np.float32)
        self.hashes = np.full(1, FREE, np.int32)
        self.counts = np.zeros(1, np.float32)  # the rows that had each token
        self.rows = 0
        self._lines = np.zeros(1, np.uint16)  # by hash; left short while there are no tokens

    @property
    def tokens_per_row(self) -> float:
        return float(self.counts.sum()) / max(self.rows, 1)

    def observe(self, tokens: csr_array) -> None:
        """Count new rows' tokens. In a full table, new ones take the lines of the rarest."""
        hashes, counts = np.unique(tokens.indices % HASHES, return_counts=True)
        most = max(min(MOST_WEIGHTS // self.table.shape[1], MOST_LINES), len(self.table))
        if len(self._lines) < HASHES:
            self._lines = grown(self._lines, HASHES)
        self.rows += tokens.shape[0]
        is_new = self._lines[hashes] == 0
        self.counts[self._lines[hashes[~is_new]]] += counts[~is_new]
        new = np.flatnonzero(is_new)[np.argsort(-counts[is_new], kind="stable")]
        if not len(new):
            return
        if (short := len(new) + 1 - int((self.hashes == FREE).sum())) > 0:
            self._resize(min(len(self.table) + max(short, len(self.table) // 4), most))
        lines = 1 + np.argsort(self.counts[1:], kind="stable")[: len(new)]
        # A token keeps its line against a rarer one. Counts fade, or none would ever give way.
        wins = self.counts[lines] <= counts[new[: len(lines)]]
        self.counts *= np.float32(1 - 0.1 * np.count_nonzero(~wins) / most)
        lines, new = lines[wins], new[: len(lines)][wins]
        self._lines[self.hashes[lines[self.hashes[lines] != FREE]]] = 0
        self.table[lines], self.hashes[lines], self.counts[lines] = 0, hashes[new], counts[new]
        self._lines[hashes[new]] = lines

    def select(
        self, tokens: csr_array, gains: Array, rng: np.random.Generator | None = None
    ) -> "Selection":
        """Look rows' tokens up. With `rng`, some are dropped for training."""
        lines = self._lines.take(tokens.indices % HASHES, mode="clip").astype(np.int32)
        sources, values, ends = tokens.indices >> HASH_BITS, tokens.data, tokens.indptr
        if rng is not None:
            # Only long strings lose tokens. A category has few, and each is needed.
            chances = (2 * values).clip(1 - self.tuning.token_dropout, 1)
            np.minimum(chances, MOST_TRAINED * np.square(values), out=chances)
            kept = np.flatnonzero((rng.random(len(lines), np.float32) < chances) & (lines > 0))
            lines, sources, values = lines[kept], sources[kept], (values / chances)[kept]
            ends = kept.searchsorted(ends).astype(np.int32)
        shape = tokens.shape[0], len(self.table)
        return Selection(self, csr_array((values * gains[sources], lines, ends), shape), sources)

    def _resize(self, lines: int) -> None:
        if lines > len(self.table):
            self.table, self.counts = grown(self.table, lines), grown(self.counts, lines)
            self.hashes = grown(self.hashes, lines, FREE)

    def prepare(self, state: State) -> None:
        lines, width = shape_of(state, "table", 2)
        fits = width == self.table.shape[1] and lines <= MOST_LINES
        require(fits, "the table of tokens has the wrong shape")
        self._resize(lines)

    def verify(self) -> None:
        used = np.flatnonzero(self.hashes != FREE)
        require((self.hashes <= FREE).all() and (self.counts >= 0).all(), "a token is out of range")
        require(used.all() and not self.table[0].any(), "tokens never taught have weights")
        self._lines = np.zeros(HASHES if len(used) else 1, np.uint16)
        self._lines[self.hashes[used]] = used
        require(np.count_nonzero(self._lines) == len(used), "a token has two lines")


@dataclass
class Selection:
    """Some rows' tokens, as lines of a table."""

    embedding: Embedding
    matrix: csr_array
    sources: Array

    def sums(self) -> Array:
        """What they add to the first layer's sums: (members, rows, units)."""
        sums, members = self.matrix @ self.embedding.table, self.embedding.members
        return sums.reshape(len(sums), members, sums.shape[1] // members).swapaxes(0, 1)

    def step(self, deltas: Array) -> "Step":
        """Descent in which a token learns at the square of its inverse document frequency, just
        as it would in a linear model on TF-IDF features."""
        embedding = self.embedding
        lines, _, gradient = self._gradient(deltas)
        rarity = 1 + np.log((1 + embedding.rows) / (1 + np.append(embedding.counts[lines], 0)))
        rates = (embedding.tuning.token_rate * np.square(rarity / rarity[-1])[:-1]).astype("f")
        energy = float(rates @ np.einsum("ij,ij->i", gradient, gradient))
        return Step(embedding.table, lines, gradient, rates, energy)

    def gain_gradient(self, deltas: Array) -> Array:
        """The loss's gradient by the log of each source's gain."""
        lines, places, gradient = self._gradient(deltas)
        sources = np.zeros(len(lines), np.intp)
        sources[places] = self.sources
        effects = np.einsum("ij,ij->i", gradient, self.embedding.table[lines])
        return np.bincount(sources, effects, SOURCES)

    def _gradient(self, deltas: Array) -> tuple[Array, Array, Array]:
        """The lines in use, each token's place among them, and each line's gradient."""
        matrix = self.matrix
        lines = np.flatnonzero(np.bincount(matrix.indices))
        places = np.empty(matrix.shape[1], np.int32)
        places[lines] = np.arange(len(lines))
        places = places[matrix.indices]
        compact = csr_array((matrix.data, places, matrix.indptr), (matrix.shape[0], len(lines)))
        return lines, places, compact.T @ deltas.swapaxes(0, 1).reshape(matrix.shape[0], -1)


@dataclass
class Step:
    """A move of some lines, whose size is yet to be chosen."""

    table: Array
    lines: Array
    gradient: Array
    rates: Array
    energy: float

    def apply(self, size: float) -> None:
        self.gradient *= (size * self.rates)[:, None]
        self.table[self.lines] -= self.gradient
