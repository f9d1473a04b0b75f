"""Chooses what to serve, by how each choice would have answered the newest rows."""

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.saved import Saved

BLENDS = np.linspace(0, 1, 5, dtype=np.float32)  # from the averaged weights to the latest ones
COST = 0.003  # in loss: what the latest weights, or a passing prior, must gain to be chosen
EVIDENCE = 400  # rows
BULK = 256  # rows in an entry, beyond which its last moments say little about the next one


class Blend(Saved):
    """Averaged weights and lasting class rates are best while the world stands still; the latest
    weights and passing rates are best while it moves."""

    SAVED = ("regrets", "unrest", "trust", "nearness")

    def __init__(self, prior_costs: Array) -> None:
        self.costs = COST * (BLENDS[:, None] + prior_costs)
        self.regrets = np.zeros(self.costs.shape)
        self.unrest = 1.0  # the blend that has been best, over a longer time
        self.trust = 1.0  # in the evidence; it fades during rehearsal
        self.nearness = 1.0

    @staticmethod
    def candidates(averaged: Array, latest: Array) -> Array:
        return averaged + BLENDS[:, None, None] * (latest - averaged)

    def score(self, losses: Array) -> None:
        """Take in losses of shape (blends, rows, priors)."""
        rows = losses.shape[1]
        self.regrets += (losses.sum(axis=1) - rows * self.regrets) / (rows + EVIDENCE)
        self.unrest += (self.best()[0] - self.unrest) * rows / (rows + EVIDENCE)

    def note_entry(self, rows: int) -> None:
        share = min(1, rows / 64)
        self.nearness += (1 / (1 + (rows / BULK) ** 2) - self.nearness) * share
        self.trust += (1 - self.trust) * share

    def note_rehearsal(self, steps: float) -> None:
        self.trust *= 0.99**steps

    def best(self) -> tuple[float, int]:
        """The blend and the number of the prior that have done best."""
        blend, prior = divmod(int((self.regrets + self.costs).argmin()), self.costs.shape[1])
        return float(BLENDS[blend]), prior

    @property
    def movement(self) -> float:
        """From 0 for a world that stands still to 1 for one that moves."""
        return self.best()[0] * self.trust
