"""A request's rows. They have this one form from the body to the journal, however they came."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from everlearn import limits
from everlearn.answers import Task
from everlearn.learning.batch import Array, Features
from everlearn.learning.features import Fields, Record, featurise
from everlearn.records import flattened, shortened
from everlearn.service.errors import Invalid

X = list[float] | str | dict[str, Any]
LARGEST_NUMBER = float(np.finfo(np.float32).max)

read_record = msgspec.json.Decoder(dict[str, Any]).decode
_canonical = msgspec.json.Encoder(order="sorted").encode


@dataclass(slots=True)
class RawInputs:
    """Each row's `x`, before it is turned into features: either vectors or records."""

    vectors: Array | None = None
    records: Sequence[Record] = ()
    embeddings: Array | None = None
    """One for each record, if the model has a pretrained encoder."""

    @classmethod
    def from_array(cls, x: Array) -> "RawInputs":
        """`x` has two dimensions."""
        _check_width(x.shape[1])
        with np.errstate(over="ignore"):  # bytes, such as pixels, stay small in the journal
            x = np.ascontiguousarray(x, None if x.itemsize == 1 else np.float32)
        return cls(_finite(x))

    @classmethod
    def from_values(
        cls, values: Iterable[X], made: Callable[[Record], None] | None = None
    ) -> "RawInputs":
        """From JSON's values, of which there is at least one. A string is a record of one field.

        Nested records are flattened, and `made` is shown each flat copy, to count its memory.
        """
        first = next(rest := iter(values))
        mixed = "x must be a list in every row or in none."
        if isinstance(first, list):
            _check_width(len(first))
            numbers = array("f", first)
            for row, x in enumerate(rest, 1):
                if not isinstance(x, list):
                    raise Invalid(mixed, row)
                if len(x) != len(first):
                    raise Invalid(
                        f"x has {len(x)} numbers, but the first row has {len(first)}.", row
                    )
                numbers.fromlist(x)
            return cls(_finite(np.frombuffer(numbers, np.float32).reshape(-1, len(first))))
        records = []
        for row, x in enumerate([first, *rest]):
            if isinstance(x, list):
                raise Invalid(mixed, row)
            record = {"text": x} if isinstance(x, str) else x
            try:
                flat = flattened(record)
            except ValueError as error:
                raise Invalid(f"{error}.", row) from None
            if made and flat is not record:
                made(flat)
            records.append(shortened(flat))
        return cls(None, records)

    @classmethod
    def from_stored(cls, rows: Sequence[bytes], are_records: bool) -> "RawInputs":
        if not are_records:
            return cls(np.frombuffer(bytearray().join(rows), "<f4").reshape(len(rows), -1))
        texts, _, tails = zip(*(row.partition(b"\n") for row in rows), strict=True)
        embeddings = cls.from_stored(tails, are_records=False).vectors if tails[0] else None
        return cls(None, [read_record(text) for text in texts], embeddings)

    def __len__(self) -> int:
        return len(self.records if self.vectors is None else self.vectors)

    def __getitem__(self, rows: slice) -> "RawInputs":
        if self.vectors is not None:
            return RawInputs(self.vectors[rows])
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return RawInputs(None, self.records[rows], embeddings)

    def pieces(self, most: int) -> list["RawInputs"]:
        if (count := len(self)) <= most:
            return [self]
        return [self[start : start + most] for start in range(0, count, most)]

    def is_brief(self) -> bool:
        """Whether there is little enough text to hash in about a millisecond."""
        if self.vectors is not None:
            return True
        texts = (v for record in self.records for v in record.values() if isinstance(v, str))
        return sum(map(len, texts)) <= 4096

    def features(self, fields: Fields) -> Features:
        if self.vectors is None:
            return featurise(fields, self.records, self.embeddings)
        return Features(self.vectors.astype(np.float32, copy=False), self.vectors.shape[1:])

    def values(self) -> list[Any]:
        """Each `x` as JSON would give it."""
        if self.vectors is None:
            return list(self.records)
        # Through text, so that 0.1 comes back as 0.1 and not as float32's 0.10000000149.
        return self.vectors.astype(np.float32).astype(str).astype(float).tolist()

    def stored(self) -> list[bytes]:
        """Each `x` as the database holds it: float32s, or JSON, a newline and any embedding."""
        if self.vectors is not None:
            return [row.tobytes() for row in self.vectors.astype("<f4", copy=False)]
        texts = [
            _canonical({name: value for name, value in record.items() if value is not None})
            for record in self.records
        ]
        if self.embeddings is None:
            return texts
        vectors = RawInputs(self.embeddings).stored()
        return [b"\n".join(pair) for pair in zip(texts, vectors, strict=True)]


@dataclass(slots=True)
class Rows:
    """A column for each part of a row. Predictions have no `y`, and late labels no inputs."""

    inputs: RawInputs
    y: Sequence[Any] | Array = ()
    """As it was sent. A 2-D array has NaN where an output is untaught."""
    ids: Sequence[str | None] | None = None
    weights: Array | None = None
    sender: str | None = None
    """The name of the scoped key that sent them."""
    with_x: Sequence[int] = ()
    """For corrections, which may give an id in place of an `x`: the rows that `inputs` are for."""

    def __len__(self) -> int:
        return max(len(self.y), len(self.inputs))

    def task(self) -> Task:
        """The task that these answers imply."""
        if isinstance(self.y[0], str | bool):
            return "classification"
        if isinstance(self.y[0], list):
            items = [item for y in self.y if isinstance(y, list) for item in y]
            if not items:
                raise Invalid("Empty lists do not say what y is. Add ?task=multilabel.")
            return "multilabel" if isinstance(items[0], str) else "regression"
        if all(isinstance(y, int) or (isinstance(y, float) and y.is_integer()) for y in self.y):
            raise Invalid(
                "Whole numbers in y could be class labels or amounts. "
                "Add ?task=classification or ?task=regression."
            )
        return "regression"


def _check_width(width: int) -> None:
    if not 0 < width <= limits.WIDTH:
        raise Invalid(f"x has {width:,} numbers, and must have 1 to {limits.WIDTH:,}.", 0)


def _finite(x: Array) -> Array:
    """Whatever was too large for float32 has become infinite, and so is refused here too."""
    if np.count_nonzero(finite := np.isfinite(x)) < x.size:
        row, column = np.argwhere(~finite)[0].tolist()
        raise Invalid(
            f"x[{column}] must be a finite number within ±{LARGEST_NUMBER:.2g}. "
            "For missing values, send records with nulls.",
            row,
        )
    return x
