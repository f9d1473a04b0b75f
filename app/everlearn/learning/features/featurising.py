"""Lays checked records out as sparse numbers and hashed tokens."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Features
from everlearn.learning.features import dates
from everlearn.learning.features.fields import Fields, Record
from everlearn.learning.features.hashing import (
    COLUMNS,
    HASH_BITS,
    SOURCES,
    hash_numbers,
    hash_strings,
)

SOURCES_EACH = 1 + dates.CATEGORIES  # of a string field: its text, and each part of a date


def layout(fields: Fields, embedded: int) -> tuple[list[int], dict[str, tuple[int, int]]]:
    """The widths of the runs of columns, and each field's first column and first source."""
    groups, places, width, source = [embedded] * bool(embedded), {}, embedded, 0
    for field in fields.members:
        places[field.name] = width, source
        groups += [field.width] if field.width else [1] * dates.AMOUNTS
        width += field.width or dates.AMOUNTS
        source += 0 if field.width else SOURCES_EACH
    return groups, places


def featurise(fields: Fields, records: Sequence[Record], embeddings: Array | None) -> Features:
    """The features of records that `fields` has checked.

    Embeddings come first and fields follow in order, so more fields only add columns at the end.
    Any string may be a date, so each string field has columns for one.
    """
    groups, places = layout(fields, 0 if embeddings is None else embeddings.shape[1])
    width, has_tokens = sum(groups), not all(field.width for field in fields.members)

    columns: list[int] = []
    values: list[float] = []
    ends, texts, moments, tags = [0], [], [], []
    for row, record in enumerate(records):
        if embeddings is not None:
            columns += range(groups[0])
            values += embeddings[row].tolist()
        for name, (column, first) in places.items():
            value = record.get(name)
            if value is None:
                continue
            if isinstance(value, str):
                if (moment := dates.moment_of(value)) is None:
                    texts.append((row, first, _salt(name), value))
                    continue
                moments.append((row, first, _salt(name), moment[dates.AMOUNTS :]))
                value = list(moment[: dates.AMOUNTS])
            elif isinstance(value, list) and fields.by_name[name].kind == "tags":
                tags.append((row, first, name, value))
                continue
            if isinstance(value, list):
                columns += range(column, column + len(value))
                values += value
            else:
                columns.append(column)
                values.append(value)
        ends.append(len(values))
    parts = np.array(values, float), np.array(columns, np.int32), np.array(ends, np.int32)
    numbers = csr_array(parts, shape=(len(records), width))
    days = tuple(places[field.name][0] for field in fields.members if not field.width)
    tokens = _tokens(texts, moments, tags, len(records)) if has_tokens else None
    return Features(numbers, tuple(groups), tokens, days, 0 if embeddings is None else groups[0])


def text_of(fields: Fields, record: Record) -> str:
    """What a pretrained encoder reads: the record's known strings, but for dates and times."""
    strings = (record.get(field.name) for field in fields.members if field.kind == "string")
    return "\n".join(string for string in strings if string and not dates.moment_of(string))


@lru_cache(maxsize=4096)
def _salt(name: str) -> int:
    digest = blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _distinct(tags: list[str]) -> list[str]:
    """Tags with their order, case and spacing evened out. An empty list is a tag of its own."""
    return sorted({" ".join(normalize("NFKC", tag).casefold().split()) for tag in tags}) or [""]


def _tokens(
    texts: list[tuple[int, int, int, str]],
    moments: list[tuple[int, int, int, tuple[float, ...]]],
    tags: list[tuple[int, int, str, list[str]]],
    count: int,
) -> csr_array:
    """Each value comes after its row, its field's first source, and its field's salt or name."""
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    if texts:
        rows, sources, salts, strings = zip(*texts, strict=True)
        owners, hashes, weights = hash_strings(strings, np.array(salts, np.uint64))
        found.append((np.array(rows)[owners], np.array(sources)[owners], hashes, weights))
    if moments:
        rows, sources, salts, parts = zip(*moments, strict=True)
        owners, part = np.nonzero(~np.isnan(parts))
        codes = np.array(parts)[owners, part].astype(int) * dates.CATEGORIES + part
        hashes = hash_numbers(codes, np.array(salts, np.uint64)[owners])
        weights = np.array(dates.WEIGHTS, np.float32)[part]
        found.append(
            (np.array(rows)[owners], np.array(sources)[owners] + 1 + part, hashes, weights)
        )
    for number, first, name, values in tags:
        codes = np.array([_salt(f"{name}\n{tag}") for tag in _distinct(values)], np.uint64)
        hashes, each = hash_numbers(codes, np.zeros(1, np.uint64)), np.ones(len(codes), int)
        # Together they weigh what the tokens of one string do.
        found.append(
            (
                number * each,
                first * each,
                hashes,
                np.float32(3 / len(each)) ** 0.5 * each.astype("f"),
            )
        )
    row, source, hashes, weights = map(np.concatenate, zip(*found, strict=True))
    order = row.argsort(kind="stable")
    columns = ((source % SOURCES << HASH_BITS) + hashes).astype(np.int32)
    ends = row[order].searchsorted(np.arange(count + 1)).astype(np.int32)
    return csr_array((weights[order], columns[order], ends), shape=(count, COLUMNS))
