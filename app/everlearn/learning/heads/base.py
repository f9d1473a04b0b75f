"""A head is all that differs between tasks: targets, loss, calibration and answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from everlearn.learning.batch import Array, Forecast, Sample
from everlearn.learning.checkpoint import Part
from everlearn.learning.config import Settings
from everlearn.learning.features.inputs import Inputs

Gradient = Callable[[Array, slice], Array]
"""From the members' outputs for some of a sample's rows to the loss's gradient at them."""


@dataclass(frozen=True)
class Pass:
    """Some rows on their way through the networks."""

    inputs: Inputs
    values: Array
    tokens: csr_array | None
    given: list[Array]
    """What each layer was given."""
    outputs: Array
    """(members, rows, outputs)"""
    token_sums: Array | None = None
    """What the tokens added to the first layer's sums."""

    def pick(self, rows: Array) -> "Pass":
        """Some rows, given in ascending order."""
        if len(rows) == len(self.values):
            return self
        tokens, given = self.tokens, [layer[..., rows, :] for layer in self.given]
        sums = None if self.token_sums is None else self.token_sums[:, rows]
        tokens = None if tokens is None else tokens[rows]
        return Pass(self.inputs, self.values[rows], tokens, given, self.outputs[:, rows], sums)


@dataclass(frozen=True)
class HeldOut:
    """Remembered rows, each answered by the member that was never trained on it."""

    sample: Sample
    through: Pass
    outputs: Array
    """(rows, outputs)"""
    answer: Callable[[Array, csr_array | None], Array]
    """The outputs that those members would give if the rows had other values and tokens."""


class Head(Part, ABC):
    def __init__(self, settings: Settings) -> None:
        self.tuning = settings.tuning
        self.rate = self.tuning.rate
        """The learning rate for new rows."""

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    @property
    @abstractmethod
    def can_answer(self) -> bool: ...

    @property
    def columns(self) -> int:
        """How many of the inputs' columns its answers read."""
        return 0

    @abstractmethod
    def no_targets(self) -> Array:
        """An empty array of the targets' type and shape."""

    @abstractmethod
    def make_room(self, targets: Array) -> None: ...

    @abstractmethod
    def are_known(self, targets: Array) -> bool:
        """Whether stored targets are ones that it could have been taught."""

    @abstractmethod
    def observe(self, targets: Array, weights: Array, positions: Array) -> None:
        """Count new rows, as towards the class rates."""

    def rarest(self, targets: Array) -> Array | int:
        """Each row's rarest label, by which the memory balances rows that have several."""
        return 0

    def reinstate(self, targets: Array, weights: Array, before: Array) -> None:
        """The reverse of `withdraw`. The memory had `before` of each class."""

    def withdraw(self, targets: Array, left: Array) -> None:
        """Uncount rows that were corrected or retired. The memory has `left` of each class."""

    def is_familiar(self, targets: Array) -> Array:
        """Whether the model has had the chance to learn each of these answers."""
        return np.ones(len(targets), bool)

    def is_newcomer(self, targets: Array) -> Array:
        """Whether each of these answers is of a kind that came only lately."""
        return np.zeros(len(targets), bool)

    # A task with classes can have them merged and retired.

    def targets_of(self, label: int) -> Array:
        """The targets of one row that has just this class."""
        raise NotImplementedError

    def replaced(self, targets: Array, old: int, new: int | None) -> Array | None:
        """The targets with class `old` changed to `new`, or dropped. None if the rows must go."""
        raise NotImplementedError

    def merge(self, source: int, into: int) -> None:
        raise NotImplementedError

    def forget(self, label: int) -> None:
        raise NotImplementedError

    # Learning and answering

    def for_rebuild(self, settings: Settings, left: Array) -> "Head":
        """A blank head, but for what retraining on the memory could not recover, such as rates."""
        return type(self)(settings)

    def follow(self, targets: Array, last_layers: list[Array]) -> None:
        """Keep the targets' scale near a sample's, without changing any answer."""

    @abstractmethod
    def gradient(self, sample: Sample) -> Gradient: ...

    @abstractmethod
    def calibrate(self, held: HeldOut) -> None:
        """Fit what turns outputs into answers. It is quick, and precedes `loss`."""

    @abstractmethod
    def faded(self, share: float) -> "Head":
        """A view of this head with that share of its calibration removed."""

    def fit_uncertainty(self, held: HeldOut) -> None:
        """The slower part of calibration, on which `loss` does not depend."""

    @abstractmethod
    def loss(self, held: HeldOut, outputs: Array) -> float:
        """The calibrated loss, if these were the held-out rows' outputs."""

    @abstractmethod
    def expected(self, through: Pass) -> Array:
        """The ensemble's calibrated answer (rows, outputs), in the form that `encoded` gives."""

    @abstractmethod
    def encoded(self, targets: Array) -> Array:
        """Targets as float32 (rows, outputs), near unit size."""

    @abstractmethod
    def residuals(self, expected: Array, targets: Array) -> Array:
        """How each answer was off (rows, 2, outputs), as two terms that can be summed over rows."""

    @abstractmethod
    def corrected(self, expected: Array, residuals: Array, prior: Array) -> Array:
        """Answers moved by the summed `residuals` of nearby rows. Each itself counts as `prior`
        rows."""

    @abstractmethod
    def losses(self, expected: Array, targets: Array) -> Array:
        """A bounded loss for each row, so that no one row decides. `expected` may be a stack."""

    @abstractmethod
    def forecast(self, expected: Array, through: Pass) -> Forecast: ...

    @abstractmethod
    def decided(self, said: Forecast) -> Array:
        """The targets that some forecasts predict."""

    @abstractmethod
    def output_weights(self, said: Forecast) -> Array:
        """How each output bears on each row's answer, for explaining it: (rows, outputs)."""

    @abstractmethod
    def overruled(self, said: Forecast, shares: Array, targets: Array) -> Forecast:
        """Each answer moved some share of the way to a target."""

    @abstractmethod
    def doubts(self, said: Forecast, through: Pass) -> Array:
        """How much each row's label would teach."""

    @abstractmethod
    def label_error(self, said: Forecast, targets: Array) -> Array:
        """How wrong each row's label looks beside its answer; above 0 if it may well be."""

    @abstractmethod
    def mistakes(self, said: Forecast, targets: Array) -> tuple[Array, Array, Array]:
        """For each class or amount that was predicted: its row, its output, and if it was wrong."""

    def are_right(self, said: Forecast, targets: Array) -> Array:
        """Whether each row's whole answer is."""
        return (self.decided(said) == targets).reshape(len(targets), -1).all(axis=1)

    def note_mistakes(self, wrong: Array) -> None:
        """Adapt to whether predictions for new rows were wrong."""

    def coordinates(self, targets: Array) -> Array | None:
        """What targets add to the distance between two rows that the memory might merge."""
        return None

    @abstractmethod
    def involves(self, targets: Array, output: int) -> Array:
        """Whether each row is about one class, or gives one output."""

    @abstractmethod
    def observed(self, targets: Array, expected: Array, output: int) -> Array:
        """What old and new rows are compared by: if each is of the class, or else its residual."""
