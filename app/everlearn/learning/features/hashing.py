"""Hashes strings into tokens: words, pairs of words and runs of characters.

Stored weights are tied to these hashes, so they must never change. Many strings are hashed
together, as one array of code points.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array

HASH_BITS = 20
HASHES = 1 << HASH_BITS
SOURCES = 512
COLUMNS = SOURCES * HASHES
"""A token's column is its hash, under high bits that say which field or part of a date gave it."""

SKETCH_WIDTH = 64

RUN_LENGTHS = 4, 3
RUN_REACH = 500
"""Runs come from this many characters at the start of a string. Further on, words are enough."""
BLOCK = 100_000
"""Characters hashed at once, and the most that are read of one string once it is normalised."""

_KINDS = 1 + len(RUN_LENGTHS)
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 1 << 64)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2013\u2014øłđı", "'''\"\"--oldi")  # noqa: RUF001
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


def hash_numbers(numbers: Array, salts: Array) -> Array:
    return (scramble(numbers.astype(np.uint64) + salts) >> np.uint64(65 - HASH_BITS)).view(np.int64)


def hash_strings(strings: Sequence[str], salts: Array) -> tuple[Array, Array, Array]:
    """For each token, in order of the strings: which string it is from, its hash and its weight.

    Equal words under different salts get different hashes. A token counts once however often it
    comes. A string's words have length 1, as have its runs of each length, so that a long
    text does not outweigh the other fields.
    """
    found = np.concatenate([_hash_block(*block, salts) for block in _blocks(strings)])
    found.sort()
    found = found[np.concatenate([[True], found[1:] != found[:-1]])]
    kinds = found >> HASH_BITS
    weights = np.bincount(kinds).astype(np.float32)[kinds] ** -0.5
    return kinds // _KINDS, found & (HASHES - 1), weights


def _blocks(strings: Sequence[str]) -> Iterator[tuple[list[str], list[int]]]:
    """Spellings to hash together, and which string each is of."""
    block, owners, size = [], [], 0
    for number, string in enumerate(strings):
        for spelling in _spellings(string):
            block.append(f"{_START}{' '.join(spelling.split())} ")
            owners.append(number)
            size += len(block[-1])
        if size >= BLOCK or number == len(strings) - 1:
            yield block, owners
            block, owners, size = [], [], 0


def _spellings(string: str) -> set[str]:
    """A string with its case and variant characters evened out. One with accents or curly quotes
    is also read as it would be typed without them."""
    even = unicodedata.normalize("NFKC", string).casefold()[:BLOCK]
    if even.isascii():
        return {even}
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", even)).translate(_PLAIN)
    return {even, unicodedata.normalize("NFC", bare)}


def _hash_block(spellings: list[str], strings: list[int], salts: Array) -> Array:
    """Each token as one number: its string, then its kind, then its hash."""
    lengths = np.array([len(spelling) for spelling in spellings])
    codes = np.frombuffer("".join(spellings).encode("utf-32-le", "surrogatepass"), "<u4")
    owners = np.repeat(strings, lengths)
    within_reach = np.arange(len(codes)) < (np.cumsum(lengths) - lengths + RUN_REACH).repeat(
        lengths
    )
    letters = _LETTER.take(codes, mode="clip")
    kinds = [_words(codes, letters), *(_runs(codes, letters, within_reach, n) for n in RUN_LENGTHS)]
    return np.concatenate(
        [
            ((owners[starts] * _KINDS + kind) << HASH_BITS)
            + hash_numbers(hashes, salts[owners[starts]])
            + (HASHES // 2 if kind else 0)  # runs have the upper half to themselves
            for kind, (starts, hashes) in enumerate(kinds)
        ]
    )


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


def _runs(codes: Array, letters: Array, within_reach: Array, length: int) -> tuple[Array, Array]:
    """Where each run of a word's characters starts, and its hash. A word's ends count."""
    padded = np.where(letters, codes, ord(" ")).astype(np.uint64)
    starts = np.flatnonzero(within_reach[:-1] & letters[1:])
    for offset in range(2, length - 1):
        starts = starts[letters[starts + offset]]
    hashes = padded[starts]
    for offset in range(1, length):
        hashes = hashes * np.uint64(_BASE) + padded[starts + offset]
    return starts, hashes


def sketch(tokens: csr_array) -> Array:
    """A short dense stand-in for each row, with about the same distances between rows."""
    signs = 1 - 2 * (tokens.indices // SKETCH_WIDTH & 1).astype(np.float32)
    parts = tokens.data * signs, tokens.indices % SKETCH_WIDTH, tokens.indptr
    return csr_array(parts, shape=(tokens.shape[0], SKETCH_WIDTH)).toarray()
