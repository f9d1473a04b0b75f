"""How well a model is doing, from answers it gave before it knew the truth."""

import copy
from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.scores import (
    BASELINE,
    SAID,
    SURENESS,
    TRUTH,
    ClassTotals,
    NumberTotals,
)

RECENT_ROWS = 1000
HISTORY_POINTS = 400
MOST_UNSCORED = 50_000
TAUGHT, UPLOADED = 0, -1  # the keys of scores that belong to no pending row
CLASS_HISTORY = ("accuracy", "balanced_accuracy", "log_loss", "baseline_accuracy")
NUMBER_HISTORY = ("absolute_error", "r2", "interval_coverage", "baseline_absolute_error")

# Each stored key, and the attribute that it holds. Files keep the keys, so never edit one.
LISTS = {"window": "window", "keys": "keys", "history": "history", "unscored": "unscored"}
STORED = LISTS | {"seen": "seen", "best": "best"}
CLASS_TOTALS = {"answers": "answers", "truths": "truths", "pairs": "pairs", "sums": "sums"}
NUMBER_TOTALS = {"origin": "origin", "sums": "sums"}

Totals = ClassTotals | NumberTotals


class Quality:
    def __init__(self, outputs: int | None, classes: int = 0) -> None:
        """`outputs` is None for classification."""
        self.outputs = outputs
        self.seen = np.zeros(classes, np.int64)
        self.best = np.full(classes, np.nan)  # each class's best accuracy on its held-out rows
        self.window = np.zeros((0, outputs or 1, 6))
        self.keys = np.zeros(0, np.int64)  # which pending row each recent score belongs to
        self.unscored = np.zeros(0, np.int64)  # pending rows that were labelled but not scored
        self.history = np.zeros((0, 7))  # position, time, count, then the four figures
        self.all_time = self._no_totals()
        self._history_names = CLASS_HISTORY if outputs is None else NUMBER_HISTORY

    def count(self, targets: Array, sign: int = 1) -> None:
        if self.outputs is None:
            self._make_room(int(targets.max()) + 1)
            np.add.at(self.seen, targets[targets >= 0].astype(np.intp), sign)

    def add(self, scored: Array, keys: Array | int = TAUGHT) -> None:
        keys = np.broadcast_to(keys, len(scored))
        if not (counts := self._counts(scored, keys)).any():
            return
        self.window = np.concatenate([self.window, scored[counts]])
        self.keys, new = np.append(self.keys, keys[counts]), self.window[-counts.sum() :]
        if self.outputs is None:
            self._make_room(int(new[:, 0, [TRUTH, SAID]].max()) + 1)
        else:
            new[..., BASELINE] = _mean_truth(self.window)
        self.all_time.add(new)
        self._keep_recent(slice(-RECENT_ROWS, None))

    def note_first_labels(self, keys: Array, is_fair: Array) -> None:
        """A label whose answer is not fair to score stays unscored, and so do its corrections."""
        others = self.unscored[~np.isin(self.unscored, keys)]  # an imported model's keys start anew
        self.unscored = np.append(others, keys[~is_fair])[-MOST_UNSCORED:]

    def withdraw(self, scored: Array, keys: Array) -> None:
        """Take back the scores of labels that have since been corrected."""
        self.count(scored[:, 0, TRUTH], sign=-1)
        older = scored[self._counts(scored, keys) & ~np.isin(keys, self.keys)]
        self.all_time.add(self.window, -1.0)
        self._keep_recent(~np.isin(self.keys, keys))
        if isinstance(self.all_time, NumberTotals):
            # The wrong labels were part of the recent mean. Older means are not kept.
            self.window[..., BASELINE] = _mean_truth(self.window)
            older[..., BASELINE] = older[..., TRUTH] + self.all_time.baseline_errors()
        self.all_time.add(older, -1.0)
        self.all_time.add(self.window, 1.0)

    def move_class(self, source: int, into: int | None) -> None:
        """Merge one class's figures into another's, or drop them."""
        assert isinstance(self.all_time, ClassTotals)
        self._make_room(max(source, into or 0) + 1)
        self.all_time.move(source, into)
        if into is None:
            self._keep_recent((self.window[:, 0, [TRUTH, SAID]] != source).all(axis=1))
        else:
            self.seen[into] += self.seen[source]
            self.best[into] = np.nan
            classes = self.window[..., : SAID + 1]
            classes[classes == source] = into
        self.seen[source], self.best[source] = 0, np.nan

    def without_amounts(self) -> "Quality":
        """The same figures, but for the recent rows of a regression, which hold exemplars' `y`."""
        twin = copy.copy(self)
        if self.outputs is not None:
            twin.window, twin.keys = self.window[:0], self.keys[:0]
        return twin

    def note_audit(self, recalls: Array, rows: Array) -> None:
        """The best of many audits is a lucky one, so each counts as its Wilson lower bound."""
        self._make_room(len(rows))
        spread = np.sqrt(rows * recalls * (1 - recalls) + 1 / 4)
        bound = (rows * recalls + 1 / 2 - spread) / (rows + 1)
        self.best[: len(rows)] = np.fmax(self.best[: len(rows)], bound)

    def confidences(self) -> Array:
        """Of the recent answers, above whether each was right."""
        rows = self.window[:, 0]
        return np.array([rows[:, SURENESS], rows[:, TRUTH] == rows[:, SAID]], np.float32)

    def recent(self) -> Totals:
        totals = self._no_totals()
        totals.add(self.window)
        return totals

    def mark_history(self, position: int, time: float) -> None:
        if not len(self.window):
            return
        figures = self.recent().figures()
        point = [position, time, figures["count"], *(figures[name] for name in self._history_names)]
        self.history = np.vstack([self.history, np.array(point, float)])
        if len(self.history) > HISTORY_POINTS:
            # Drop the points whose loss leaves the smallest gap for their age.
            at = self.history[:, 0]
            odd = np.arange(1, len(at) - 1, 2)
            gap = (at[odd + 1] - at[odd - 1]) / (1.1 * at[-1] - at[odd])
            self.history = np.delete(self.history, odd[gap.argsort()[: len(odd) // 2]], axis=0)

    def points(self, last: int = HISTORY_POINTS) -> list[dict[str, Any]]:
        names = "position", "time", "count", *self._history_names
        rows = np.where(np.isnan(self.history[-last:]), np.array(None), self.history[-last:])
        return [
            dict(zip(names, (int(at), t, int(n), *rest), strict=True)) for at, t, n, *rest in rows
        ]

    def state(self) -> dict[str, Array]:
        return {key: getattr(owner, name) for key, (owner, name) in self._places().items()}

    @classmethod
    def load(cls, outputs: int | None, classes: int, state: dict[str, Array]) -> "Quality":
        """Raises ValueError or KeyError unless `state` is what `state()` gives."""
        if len(state["seen"]) > classes or len(state["keys"]) != len(state["window"]):
            raise ValueError("the quality figures do not fit the model")
        quality = cls(outputs, len(state["seen"]))
        state = {"unscored": quality.unscored} | state  # format 1 has none
        for key, (owner, name) in quality._places().items():
            value, blank, fixed = state[key], getattr(owner, name), int(key in LISTS)
            if value.dtype != blank.dtype or value.shape[fixed:] != blank.shape[fixed:]:
                raise ValueError(f"the quality array {key} has the wrong shape or type")
            setattr(owner, name, value)
        return quality

    def _no_totals(self) -> Totals:
        return ClassTotals(len(self.seen)) if self.outputs is None else NumberTotals(self.outputs)

    def _make_room(self, classes: int) -> None:
        if classes > len(self.seen) and isinstance(self.all_time, ClassTotals):
            more = (0, classes - len(self.seen))
            self.seen = np.pad(self.seen, more)
            self.best = np.pad(self.best, more, constant_values=np.nan)
            self.all_time.grow(classes)

    def _keep_recent(self, rows: Array | slice) -> None:
        self.window, self.keys = self.window[rows], self.keys[rows]

    def _counts(self, scored: Array, keys: Array) -> Array:
        """Which scores belong in the figures."""
        known: Array = (scored[:, 0, : SAID + 1].min(axis=1) >= 0) | (self.outputs is not None)
        return known & ~np.isin(keys, self.unscored) if (keys > 0).any() else known

    def _places(self) -> dict[str, tuple[object, str]]:
        """The owner and attribute of each stored key."""
        totals = CLASS_TOTALS if self.outputs is None else NUMBER_TOTALS
        places = {f"all_time.{key}": (self.all_time, name) for key, name in totals.items()}
        return places | {key: (self, name) for key, name in STORED.items()}


def _mean_truth(scored: Array) -> Array:
    truths = scored[..., TRUTH]
    return np.nansum(truths, axis=0) / np.maximum((~np.isnan(truths)).sum(axis=0), 1)
