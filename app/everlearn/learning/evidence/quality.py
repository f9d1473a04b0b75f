"""How well a model is doing, from answers it gave before it knew the truth."""

import copy
from typing import Any

import numpy as np

from everlearn.learning.batch import LABEL_BYTES, Array
from everlearn.learning.evidence.ranking import CHANCES, KEY, POSITION, Ranking
from everlearn.learning.evidence.scores import (
    BASELINE,
    SAID,
    SURENESS,
    TRUTH,
    ClassTotals,
    NumberTotals,
    mean_truth,
)
from everlearn.learning.evidence.sets import SetTotals, overlap, with_label_moved
from everlearn.learning.heads.multilabel import unpacked

RECENT_ROWS = 1000
KEPT_ROWS = 4000  # scores that an undo can take back, shared among the outputs
HISTORY_POINTS = 400
MOST_UNSCORED = 50_000
TAUGHT, UPLOADED = 0, -1
"""A late label's score has its pending row's number as its key. Other scores have one of these:
UPLOADED if their rows came in one large request."""
RECENT = slice(-RECENT_ROWS, None)

Totals = ClassTotals | NumberTotals | SetTotals
HISTORY = {
    ClassTotals: ("accuracy", "balanced_accuracy", "log_loss", "baseline_accuracy"),
    NumberTotals: ("absolute_error", "r2", "interval_coverage", "baseline_absolute_error"),
    SetTotals: ("f1", "precision", "recall", "baseline_f1"),
}

# Each stored key, and the attribute that it holds. Files keep the keys, so never edit one.
COLUMNS = {"window": "window", "keys": "keys", "positions": "positions", "weights": "weights"}
LISTS = COLUMNS | {"history": "history", "unscored": "unscored"}
STORED = LISTS | {"seen": "seen", "best": "best"}
TOTALS = {
    ClassTotals: {"answers": "answers", "truths": "truths", "pairs": "pairs", "sums": "sums"},
    NumberTotals: {"origin": "origin", "sums": "sums"},
    SetTotals: {"labels": "labels", "sums": "sums"},
}


