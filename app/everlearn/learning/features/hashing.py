"""Hashes strings into sparse columns: words, pairs of words and runs of characters.

Stored weights are tied to these columns, so the hash must never change. Many strings are hashed
together, as one array of code points.
"""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from everlearn.learning.batch import Array

COLUMN_BITS = 20
COLUMNS = 1 << COLUMN_BITS
FIRST_RUN_COLUMN = COLUMNS // 2
"""Words and their pairs fall below this column, runs of characters from it on."""

RUN_LENGTH = 4
RUN_REACH = 500
"""Runs come from this many characters at the start of a string. Further on, words are enough."""
BLOCK = 100_000
"""Characters hashed at once, and the most that are read of one string once it is normalised."""

_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_START = "\n"  # opens each string, so even an empty one has a word

# Characters that are a word by themselves: punctuation, symbols, kana, ideographs and emoji.
# They are listed by range because Unicode's own tables change with Python's version.
_LONE_RANGES = (
    (0x00, 0x1F), (0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0xBF), (0x60C, 0x60C),
    (0x61B, 0x61F), (0x964, 0x965), (0x2010, 0x2BFF), (0x2E80, 0x9FFF), (0x1F000, 0x3FFFF),
)  # fmt: skip
_LETTER = np.ones(0x40001, bool)
_LETTER[ord(" ")] = False
for _first, _last in _LONE_RANGES:
    _LETTER[_first : _last + 1] = False


def scramble(hashes: Array) -> Array:
    """Spread every bit of each uint64 over the high ones."""
    hashes = hashes * _MIXER
    return (hashes ^ (hashes >> np.uint64(32))) * _MIXER


def hash_strings(strings: Sequence[str], salts: Array) -> tuple[Array, Array, Array]:
    """Each string's count of columns, then all the columns and their weights, string by string.

    Equal words under different salts get different columns. A word counts once however often it
    comes, and a string's words and its runs each have length 1, so long text drowns nothing.
    """
    parts = [_hash_block(block, salts[first:]) for first, block in _cleaned_blocks(strings)]
    counts, columns, weights = map(np.concatenate, zip(*parts, strict=True))
    return counts, columns, weights


def _cleaned_blocks(strings: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The strings with case, spacing and variant characters evened out; where each block starts."""
    first, block, size = 0, [], 0
    for number, string in enumerate(strings, 1):
        words = unicodedata.normalize("NFKC", string).casefold()[:BLOCK].split()
        block.append(f"{_START}{' '.join(words)} ")
        size += len(block[-1])
        if size >= BLOCK or number == len(strings):
            yield first, block
            first, block, size = number, [], 0


def _hash_block(cleaned: list[str], salts: Array) -> tuple[Array, Array, Array]:
    lengths = np.array([len(string) for string in cleaned])
    codes = np.frombuffer("".join(cleaned).encode("utf-32-le", "surrogatepass"), "<u4")
    owners = np.repeat(np.arange(len(cleaned)), lengths)
    offsets = np.arange(len(codes)) - (np.cumsum(lengths) - lengths)[owners]
    letters = _LETTER.take(codes, mode="clip")

    def keys(starts: Array, hashes: Array, first_column: int) -> Array:
        owner = owners[starts]
        columns = scramble(hashes + salts[owner]) >> np.uint64(65 - COLUMN_BITS)
        return (owner << COLUMN_BITS) + columns.view(np.int64) + first_column

    found = np.concatenate(
        [
            keys(*_words(codes, letters), 0),
            keys(*_runs(codes, letters, offsets < RUN_REACH), FIRST_RUN_COLUMN),
        ]
    )
    found.sort()
    found = found[np.concatenate([[True], found[1:] != found[:-1]])]
    sizes = np.bincount(found >> (COLUMN_BITS - 1), minlength=2 * len(cleaned))
    weights = np.repeat((np.maximum(sizes, 1) ** -0.5).astype(np.float32), sizes)
    return sizes[::2] + sizes[1::2], (found & (COLUMNS - 1)).astype(np.int32), weights


def _words(codes: Array, letters: Array) -> tuple[Array, Array]:
    """Where each word and each pair of neighbouring words starts, and its hash."""
    inside = np.concatenate([[False], letters[1:] & letters[:-1]])
    cuts = np.flatnonzero(~inside)
    powers = np.full(len(codes), _BASE, np.uint64).cumprod()
    inverses = np.full(len(codes), _INVERSE, np.uint64).cumprod()
    hashes = np.add.reduceat(codes * powers, cuts) * inverses[cuts]
    kept = codes[cuts] != ord(" ")
    starts, hashes = cuts[kept], hashes[kept]
    paired = codes[starts[1:]] != ord(_START)
    pairs = scramble(hashes[:-1]) + hashes[1:]
    return np.concatenate([starts, starts[1:][paired]]), np.concatenate([hashes, pairs[paired]])


def _runs(codes: Array, letters: Array, within_reach: Array) -> tuple[Array, Array]:
    """Where each run of a word's characters starts, and its hash. A word's ends count."""
    padded = np.where(letters, codes, ord(" ")).astype(np.uint64)
    starts = np.flatnonzero(within_reach[:-1] & letters[1:])
    for offset in range(2, RUN_LENGTH - 1):
        starts = starts[letters[starts + offset]]
    hashes = padded[starts]
    for offset in range(1, RUN_LENGTH):
        hashes = hashes * np.uint64(_BASE) + padded[starts + offset]
    return starts, hashes
