"""A model at one moment, as its readers see it, and the answers that it gives."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from everlearn.answers import Alert
from everlearn.learning.batch import Array, Forecast
from everlearn.learning.heads import Classification, Head
from everlearn.learning.heads.precision import Precision
from everlearn.learning.predictor import Predictor
from everlearn.service.model.profile import Profile
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.schema import Schema
from everlearn.service.model.tally import Runs, Tally


class Failure(Struct):
    """A journal entry that was set aside."""

    entry: int = field(name="entry")
    first: int = field(name="first")
    last: int = field(name="last")
    error: str = field(name="error")


class Summary(Struct, frozen=True):
    """The figures that can be listed without loading the model."""

    learned: int = field(name="learned", default=0)
    size: int = field(name="size", default=0)
    retired: int = field(name="retired", default=0)
    discarded_steps: int = field(name="discarded_steps", default=0)
    erased_since_rebuild: bool = field(name="erased_since_rebuild", default=False)
    set_aside: list[Failure] = field(name="set_aside", default_factory=list)
    quality: dict[str, Any] | None = field(name="quality", default=None)
    undone: Runs = field(name="undone", default_factory=list)
    tallies: dict[str, Tally] = field(name="tallies", default_factory=dict)
    """With `undone`, kept here too, so that restoring a damaged model can say what it reversed."""
    pinned_at: int | None = field(name="pinned_at", default=None)
    """The position of the weights being served, unless they are the learning ones."""
    alerts: list[Alert] = field(name="alerts", default_factory=list)
    classes: int = field(name="classes", default=0)


class Weights(NamedTuple):
    predictor: Predictor
    schema: Schema
    position: int
    """How many exemplars they had learned."""

    def forecast(
        self, inputs: RawInputs, now: Schema, head: Head, levels: Array | None
    ) -> Forecast:
        """These weights' forecast, with its classes renumbered as the model has them `now`."""
        said = self.predictor.predict(inputs.features(self.schema.fields), levels)
        if said.intervals is not None:
            return said
        values = np.zeros((len(inputs), head.outputs), said.values.dtype)
        for serial, column in zip(self.schema.serials, said.values.T, strict=False):
            if (number := now.numbers_by_serial.get(serial, head.outputs)) < head.outputs:
                values[:, number] += column
        if now.has_sets:
            return Forecast(np.minimum(values, 1))
        if now.numbers_by_serial.keys() >= self.schema.numbers_by_serial.keys():
            return Forecast(values)
        values[:, now.live_numbers[now.live_numbers < head.outputs]] += 1e-20
        return Forecast(values / values.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class View:
    entry: int
    settled: bool
    schema: Schema
    predictor: Predictor | None
    """For the weights that are learning; None until they have learned something."""
    summary: Summary
    pinned: Weights | None = None
    """Earlier weights that answer in their place."""
    arrivals: Array | None = None
    """Recent answers' confidence and rightness, if `precision` is to be judged by those."""
    profile: Profile = dataclasses.field(default_factory=dict)

    @cached_property
    def served(self) -> Weights:
        assert self.predictor is not None
        return self.pinned or Weights(self.predictor, self.schema, self.summary.learned)

    @cached_property
    def precision(self) -> Precision:
        if self.arrivals is not None:
            confidences, is_right = self.arrivals
            return Precision.of(confidences, is_right, np.ones(len(is_right)))
        head = self.served.predictor.head
        assert isinstance(head, Classification)
        return head.precision

    def check_question(self, inputs: RawInputs) -> None:
        self.schema.check_question(inputs)
        if self.pinned:
            self.pinned.schema.check_question(inputs)

    def forecast(self, inputs: RawInputs, levels: Array | None = None) -> Forecast:
        """People's corrections apply whichever weights are served."""
        live, fields = self.predictor, self.schema.fields
        assert live is not None
        if self.pinned is None:
            return live.predict(inputs.features(fields), levels)
        said = self.pinned.forecast(inputs, self.schema, live.head, levels)
        return live.overruled(said, inputs.features(fields)) if live.corrections else said

    def answers(self, said: Forecast) -> list[Any]:
        """Each row's `y`."""
        return self.schema.answers(self.served.predictor.head.decided(said))
