"""How well a model is doing, from answers it gave before it knew the truth."""

import copy
from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.scores import (
    BASELINE_CHANCE,
    BASELINE_SAID,
    SAID,
    TRUTH,
    ClassTotals,
    NumberTotals,
)

RECENT_ROWS = 1000
HISTORY_POINTS = 400
FEWEST_HELD_OUT = 10  # below this, a class's accuracy on its held-out rows says too little
CLASS_HISTORY = ("accuracy", "balanced_accuracy", "log_loss", "baseline_accuracy")
NUMBER_HISTORY = ("absolute_error", "r2", "interval_coverage", "baseline_absolute_error")

Totals = ClassTotals | NumberTotals


class Quality:
    """The baseline it compares with answers the recent commonest class, or the recent mean."""

    def __init__(self, outputs: int | None, classes: int = 0) -> None:
        """`outputs` is None for classification."""
        self.outputs = outputs
        self.seen = np.zeros(classes, np.int64)
        self.best = np.full(classes, np.nan)  # each class's best accuracy on its held-out rows
        self.window = np.zeros((0, outputs or 1, 6))
        self.keys = np.zeros(0, np.int64)  # which pending row each recent score belongs to, or 0
        self.history = np.zeros((0, 7))  # position, time, count, then the four figures
        self.all_time = self._no_totals()

    def count(self, targets: Array, sign: int = 1) -> None:
        if self.outputs is None:
            self._make_room(int(targets.max()) + 1)
            self.seen += sign * np.bincount(targets.astype(np.intp), minlength=len(self.seen))

    def add(self, scored: Array, keys: Array | None = None) -> None:
        scored = self._with_baseline(scored)
        self.all_time.add(scored)
        keys = np.zeros(len(scored), np.int64) if keys is None else keys
        self.window = np.concatenate([self.window, scored])[-RECENT_ROWS:]
        self.keys = np.concatenate([self.keys, keys])[-RECENT_ROWS:]

    def withdraw(self, scored: Array, keys: Array) -> None:
        """Take back the scores of labels that have since been corrected."""
        self.all_time.add(self._with_baseline(scored), sign=-1)
        self.count(scored[:, 0, TRUTH], sign=-1)
        self._keep_recent(~np.isin(self.keys, keys))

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
            for column in (TRUTH, SAID, BASELINE_SAID):
                self.window[self.window[:, 0, column] == source, 0, column] = into
        self.seen[source], self.best[source] = 0, np.nan

    def without_amounts(self) -> "Quality":
        """The same figures, but for the recent rows of a regression, which hold exemplars' `y`."""
        twin = copy.copy(self)
        if self.outputs is not None:
            twin.window, twin.keys = self.window[:0], self.keys[:0]
        return twin

    def note_audit(self, recalls: Array, total: Array) -> None:
        self._make_room(len(total))
        self.best[: len(total)] = np.fmax(
            self.best[: len(total)], np.where(total >= FEWEST_HELD_OUT, recalls, np.nan)
        )

    def recent(self) -> Totals:
        totals = self._no_totals()
        if len(self.window):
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
        return [
            {"position": int(position), "time": time, "count": int(count)}
            | {
                n: None if np.isnan(v) else v
                for n, v in zip(self._history_names, rest, strict=True)
            }
            for position, time, count, *rest in self.history[-last:].tolist()
        ]

    def state(self) -> dict[str, Array]:
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return own | {f"all_time.{name}": value for name, value in vars(self.all_time).items()}

    @classmethod
    def load(cls, outputs: int | None, classes: int, state: dict[str, Array]) -> "Quality":
        """Raises ValueError or KeyError unless `state` is what `state()` gives."""
        if len(state["seen"]) > classes or len(state["keys"]) != len(state["window"]):
            raise ValueError("the quality figures do not fit the model")
        quality = cls(outputs, len(state["seen"]))
        for name, blank in quality.state().items():
            value, fixed = state[name], 1 if name in ("window", "keys", "history") else 0
            if value.dtype != blank.dtype or value.shape[fixed:] != blank.shape[fixed:]:
                raise ValueError(f"the quality array {name} has the wrong shape or type")
            owner, _, attribute = name.rpartition(".")
            setattr(quality.all_time if owner else quality, attribute, value)
        return quality

    @property
    def _history_names(self) -> tuple[str, ...]:
        return CLASS_HISTORY if self.outputs is None else NUMBER_HISTORY

    def _no_totals(self) -> Totals:
        return ClassTotals(len(self.seen)) if self.outputs is None else NumberTotals(self.outputs)

    def _make_room(self, classes: int) -> None:
        if classes > len(self.seen) and isinstance(self.all_time, ClassTotals):
            more = (0, classes - len(self.seen))
            self.seen = np.pad(self.seen, more)
            self.best = np.pad(self.best, more, constant_values=np.nan)
            self.all_time.grow(classes)

    def _keep_recent(self, rows: Array) -> None:
        self.window, self.keys = self.window[rows], self.keys[rows]

    def _with_baseline(self, scored: Array) -> Array:
        past = (self.window if len(self.window) else scored)[..., TRUTH]
        if self.outputs is None:
            self._make_room(int(scored[:, 0, : SAID + 1].max()) + 1)
            counts = np.bincount(past[:, 0].astype(np.intp), minlength=len(self.seen))
            smoothed = (counts + 1) / (len(past) + len(counts))
            scored[..., BASELINE_SAID] = counts.argmax()
            scored[..., BASELINE_CHANCE] = smoothed[scored[..., TRUTH].astype(np.intp)]
        else:
            taught = np.maximum((~np.isnan(past)).sum(axis=0), 1)
            scored[..., BASELINE_SAID] = np.nansum(past, axis=0) / taught
        return scored
