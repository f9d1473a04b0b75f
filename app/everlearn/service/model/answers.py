"""A model's answers in the forms that callers get: JSON, and arrays."""

from typing import Any

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.heads.multilabel import unpacked
from everlearn.service.model.rows import Exemplar
from everlearn.service.model.schema import DECIMALS, Label
from everlearn.service.model.view import View


class Probability(Struct, gc=False):
    y: Label
    p: float


class Quantile(Struct, gc=False):
    q: float
    y: float | list[float]


class Reason(Struct, kw_only=True):
    field: str
    word: str | UnsetType = UNSET
    effect: float | list[float]
    """What it adds to the answer's probability, or to the amount: the change if it is left out."""


class Prediction(Struct):
    y: Label | float | list[Any]
    confidence: float | UnsetType = UNSET
    """With several labels, the probability that none is wrong or missing."""
    probabilities: list[Probability] | UnsetType = UNSET
    interval: list[Any] | UnsetType = UNSET
    """The 90% interval as [low, high], or a list of those for several outputs."""
    quantiles: list[Quantile] | UnsetType = UNSET
    abstain: bool | UnsetType = UNSET
    reasons: list[Reason] | UnsetType = UNSET
    id: str | UnsetType = UNSET
    novelty: float | UnsetType = UNSET
    similar: list[Exemplar] | UnsetType = UNSET


class Predictions(Struct):
    predictions: list[Prediction]
    position: int


class Answer:
    """Only the likeliest classes are kept, since all of them could take far more room."""

    def __init__(
        self, view: View, said: Forecast, top: int, levels: tuple[float, ...] = ()
    ) -> None:
        self.view, self._top, self._levels = view, top, levels
        self.extras: dict[str, Any] = {}
        """An item for each row, under the name that it has in a `Prediction`."""
        schema, columns = view.schema, {}
        if said.intervals is not None:
            columns = {"y": said.values, "interval": said.intervals}
            columns |= {} if said.quantiles is None else {"quantiles": said.quantiles}
            columns = {name: c if schema.y_is_list else c[:, 0] for name, c in columns.items()}
        elif schema.has_sets:
            columns["y"] = targets = view.served.predictor.head.decided(said)
            given = unpacked(targets, said.values.shape[1])
            sureness = np.where(given, said.values, 1 - said.values).prod(axis=1, dtype=float)
            columns["confidence"] = sureness.round(DECIMALS)
            columns["top_p"], columns["top_y"] = schema.likeliest(said.values, top)
        else:
            columns["top_p"], columns["top_y"] = schema.likeliest(said.values, max(top, 1))
        self.columns: dict[str, Array] = columns

    @classmethod
    def joined(cls, parts: list["Answer"]) -> "Answer":
        whole = parts[0]
        if parts[1:]:
            whole.columns = {
                n: np.concatenate([p.columns[n] for p in parts]) for n in whole.columns
            }
        return whole

    def as_json(self) -> Predictions:
        rows = self._amounts() if "interval" in self.columns else self._classes()
        for name, values in self.extras.items():
            plain = values.tolist() if isinstance(values, np.ndarray) else values
            for row, value in zip(rows, plain, strict=True):
                if value is not None:
                    setattr(row, name, value)
        return Predictions(rows, self.view.served.position)

    def as_arrays(self) -> dict[str, Array]:
        """Not for several labels, whose lists differ in length."""
        schema, columns = self.view.schema, self.columns
        arrays = {name: each for name, each in self.extras.items() if isinstance(each, np.ndarray)}
        arrays["position"] = np.array(self.view.served.position)
        if "interval" in columns:
            return arrays | columns
        names = np.array(list(schema.numbers))[schema.live_numbers.searchsorted(columns["top_y"])]
        arrays |= {"y": names[:, 0], "confidence": columns["top_p"][:, 0]}
        return arrays | ({"top_y": names, "top_p": columns["top_p"]} if self._top else {})

    def _classes(self) -> list[Prediction]:
        names: Any = self.view.schema.labels
        columns = self.columns
        likeliest = list(zip(columns["top_y"].tolist(), columns["top_p"].tolist(), strict=True))
        if "y" in columns:
            sets = self.view.schema.answers(columns["y"])
            rows = list(map(Prediction, sets, columns["confidence"].tolist()))
        else:
            rows = [Prediction(names[numbers[0]], chances[0]) for numbers, chances in likeliest]
        for row, (numbers, chances) in zip(rows, likeliest if self._top else (), strict=False):
            row.probabilities = list(map(Probability, map(names.__getitem__, numbers), chances))
        return rows

    def _amounts(self) -> list[Prediction]:
        pairs = zip(self.columns["y"].tolist(), self.columns["interval"].tolist(), strict=True)
        rows = [Prediction(y, interval=interval) for y, interval in pairs]
        if self._levels:
            quantiles = np.moveaxis(self.columns["quantiles"], -1, 1).tolist()
            for row, amounts in zip(rows, quantiles, strict=True):
                row.quantiles = list(map(Quantile, self._levels, amounts))
        return rows
