"""From each row's `x` to a model's inputs, whichever way the rows came. It needs no FastAPI."""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.records import flattened, shortened
from everlearn.service import limits
from everlearn.service.errors import Invalid
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.schema import LARGEST_NUMBER

X = list[float] | str | dict[str, Any]


def from_values(values: Sequence[X]) -> Inputs:
    inputs = gathered(iter(values), len(values))
    inputs.records = [shortened(flat(record, row)) for row, record in enumerate(inputs.records)]
    return inputs


def from_array(x: Array) -> Inputs:
    """`x` has two dimensions."""
    _check_width(x.shape[1])
    with np.errstate(over="ignore"):  # bytes, such as pixels, stay small in the journal
        x = np.ascontiguousarray(x, None if x.itemsize == 1 else np.float32)
    return Inputs(_finite(x))


def flat(record: dict[str, Any], row: int) -> dict[str, Any]:
    try:
        return flattened(record)
    except ValueError as error:
        raise Invalid(f"{error}.", row) from None


def gathered(values: Iterator[Any], rows: int) -> Inputs:
    """Records are left as they came, nested and at any length."""
    first = next(values)
    mixed = "x must be a list in every row or in none."
    if not isinstance(first, list):
        records = [first, *values]
        for row, x in enumerate(records):
            if isinstance(x, list):
                raise Invalid(mixed, row)
        return Inputs(None, [{"text": x} if isinstance(x, str) else x for x in records])
    _check_width(len(first))
    numbers = array("f", first)
    for row, x in enumerate(values, 1):
        if not isinstance(x, list):
            raise Invalid(mixed, row)
        if len(x) != len(first):
            raise Invalid(f"x has {len(x)} numbers, but the first row has {len(first)}.", row)
        numbers.fromlist(x)
    return Inputs(_finite(np.frombuffer(numbers, np.float32).reshape(rows, -1)))


def _check_width(width: int) -> None:
    if not 0 < width <= limits.WIDTH:
        raise Invalid(f"x has {width:,} numbers, and must have 1 to {limits.WIDTH:,}.", 0)


def _finite(x: Array) -> Array:
    """`x` is float32 by now, so what was too large for it is infinite."""
    if np.count_nonzero(finite := np.isfinite(x)) < x.size:
        row, column = np.argwhere(~finite)[0].tolist()
        raise Invalid(
            f"x[{column}] must be a finite number within ±{LARGEST_NUMBER:.2g}. "
            "For missing values, send records with nulls.",
            row,
        )
    return x
