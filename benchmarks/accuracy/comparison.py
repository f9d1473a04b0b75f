"""Everlearn beside its peers: the tables and the plot of docs/benchmarks.md."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy.learners import LEARNERS
from benchmarks.accuracy.scores import Scores, write_table
from benchmarks.accuracy.trials import TABLES

PLOTTED = "Letter, 5,000"


def compare(folder: Path, scores: Scores, seeds: range, docs: Path) -> None:
    results = {
        table: {
            name: {
                learner: scores.of(f"{name} | {learner}", partial(trial.run, make, folder), seeds)
                for learner, make in LEARNERS.items()
                if learner not in trial.without
            }
            for name, trial in trials.items()
        }
        for table, trials in TABLES.items()
    }
    streams = list(results["adapting"].values())
    results["adapting"]["mean"] = {k: np.mean([s[k] for s in streams], 0) for k in streams[0]}
    for table, rows in results.items():
        learners = [k for k in LEARNERS if any(k in row for row in rows.values())]
        body = [[name, *(cell(row.get(k)) for k in learners)] for name, row in rows.items()]
        write_table(docs / "benchmarks.md", table, [["", *learners], *body])
    plot(results["remembering"][PLOTTED], results["adapting"]["mean"], docs / "images/accuracy.png")


def cell(scores) -> str:
    if scores is None:
        return ""
    return f"{np.mean(scores):.1f}" + (f" ±{np.ptp(scores) / 2:.1f}" if len(scores) > 1 else "")


def plot(remembering: dict, adapting: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    for learner in adapting:
        point, ours = (np.mean(adapting[learner]), np.mean(remembering[learner])), "Ever" in learner
        axes.scatter(*point, s=90 if ours else 40, color="#1a7f5a" if ours else "#777")
        axes.annotate(learner, point, (0, -15), textcoords="offset points", ha="center")
    axes.axhline(ceiling := np.mean(remembering["offline"]), color="#777", linestyle=":")
    axes.annotate("offline", (0.01, ceiling + 1), xycoords=("axes fraction", "data"))
    axes.set_xlabel("adapting: mean accuracy on eight drifting streams, %")
    axes.set_ylabel("remembering: Letter, one class at a time, %")
    axes.set_ylim(-5, 105)
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
