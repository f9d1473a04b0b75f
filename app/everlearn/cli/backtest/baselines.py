"""Simple rules to compare a model with. They get the same labels at the same times."""

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.heads.multilabel import packed, unpacked
from everlearn.service.model.schema import Schema

NAMES = {
    "classification": ("commonest class", "latest label"),
    "multilabel": ("commonest labels", "latest labels"),
    "regression": ("mean so far", "latest amount"),
}


class Baselines:
    """One answers with the mean of all the targets so far, and the other with the latest."""

    def __init__(self, schema: Schema) -> None:
        self._schema, width = schema, schema.outputs or len(schema.labels)
        self._sums, self._weights, self._latest = np.zeros((3, width))

    def learn(self, targets: Array, weights: Array) -> None:
        values = self._as_numbers(targets)
        is_given = ~np.isnan(values)
        self._sums += weights @ np.nan_to_num(values)
        self._weights += weights @ is_given
        last = len(values) - 1 - is_given[::-1].argmax(axis=0)
        latest = values[last, np.arange(len(last))]
        self._latest = np.where(np.isnan(latest), self._latest, latest)

    def answers(self, rows: int) -> list[tuple[Forecast, Array]]:
        """Each rule's forecast for some rows, and the targets that it comes to."""
        means = self._sums / np.maximum(self._weights, 1e-300)
        usual = _best_set(means) if self._schema.has_sets else means
        return [self._repeated(values, rows) for values in (usual, self._latest)]

    def _as_numbers(self, targets: Array) -> Array:
        if self._schema.outputs:
            return targets
        if self._schema.has_sets:
            return unpacked(targets, len(self._sums)).astype(float)
        return (targets[:, None] == np.arange(len(self._sums))).astype(float)

    def _repeated(self, answer: Array, rows: int) -> tuple[Forecast, Array]:
        values = np.broadcast_to(answer, (rows, len(answer)))
        if self._schema.outputs:
            return Forecast(values, np.stack([values, values], axis=-1)), values
        decided = packed(values > 0) if self._schema.has_sets else values.argmax(axis=1)
        return Forecast(values), decided


def _best_set(rates: Array) -> Array:
    """The commonest labels, as many as would have had the best F1."""
    ordered = np.sort(rates)[::-1]
    f1 = 2 * ordered.cumsum() / (np.arange(1, len(rates) + 1) + rates.sum())
    return ((rates >= ordered[f1.argmax()]) & (rates > 0)).astype(float)
