"""Lays checked records out as dense and sparse columns."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Features
from everlearn.learning.features.dates import calendar_words
from everlearn.learning.features.fields import Field, Fields, Record
from everlearn.learning.features.hashing import COLUMNS, hash_strings

MOST_LOGARITHMS = 64
"""So many number fields get a second, logarithmic column, which tells 1 from 10 among millions."""


def featurise(fields: Fields, records: Sequence[Record], embeddings: Array | None) -> Features:
    """The features of records that `fields` has checked.

    Embeddings come first and fields follow in order, so more fields only add columns at the end.
    """
    blocks = [] if embeddings is None else [embeddings]
    numbers = 0
    for field in fields.members:
        if field.width:
            blocks.append(_values(field, records))
        if field.kind == "number" and (numbers := numbers + 1) <= MOST_LOGARITHMS:
            blocks.append(np.arcsinh(blocks[-1], dtype=np.float64))
    dense = np.hstack([np.empty((len(records), 0), np.float32), *blocks], dtype=np.float32)
    groups = tuple(block.shape[1] for block in blocks)
    return Features(dense, groups, _sparse(fields, records))


def text_of(fields: Fields, record: Record) -> str:
    """What a pretrained encoder reads: the record's known strings, but for dates and times."""
    strings = (record.get(name) for name in _string_names(fields))
    return "\n".join(string for string in strings if string and not calendar_words(string))


def _values(field: Field, records: Sequence[Record]) -> Array:
    values = [record.get(field.name) for record in records]
    if field.kind != "list":
        return np.array(values, np.float32)[:, None]  # None becomes NaN
    block = np.full((len(records), field.width), np.nan, np.float32)
    for row, value in enumerate(values):
        if value is not None:
            block[row] = value
    return block


def _string_names(fields: Fields) -> list[str]:
    return [field.name for field in fields.members if field.kind == "string"]


@lru_cache(maxsize=4096)
def _salt(name: str) -> int:
    digest = blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _sparse(fields: Fields, records: Sequence[Record]) -> csr_array | None:
    names = [(name, _salt(name)) for name in _string_names(fields)]
    if not names:
        return None
    strings, salts, ends = [], [], [0]
    for record in records:
        for name, salt in names:
            if (string := record.get(name)) is not None:
                strings.append(" ".join(calendar_words(string)) or string)
                salts.append(salt)
        ends.append(len(strings))
    if not strings:
        return csr_array((len(records), COLUMNS), dtype=np.float32)
    counts, columns, weights = hash_strings(strings, np.array(salts, np.uint64))
    starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return csr_array((weights, columns, starts[ends]), shape=(len(records), COLUMNS))
