"""A model at one moment, which answers and never changes."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everlearn.learning.batch import Array, Features, Forecast
from everlearn.learning.heads import Estimates, Probabilities
from everlearn.learning.inputs import Inputs
from everlearn.learning.network import Network
from everlearn.learning.saved import flatten
from everlearn.learning.sparse import Projection, SparseLayer

BLOCK = 512  # rows whose activations fit in the processor's cache


@dataclass(frozen=True)
class Predictor:
    inputs: Inputs
    network: Network
    sparse: Projection | SparseLayer | None
    head: Probabilities | Estimates

    def predict(self, features: Features) -> Forecast:
        if len(features) <= BLOCK:
            outputs = self.forward(features)[1]
        else:
            starts = range(0, len(features), BLOCK)
            outputs = np.concatenate([self.forward(features[i : i + BLOCK])[1] for i in starts])
        if not math.isfinite(np.vdot(outputs, outputs)):
            outputs = np.nan_to_num(outputs).clip(-1e3, 1e3)
        return self.head(outputs)

    def forward(self, features: Features) -> tuple[list[Array], Array]:
        """What each layer was given (after a column of ones), and the raw outputs."""
        extra = None
        if self.sparse is not None and features.sparse is not None:
            extra = self.sparse.project(features.sparse)
        return self.network.forward(self.inputs(features.dense), extra)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        table = [] if self.sparse is None else [self.sparse.table]
        for _, array in flatten([self.inputs, self.network, self.head.arrays, table]):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]