class Quality:
    def __init__(self, outputs: int | None, classes: int = 0, has_sets: bool = False) -> None:
        """`outputs` is None for classes and for sets of them."""
        self.outputs, self.has_sets = outputs, has_sets
        self.seen = np.zeros(classes, np.int64)
        self.best = np.full(classes, np.nan)  # each class's best accuracy on its held-out rows
        self.window: Array = np.zeros((0, outputs or 1, 6))
        if has_sets:
            self.window = np.zeros((0, LABEL_BYTES, 3), np.uint8)
        self.keys = np.zeros(0, np.int64)  # which pending row each score belongs to
        self.positions, self.weights = np.zeros(0, np.int64), np.zeros(0)
        self.unscored = np.zeros(0, np.int64)  # pending rows that were labelled but not scored
        self.all_time, self.ranking = self._no_totals(), Ranking()
        self._history_names = ["position", "time", "count", *HISTORY[type(self.all_time)]]
        if (outputs or 0) > 1:  # with one output, it follows from the two errors
            self._history_names.append("relative_error")
        self.history = np.zeros((0, len(self._history_names)))

    def count(self, targets: Array, sign: int = 1) -> None:
        if self.outputs is None and len(numbers := self._classes_in(targets)):
            self._make_room(int(numbers.max()) + 1)
            np.add.at(self.seen, numbers, sign)

    def add(
        self,
        scored: Array,
        keys: Array | int = TAUGHT,
        positions: Array | int = 0,
        weights: Array | float = 1.0,
        chances: Array | None = None,
    ) -> None:
        """`chances` are a classifier's probabilities."""
        notes = np.empty((len(scored), 4))  # the first columns of `Ranking.rows`
        notes[:, 0], notes[:, 1], notes[:, 2], notes[:, 3] = (
            positions,
            keys,
            scored[:, 0, TRUTH],
            weights,
        )
        if not (counts := self._counts(scored, notes[:, KEY])).any():
            return
        notes, self.window = notes[counts], np.concatenate([self.window, scored[counts]])
        self.positions = np.concatenate([self.positions, notes[:, POSITION].astype(np.int64)])
        self.keys = np.concatenate([self.keys, notes[:, KEY].astype(np.int64)])
        self.weights, new = np.concatenate([self.weights, notes[:, -1]]), self.window[-len(notes) :]
        if self.outputs is None:
            numbers = self._classes_in(np.concatenate([new[..., TRUTH], new[..., SAID]]))
            self._make_room(int(numbers.max(initial=-1)) + 1)
        else:
            rows = slice(-RECENT_ROWS - len(new), None)
            new[..., BASELINE] = mean_truth(self.window[rows], self.weights[rows])
        self.all_time.add(new, notes[:, -1])
        if chances is not None:
            self.ranking.add(notes, chances[counts], self.seen)
        self._keep(slice(-max(RECENT_ROWS, KEPT_ROWS // self.window.shape[1]), None))

    def agreement(self, scored: Array) -> Array:
        """How well each row's answer agreed with its truth, from 0 to 1."""
        truth, said = scored[..., TRUTH], scored[..., SAID]
        if self.outputs is None:
            return overlap(scored) if self.has_sets else truth[:, 0] == said[:, 0]
        # A young model's intervals can be too narrow, so beating the baseline agrees too.
        errors, baseline = (
            np.abs(truth - said),
            self.window[-1, :, BASELINE] if len(self.window) else truth,
        )
        agrees = (errors <= scored[..., SURENESS]) | (errors < np.abs(truth - baseline))
        return agrees.sum(axis=1) / (~np.isnan(truth)).sum(axis=1)

    def note_first_labels(self, keys: Array, is_fair: Array) -> None:
        """A label whose answer is not fair to score stays unscored, and so do its corrections."""
        others = self.unscored[~np.isin(self.unscored, keys)]  # an imported model's keys start anew
        self.unscored = np.append(others, keys[~is_fair])[-MOST_UNSCORED:]

    def withdraw(self, scored: Array, keys: Array, weights: Array | float = 1.0) -> None:
        """Take back the scores of labels that have since been corrected."""
        self.count(scored[..., TRUTH], sign=-1)
        is_older = self._counts(scored, keys) & ~np.isin(keys, self.keys)
        older, weights = scored[is_older], np.broadcast_to(weights, len(keys))[is_older]
        self.ranking.drop(np.isin(self.ranking.rows[:, KEY], keys))
        self._take_back(np.isin(self.keys, keys))
        if isinstance(self.all_time, NumberTotals):
            older[..., BASELINE] = older[..., TRUTH] + self.all_time.baseline_errors()
        self.all_time.add(older, -weights)

    def undo(self, first: int, last: int) -> None:
        """Take these rows' scores out. If some are too old to have been kept, the all-time
        figures start again from the scores that were."""
        ranked = self.ranking.rows[:, POSITION]
        self.ranking.drop((first <= ranked) & (ranked <= last))
        is_kept = len(self.positions) and 0 < self.positions[0] <= first
        theirs = (first <= self.positions) & (self.positions <= last)
        self.count(self.window[theirs][..., TRUTH], sign=-1)
        self._take_back(theirs)
        if not (is_kept and len(self.window)):
            self.all_time = self._totals(slice(None))

    def move_class(self, source: int, into: int | None) -> None:
        """Merge one class's figures into another's, or drop them."""
        assert not isinstance(self.all_time, NumberTotals)
        self._make_room(max(source, into or 0) + 1)
        self.ranking.move_class(source, into)
        if self.has_sets:  # the scores that are kept say which rows had both labels
            self.all_time.add(self.window, -self.weights)
        self.all_time.move(source, into)
        if self.has_sets:
            self.window = with_label_moved(self.window, source, into)
            self.all_time.add(self.window, self.weights)
        elif into is None:
            self._keep((self.window[:, 0, [TRUTH, SAID]] != source).all(axis=1))
        else:
            classes = self.window[..., : SAID + 1]
            classes[classes == source] = into
        if into is not None:
            self.seen[into] += self.seen[source]
            self.best[into] = np.nan
        self.seen[source], self.best[source] = 0, np.nan

    def without_amounts(self) -> "Quality":
        """A copy that lacks a regression's recent scores, since they hold exemplars' `y`."""
        twin = copy.copy(self)
        if self.outputs is not None:
            twin._keep(slice(0))
        return twin

    def note_audit(self, recalls: Array, rows: Array) -> None:
        """The best of many audits is a lucky one, so each counts as its Wilson lower bound."""
        self._make_room(len(rows))
        spread = np.sqrt(rows * recalls * (1 - recalls) + 1 / 4)
        bound = (rows * recalls + 1 / 2 - spread) / (rows + 1)
        self.best[: len(rows)] = np.fmax(self.best[: len(rows)], bound)

    def recent_since(self, position: int) -> slice:
        """The recent scores of rows after a position. Those from format 1 have no position."""
        after = int(self.positions.searchsorted(position, "right")) if position else 0
        return slice(max(after, len(self.positions) - RECENT_ROWS), None)

    def confidences(self, since: int) -> Array:
        """Two rows: each recent answer's confidence, and whether it was right."""
        rows = self.window[self.recent_since(since), 0]
        return np.array([rows[:, SURENESS], rows[:, TRUTH] == rows[:, SAID]], np.float32)

    def recent(self) -> Totals:
        return self._totals(RECENT)

    def between(self, first: int, last: int) -> Totals:
        """The totals of these positions, as far as their scores are still kept."""
        return self._totals((first <= self.positions) & (self.positions <= last))

    def headline(self, position: int) -> dict[str, Any] | None:
        """The recent figures. An erasure drops a regression's recent scores, as may a restore.
        Until new ones come, these are the figures of all time. `period` says which."""
        period = "recent" if len(self.window) else "all_time"
        figures = (self.recent() if period == "recent" else self.all_time).figures()
        if not len(self.history) or figures[HISTORY[type(self.all_time)][0]] is None:
            return None
        time = float(self.history[-1, 1])
        return {"position": position, "time": time, "period": period} | figures

    def mark_history(self, position: int, time: float) -> None:
        if not len(self.window):
            return
        figures = {"position": position, "time": time} | self.recent().figures()
        point = [figures[name] for name in self._history_names]
        self.history = np.vstack([self.history, np.array(point, float)])
        if len(self.history) > HISTORY_POINTS:
            # Drop the points whose loss leaves the smallest gap for their age.
            at = self.history[:, 0]
            odd = np.arange(1, len(at) - 1, 2)
            gap = (at[odd + 1] - at[odd - 1]) / (1.1 * at[-1] - at[odd])
            self.history = np.delete(self.history, odd[gap.argsort()[: len(odd) // 2]], axis=0)

    def points(self) -> list[dict[str, Any]]:
        points = []
        for at, time, count, *rest in np.where(
            np.isnan(self.history), np.array(None), self.history
        ):
            point = dict(zip(self._history_names, (int(at), time, int(count), *rest), strict=True))
            if point.get("relative_error") is None:  # format 1's points lack it
                point.pop("relative_error", None)
            points.append(point)
        return points

    def state(self) -> dict[str, Array]:
        return {key: getattr(owner, name) for key, (owner, name) in self._places().items()}

    @classmethod
    def load(
        cls, outputs: int | None, classes: int, state: dict[str, Array], has_sets: bool = False
    ) -> "Quality":
        """Raises ValueError or KeyError unless `state` is what `state()` gives."""
        quality, rows = cls(outputs, len(state["seen"]), has_sets), len(state["window"])
        since_format_1 = {"unscored": quality.unscored, "ranking": quality.ranking.rows}
        since_format_1 |= {"positions": np.zeros(rows, np.int64), "weights": np.ones(rows)}
        state = since_format_1 | state
        if "all_time.pairs" in state:  # format 1 had no weights, and so counted in whole numbers
            state["all_time.pairs"] = state["all_time.pairs"].astype(np.float32)
        if (outputs or 0) > 1 and state["history"].shape[1:] == (7,):  # nor a relative error
            state["history"] = np.pad(state["history"], ((0, 0), (0, 1)), constant_values=np.nan)
        if len(state["seen"]) > classes or any(len(state[key]) != rows for key in COLUMNS):
            raise ValueError("the quality figures do not fit the model")
        if not all(np.isfinite(state[key]).all() for key in ("weights", "ranking")):
            raise ValueError("a weight or a probability in the quality figures is not finite")
        if state["ranking"].ndim != 2 or state["ranking"].shape[1] < CHANCES:
            raise ValueError("the quality array ranking has the wrong shape or type")
        quality.ranking.rows = state["ranking"]
        for key, (owner, name) in quality._places().items():
            value, blank, fixed = state[key], getattr(owner, name), int(key in LISTS)
            if value.dtype != blank.dtype or value.shape[fixed:] != blank.shape[fixed:]:
                raise ValueError(f"the quality array {key} has the wrong shape or type")
            setattr(owner, name, np.ascontiguousarray(value))
        return quality

    def _no_totals(self) -> Totals:
        if self.outputs is not None:
            return NumberTotals(self.outputs)
        return (SetTotals if self.has_sets else ClassTotals)(len(self.seen))

    def _totals(self, rows: Array | slice) -> Totals:
        totals = self._no_totals()
        totals.add(self.window[rows], self.weights[rows])
        return totals

    def _classes_in(self, targets: Array) -> Array:
        if self.has_sets:
            return unpacked(targets).nonzero()[1]
        return targets[targets >= 0].astype(np.intp)

    def _take_back(self, unwanted: Array) -> None:
        self.all_time.add(self.window[unwanted], -self.weights[unwanted])
        self._keep(~unwanted)
        if self.outputs is not None:  # the wrong labels were part of the recent mean
            recent, weights = self.window[RECENT], self.weights[RECENT]
            self.all_time.add(recent, -weights)
            recent[..., BASELINE] = mean_truth(recent, weights)
            self.all_time.add(recent, weights)

    def _make_room(self, classes: int) -> None:
        if classes > len(self.seen) and not isinstance(self.all_time, NumberTotals):
            more = (0, classes - len(self.seen))
            self.seen = np.pad(self.seen, more)
            self.best = np.pad(self.best, more, constant_values=np.nan)
            self.all_time.grow(classes)

    def _keep(self, rows: Array | slice) -> None:
        for name in COLUMNS.values():
            setattr(self, name, getattr(self, name)[rows])

    def _counts(self, scored: Array, keys: Array) -> Array:
        """Which scores belong in the figures."""
        known: Array = (scored[:, 0, : SAID + 1].min(axis=1) >= 0) | (self.outputs is not None)
        return known & ~np.isin(keys, self.unscored) if (keys > 0).any() else known

    def _places(self) -> dict[str, tuple[object, str]]:
        """The owner and attribute of each stored key."""
        totals = TOTALS[type(self.all_time)]
        places: dict[str, tuple[object, str]] = {"ranking": (self.ranking, "rows")}
        places |= {f"all_time.{key}": (self.all_time, name) for key, name in totals.items()}
        return places | {key: (self, name) for key, name in STORED.items()}
