"""Rows as a request brought them, before any model has checked them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from everlearn.learning.batch import Array, Features
from everlearn.learning.features import Fields, Record, featurise
from everlearn.service.errors import Invalid
from everlearn.service.model.spec import Task

read_record = msgspec.json.Decoder(dict[str, Any]).decode
_canonical = msgspec.json.Encoder(order="sorted").encode


@dataclass(slots=True)
class Inputs:
    """Either lists of numbers or records; records may have an encoder's vector each."""

    vectors: Array | None = None
    records: Sequence[Record] = ()
    embeddings: Array | None = None

    def __len__(self) -> int:
        return len(self.records if self.vectors is None else self.vectors)

    def __getitem__(self, rows: slice) -> "Inputs":
        if self.vectors is not None:
            return Inputs(self.vectors[rows])
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return Inputs(None, self.records[rows], embeddings)

    def is_brief(self) -> bool:
        """Whether there is little enough text to hash in about a millisecond."""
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
        """Each `x` as the tables hold it: float32s, or JSON then a newline and the embedding."""
        if self.vectors is not None:
            return [row.tobytes() for row in self.vectors.astype("<f4", copy=False)]
        texts = [
            _canonical({name: value for name, value in record.items() if value is not None})
            for record in self.records
        ]
        if self.embeddings is None:
            return texts
        vectors = Inputs(self.embeddings).stored()
        return [b"\n".join(pair) for pair in zip(texts, vectors, strict=True)]

    @classmethod
    def from_stored(cls, rows: Sequence[bytes], are_records: bool) -> "Inputs":
        if not are_records:
            return cls(np.frombuffer(bytearray().join(rows), "<f4").reshape(len(rows), -1))
        texts, _, tails = zip(*(row.partition(b"\n") for row in rows), strict=True)
        embeddings = cls.from_stored(tails, are_records=False).vectors if tails[0] else None
        return cls(None, [read_record(text) for text in texts], embeddings)


@dataclass(slots=True)
class Lesson:
    """Inputs with their answers. A 2-D array of answers has NaN where an output is untaught."""

    inputs: Inputs
    y: Sequence[Any] | Array
    ids: Sequence[str | None] | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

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
