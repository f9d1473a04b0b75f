"""What a model's inputs usually look like, in a few figures that hold no row's values."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from everlearn.learning.batch import Array
from everlearn.learning.features import Record
from everlearn.learning.features.dates import moment_of
from everlearn.service.model.rows import RawInputs

MOST_FIELDS, MOST_COLUMNS = 200, 64
RUNS, RUN_ROWS, RUN_SPAN = 16, 32, 150
"""Rows are sampled in runs, to see how far a field wanders between one stretch and the next."""
COMMON = 3  # a category is common if so many of the sampled rows have it
TRENDING = 0.6  # the correlation of a field's runs with time, from which it counts as a counter


class Level(Struct, frozen=True):
    """A number's usual size, on a scale that is logarithmic from about `unit` up."""

    unit: float
    centre: float
    tolerance: float
    """How far from the centre the mean of a run of rows may be."""

    def of(self, value: float) -> float:
        return math.asinh(value / self.unit)


class Usual(Struct, frozen=True, omit_defaults=True):
    presence: float
    """The share of rows that have the field, in the run where fewest do."""
    level: Level | None = None
    categories: list[int] = []
    """Short hashes of the common ones, for a field that seldom has any other."""


Profile = dict[str, Usual]


def as_records(inputs: RawInputs, rows: list[int]) -> Iterator[Record]:
    """A list of numbers is a record of some of its columns."""
    if inputs.vectors is None:
        return (inputs.records[row] for row in rows)
    width = inputs.vectors.shape[1]
    step = -(-width // MOST_COLUMNS)
    names = [f"x[{column}]" for column in range(0, width, step)]
    return (dict(zip(names, each, strict=True)) for each in inputs.vectors[rows, ::step].tolist())


def category(text: str) -> int:
    return zlib.crc32(text[:100].encode(errors="replace")) & 0xFFFF


def sample_of(rows: int) -> Array:
    """Which of so many rows, oldest first, to profile."""
    span = min(RUN_SPAN, rows // 4)
    starts = np.linspace(0, rows - span, RUNS)[:, None]
    return (starts + np.linspace(0, span - 1, RUN_ROWS)).astype(np.intp).ravel()


def profile_of(records: list[Record]) -> Profile:
    """`records` are the rows that `sample_of` chose, in its order."""
    names = Counter(name for record in records for name in record).most_common(MOST_FIELDS)
    return {name: _usual([record.get(name) for record in records]) for name, _ in names}


def _usual(values: list[Any]) -> Usual:
    is_there = np.array([value is not None for value in values]).reshape(RUNS, -1)
    presence, example = is_there.mean(axis=1).min(), next(v for v in values if v is not None)
    level, categories = None, []
    if presence >= 0.25 and type(example) in (int, float):
        level = _level(np.array(values, float).reshape(RUNS, -1))
    elif presence >= 0.25 and isinstance(example, str) and not moment_of(example):
        categories = _categories([category(value) for value in values if value is not None])
    return Usual(float(presence), level, categories)


def _level(runs: Array) -> Level | None:
    """None for a counter, and for a near constant, which may be a year that is about to turn."""
    if np.nanquantile(runs, 0.05) == np.nanquantile(runs, 0.95):
        return None
    unit = 2.0 ** max(round(math.log2(np.median(np.abs(runs[np.abs(runs) > 0])))) - 2, -200)
    scaled = np.arcsinh(runs / unit)
    means, spread = np.nanmean(scaled, axis=1), float(np.nanstd(scaled))
    wander, steps = float(means.std()), np.diff(means)
    is_bound_to_time = wander > spread / 2 and abs(np.corrcoef(means, range(RUNS))[0, 1]) > TRENDING
    if is_bound_to_time or (steps >= 0).all() or (steps <= 0).all():
        return None
    tolerance = 0.6 * spread + 4 * wander
    # Allow a change of about 50% (0.4 on this scale), unless the field hardly ever varies.
    return Level(unit, float(means.mean()), max(tolerance, min(0.4, 8 * tolerance)))


def _categories(codes: list[int]) -> list[int]:
    """The common ones, or none if new rows keep bringing others, as with ids and free text."""
    counts, older = Counter(codes), set(codes[: len(codes) // 2])
    common = sorted(code for code, count in counts.items() if count >= COMMON)
    is_closed = np.mean([code in older for code in codes[len(codes) // 2 :]]) >= 0.9
    lasting = set(codes[: len(codes) // RUNS]) & set(codes[-len(codes) // RUNS :])
    covered = sum(counts[code] for code in common) / len(codes)
    return common if is_closed and len(lasting) > 1 and covered >= 0.9 else []
