"""What a prediction may be asked to include, and its answer as JSON or as arrays."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from everlearn import limits
from everlearn.answers import Prediction, Predictions, Probability, Quantile, Task
from everlearn.learning.batch import Array, Forecast
from everlearn.learning.heads.multilabel import unpacked
from everlearn.service.errors import Invalid
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import DECIMALS
from everlearn.service.model.view import View

_NONE_FOUND: Any = ()
"""Written as [], whereas an empty list is a default of `Prediction`, and so is left out."""


class PredictionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    top: Annotated[int, Field(ge=0, le=limits.CLASSES)] = 5
    """How many classes to give probabilities for."""
    explain: Annotated[int, Field(ge=0, le=100)] = 0
    """How many similar exemplars to give, with a novelty score."""
    reasons: Annotated[int, Field(ge=0, le=50)] = 0
    """How many of the fields and words that moved the answer to give."""
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of right answers that is wanted among those that do not abstain."""
    quantiles: Annotated[str, Field(max_length=1000)] = ""
    """Levels from 0.005 to 0.995, separated by commas."""
    traffic: bool = True
    """Whether the rows count towards the `fields` and `inputs` alerts."""

    @field_validator("quantiles")
    @classmethod
    def _are_levels(cls, text: str) -> str:
        if not all(0.005 <= level <= 0.995 for level in _levels(text)):
            raise ValueError("each must be from 0.005 to 0.995")
        return text

    @cached_property
    def levels(self) -> tuple[float, ...]:
        return _levels(self.quantiles)

    def check(self, task: Task) -> None:
        if self.quantiles and task != "regression":
            raise Invalid(f"quantiles are for regression, and this model's task is {task}.")
        if self.precision and task != "classification":
            raise Invalid(f"precision is for classification, and this model's task is {task}.")


def _levels(text: str) -> tuple[float, ...]:
    return tuple(sorted(set(map(float, text.split(","))))) if text else ()


class Answer:
    """For some rows. It keeps only the `top` classes, as all could take far more memory."""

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
    def of(
        cls, view: View, inputs: RawInputs, top: int, levels: tuple[float, ...] = ()
    ) -> "Answer":
        return cls(view, view.forecast(inputs, np.array(levels) if levels else None), top, levels)

    @classmethod
    def joined(cls, parts: list["Answer"]) -> "Answer":
        whole = parts[0]
        if parts[1:]:
            whole.columns = {
                n: np.concatenate([p.columns[n] for p in parts]) for n in whole.columns
            }
        return whole

    def add_abstentions(self, precision: float | None) -> None:
        if precision:
            threshold = self.view.precision.threshold(precision)
            self.extras["abstain"] = self.columns["top_p"][:, 0] < threshold

    def add_novelty(self, novelty: Array) -> None:
        self.extras["novelty"] = novelty.astype(float).round(DECIMALS)

    def as_json(self) -> Predictions:
        rows = self._amounts() if "interval" in self.columns else self._classes()
        for name, values in self.extras.items():
            plain = values.tolist() if isinstance(values, np.ndarray) else values
            for row, value in zip(rows, plain, strict=True):
                setattr(row, name, _NONE_FOUND if value == [] else value)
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
            labels = map(names.__getitem__, numbers)
            row.probabilities = list(map(Probability, labels, chances)) or _NONE_FOUND
        return rows

    def _amounts(self) -> list[Prediction]:
        pairs = zip(self.columns["y"].tolist(), self.columns["interval"].tolist(), strict=True)
        rows = [Prediction(y, interval=interval) for y, interval in pairs]
        if self._levels:
            quantiles = np.moveaxis(self.columns["quantiles"], -1, 1).tolist()
            for row, amounts in zip(rows, quantiles, strict=True):
                row.quantiles = list(map(Quantile, self._levels, amounts))
        return rows
