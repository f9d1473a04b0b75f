"""Earlier weights that are served while learning goes on: a snapshot's, or the last proven ones.

With `if-better` this is champion and challenger. The challenger is a frozen copy of the learning
weights, judged only on rows that come after it was made.
"""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.checkpoint import flatten, require, restore, shape_of, within
from everlearn.learning.config import Settings
from everlearn.learning.ensemble import Ensemble
from everlearn.learning.evidence.quality import RECENT_ROWS
from everlearn.learning.heads import Head
from everlearn.learning.learner import Learner
from everlearn.service.model.schema import Schema, read_schema
from everlearn.service.model.view import Weights

TRIAL_ROWS = 100, 1000  # the fewest and the most that a challenger is judged on
SURE = 2  # standard errors by which it must win
PREFIX = "serving."


@dataclass
class Frozen:
    ensemble: Ensemble
    latest: float
    """The drift level when it was frozen, which `Ensemble.predictor` takes."""
    schema: Schema
    position: int

    @classmethod
    def of(cls, learner: Learner, schema: Schema, position: int) -> "Frozen | None":
        if learner.predictor() is None:
            return None
        return cls(copy.deepcopy(learner.ensemble), learner.drift.level, schema, position)

    @property
    def weights(self) -> Weights:
        return Weights(self.ensemble.predictor(self.latest), self.schema, self.position)

    def state(self, prefix: str) -> dict[str, Array]:
        return dict(flatten(self.ensemble, f"{prefix}weights.")) | {
            f"{prefix}latest": np.array(self.latest),
            f"{prefix}schema": np.frombuffer(self.schema.text.encode(), np.uint8),
            f"{prefix}position": np.array(self.position),
        }

    @classmethod
    def load(cls, settings: Settings, state: dict[str, Array], prefix: str) -> "Frozen | None":
        if not (own := within(state, prefix)):
            return None
        ensemble, latest = restore(Ensemble(settings), own, "weights."), float(own["latest"])
        require(0 <= latest <= 1, "the pinned weights are out of range")
        schema = read_schema(own["schema"].tobytes().decode())
        return cls(ensemble, latest, schema, int(own["position"]))


@dataclass
class Serving:
    pinned: Frozen | None = None
    challenger: Frozen | None = None
    gains: Array = field(default_factory=lambda: np.zeros(0))
    """The pinned weights' loss less the challenger's, on each row of its trial."""
    window: Array = field(default_factory=lambda: np.zeros((0, 2, 2)))
    """Recent rows' loss and rightness, under the pinned weights and then the learning ones."""

    def compare(self, head: Head, pinned: Forecast, learning: Forecast, targets: Array) -> None:
        both = np.stack([_judged(head, said, targets) for said in (pinned, learning)], axis=1)
        self.window = np.concatenate([self.window, both])[-RECENT_ROWS:]

    def try_out(self, head: Head, pinned: Forecast, challenger: Forecast, targets: Array) -> None:
        """The challenger takes over once it has won, and is dropped once it has not."""
        gains = (_judged(head, pinned, targets) - _judged(head, challenger, targets))[:, 0]
        self.gains = gains = np.append(self.gains, gains)
        if len(gains) < TRIAL_ROWS[0]:
            return
        if has_won := gains.mean() > SURE * gains.std() / len(gains) ** 0.5:
            self.pinned, self.window = self.challenger, self.window[:0]
        if has_won or gains.mean() <= 0 or len(gains) >= TRIAL_ROWS[1]:
            self.challenger, self.gains = None, gains[:0]

    def figures(self) -> dict[str, Any] | None:
        if self.pinned is None:
            return None
        means = self.window.mean(axis=0).tolist() if len(self.window) else [(None, None)] * 2
        served, learning = ({"loss": loss, "right": right} for loss, right in means)
        position, count = self.pinned.position, len(self.window)
        return {"position": position, "count": count, "served": served, "learning": learning}

    def state(self) -> dict[str, Array]:
        """It is stored among the learner's arrays, so that only what changes is written."""
        if self.pinned is None:
            return {}
        arrays = {f"{PREFIX}gains": self.gains, f"{PREFIX}window": self.window}
        arrays |= self.pinned.state(f"{PREFIX}pinned.")
        return arrays | (self.challenger.state(f"{PREFIX}challenger.") if self.challenger else {})

    @classmethod
    def load(cls, settings: Settings, state: dict[str, Array]) -> "Serving":
        if not (own := dict(within(state, PREFIX))):
            return cls()
        require(shape_of(own, "window", 3)[1:] == (2, 2), "the pinned figures are misshapen")
        frozen = (Frozen.load(settings, own, name) for name in ("pinned.", "challenger."))
        return cls(next(frozen), next(frozen), own["gains"].ravel(), own["window"])


def _judged(head: Head, said: Forecast, targets: Array) -> Array:
    """Each row's loss, and whether its answer was right."""
    expected = said.values if said.intervals is None else head.encoded(said.values)
    return np.column_stack([head.losses(expected, targets), head.are_right(said, targets)])
