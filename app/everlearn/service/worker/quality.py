"""The answer to GET /quality."""

from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.report import audit, contents
from everlearn.learning.evidence.scores import ClassTotals, NumberTotals
from everlearn.service.model.state import State

TESTED_ROWS = 4000


def report(state: State) -> dict[str, Any]:
    totals, inside = state.quality.all_time, contents(state.learner)
    recent = state.quality.recent()
    figures = {
        "task": state.spec.task,
        "position": state.progress.learned,
        "recent": recent.figures(),
        "all_time": totals.figures(),
        "history": state.quality.points(),
        "memory": {
            "size": state.learner.size,
            "capacity": state.spec.memory.capacity,
            "dormant": inside["dormant"],
            "held_out": inside["held_out"],
        },
        "units": inside["units"],
        "serving": state.serving.figures(),
    }
    if state.spec.task == "regression":
        if isinstance(totals, NumberTotals):
            return figures | {"outputs": totals.by_output()}
        untaught = NumberTotals(1).figures()
        return figures | {"recent": untaught, "all_time": untaught, "outputs": []}
    assert isinstance(totals, ClassTotals) and isinstance(recent, ClassTotals)
    names, (tested, recalls, rows) = state.schema.labels, audit(state.learner, TESTED_ROWS)
    if state.learner.recent.is_useful:  # the newest rows would vouch for their own answers
        tested = audit(state.learner, TESTED_ROWS, served=False)[0]
    sources = {
        period: "held_out" if state.trusts_held_out(recent=period == "recent") else "arrivals"
        for period in ("recent", "all_time")
    }
    tables = {
        period: tested if sources[period] == "held_out" else arrivals
        for period, arrivals in (("recent", recent), ("all_time", totals))
    }
    return figures | {
        "classes": _classes(state, totals, tables["all_time"], inside, recalls, rows),
        "thresholds": {period: table.by_threshold() for period, table in tables.items()},
        "thresholds_from": sources,
        "confusions": [
            {"y": names[truth], "predicted": names[said], "count": count}
            for truth, said, count in totals.confusions()
        ],
    }


def _classes(
    state: State,
    totals: ClassTotals,
    table: ClassTotals,
    counts: dict[str, Any],
    recalls: Array,
    rows: Array,
) -> list[Any]:
    def for_every_class(values: Any, fill: float = 0) -> list[Any]:
        return [*np.asarray(values).tolist(), *[fill] * len(state.schema.labels)]

    seen, held, retired, held_out = map(
        for_every_class, (state.quality.seen, counts["held"], counts["retired"], rows)
    )
    now = for_every_class(recalls, np.nan)
    best = for_every_class(state.quality.best, np.nan)
    classes = []
    for label, n in state.schema.numbers.items():
        overall = totals.by_threshold(n)[0] if n < len(totals.truths) else {}
        thresholds = table.by_threshold(n) if n < len(table.truths) else []
        forgetting = {"held_out": held_out[n], "now": None, "best": None, "note": None}
        if retired[n] and not held_out[n]:
            forgetting["note"] = "Its exemplars were retired as no longer true."
        elif np.isnan(now[n]):
            forgetting["note"] = "Too few held-out exemplars to tell."
        else:
            forgetting |= {"now": now[n], "best": float(np.fmax(now[n], best[n]))}
        classes.append(
            {"y": label, "seen": seen[n], "held": held[n], "retired": retired[n]}
            | {name: overall.get(name) for name in ("precision", "recall")}
            | {"forgetting": forgetting, "thresholds": thresholds}
        )
    return classes
