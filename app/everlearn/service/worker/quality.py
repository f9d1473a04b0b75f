"""The answer to GET /quality."""

from typing import Any

import numpy as np

from everlearn.learning.batch import Array
from everlearn.learning.evidence.ranking import rarest
from everlearn.learning.evidence.report import audit, contents
from everlearn.learning.evidence.scores import ClassTotals, NumberTotals
from everlearn.learning.evidence.sets import SetTotals
from everlearn.service.model.state import State
from everlearn.service.worker import forgetting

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
        if isinstance(totals, NumberTotals) and isinstance(recent, NumberTotals):
            both = zip(totals.by_output(), recent.by_output(), strict=True)
            return figures | {"outputs": [ever | {"recent": lately} for ever, lately in both]}
        untaught = NumberTotals(1).figures()
        return figures | {"recent": untaught, "all_time": untaught, "outputs": []}
    if isinstance(totals, SetTotals):
        labels = _classes(state, totals, inside, *forgetting.recalls(state, TESTED_ROWS))
        return figures | {"classes": list(labels.values())}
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
    classes, ever = _classes(state, totals, inside, recalls, rows), tables["all_time"]
    for n, each in classes.items():
        each["thresholds"] = ever.by_threshold(n) if n < len(ever.truths) else []
    return figures | {
        "classes": list(classes.values()),
        "thresholds": {period: table.by_threshold() for period, table in tables.items()},
        "thresholds_from": sources,
        "confusions": totals.named_confusions(names),
        "rare_class": _rare_class(state),
    }


def _rare_class(state: State) -> dict[str, Any] | None:
    if (number := rarest(state.quality.seen)) is None:
        return None
    figures = state.quality.ranking.figures(number)
    return figures and {"y": state.schema.labels[number]} | figures


def _for_every_class(state: State, values: Any, fill: float = 0) -> list[Any]:
    return [*np.asarray(values).tolist(), *[fill] * len(state.schema.labels)]


def _counted(
    state: State, totals: ClassTotals | SetTotals, counts: dict[str, Any]
) -> dict[int, dict[str, Any]]:
    columns = {"seen": state.quality.seen, "held": counts["held"], "retired": counts["retired"]}
    lists = {name: _for_every_class(state, values) for name, values in columns.items()}
    return {
        n: {"y": label} | {name: values[n] for name, values in lists.items()} | totals.of_class(n)
        for label, n in state.schema.numbers.items()
    }


def _classes(
    state: State,
    totals: ClassTotals | SetTotals,
    counts: dict[str, Any],
    recalls: Array,
    rows: Array,
) -> dict[int, dict[str, Any]]:
    held_out, lost = _for_every_class(state, rows), forgetting.lost(state)
    now, best = (_for_every_class(state, each, np.nan) for each in (recalls, state.quality.best))
    classes = _counted(state, totals, counts)
    for n, each in classes.items():
        kept = {"held_out": held_out[n], "now": None, "best": None, "note": None}
        if n in lost or (each["retired"] and not held_out[n]):
            # Its retired exemplars count as forgotten, or losing a class would raise the mean.
            left = forgetting.still_replayed(state, n)
            now[n] = float(np.nan_to_num(now[n])) * left / (left + each["retired"])
            kept["note"] = "Its exemplars were retired as no longer true."
        if np.isnan(now[n]):
            kept["note"] = "Too few held-out exemplars to tell."
        else:
            kept |= {"now": now[n], "best": float(np.fmax(now[n], best[n]))}
        each |= {"lost": n in lost, "forgetting": kept}
    return classes
