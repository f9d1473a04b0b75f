"""Switches off one mechanism at a time: the table of docs/how-it-learns.md."""

from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import trials
from benchmarks.accuracy.learners import Everlearn
from benchmarks.accuracy.scores import Scores, write_table
from everlearn.learning.blend import Blend
from everlearn.learning.heads import Classes

TRIALS = {name: trial.run for table in trials.TABLES.values() for name, trial in table.items()}
TRIALS |= {
    "Letter before rehearsal": partial(TRIALS["Letter, 5,000"], settle=False),
    "40 concepts": trials.concepts,
    "near-copy flood": trials.flood,
    "run of one class": partial(trials.flood, spread=0.3, run=True),
    "new class from five": trials.few_shot,
    "first 200 rows": trials.first_rows,
    "probability error": trials.calibration,
}

best, slope = Blend.best, Classes.slope
UNWHITENED = {"whitening.LeadingWhitener._refresh": lambda self: None}
UNADJUSTED = {"heads.Classes.slope": lambda *given, **_: slope(*given, False)}

# Each has what to patch (or, without a dot, which setting to change) and the trials to run.
MECHANISMS = {
    "whitening": ({"whitening.WIDEST": 0, **UNWHITENED}, ["Letter before rehearsal"]),
    "whitening of wide inputs": (UNWHITENED, ["Fashion-MNIST, 5,000"]),
    "waves": ({"inputs.MOST_WAVES": 0}, ["bike demand, mean error"]),
    "zooming in on heavy tails": ({"scaling.CROWDED": 1e30}, ["rialto"]),
    "bounded weights": ({"optimiser.LONGEST": (1e9, 1e9)}, ["40 concepts"]),
    "recycling": ({"health.IDLE": 0}, ["40 concepts"]),
    "soft targets": ({"student.SOFTNESS": {"relu": 0}}, ["Letter, 5,000"]),
    "training under the replayed class rates": (UNADJUSTED, ["Letter before rehearsal"]),
    "passing class rates": ({"heads.SWAY": np.ones(2, np.float32)}, ["insects_gradual"]),
    "serving the latest weights": ({"blend.Blend.best": lambda s: (0, best(s)[1])}, ["outdoor"]),
    "serving averaged weights": (
        {"blend.Blend.best": lambda s: (1, best(s)[1])},
        ["20% wrong labels"],
    ),
    "balancing and thinning": ({"policy": "reservoir"}, ["Letter, 5,000", "MNIST, 200"]),
    "drawing rows by their weight": ({"replay.HEFT": 0}, ["probability error"]),
    "more steps for small entries": ({"tutor.SMALL_STEPS": 1}, ["outdoor"]),
    "more steps at the start": ({"tutor.FIRST_STEPS": 0}, ["first 200 rows"]),
    "recent rows in a new world": ({"tutor.LOST": 1}, ["40 concepts"]),
    "rehearsal": ({"idle": False}, ["Letter, 5,000"]),
    "less replay of noisy data": ({"tutor.NOISY": 1}, ["Adult"]),
    "easing off": ({"tutor.EASING": 1e-9}, ["probability error"]),
    "noise in rehearsal": ({"tutor.CLEAN": 1}, ["Letter, 5,000"]),
    "shifting": ({"variation.RESEMBLANCE": 2}, ["MNIST, 200"]),
    "dropout": ({"variation.DROPOUT": 0}, ["MNIST, 200"]),
    "stress on new classes": ({"replay.FEW": 0}, ["new class from five"]),
    "head start for new classes": ({"heads.HEAD_START": 1e-9}, ["new class from five"]),
    "discounting near-copies": ({"distances.CROWD": 2}, ["near-copy flood"]),
    "discounting long runs": (
        {"heads.Classes._without_long_run": lambda self, labels, counts: counts},
        ["run of one class"],
    ),
    "retirement": ({"retirement.ALARM": 1e9}, ["relabelled classes"]),
}


def measure(trial: str, changes: dict, folder: Path, seed: int) -> float:
    settings = {name: value for name, value in changes.items() if "." not in name}
    try:
        for name in changes.keys() - settings.keys():
            patch(f"everlearn.learning.{name}", changes[name]).start()
        return TRIALS[trial](partial(Everlearn, **settings), folder, seed)
    finally:
        patch.stopall()


def ablate(folder: Path, scores: Scores, seeds: range, docs: Path) -> None:
    rows = [["mechanism", "trial", "with", "without"]]
    for mechanism, (changes, names) in MECHANISMS.items():
        for trial in names:
            both = (
                scores.of(f"{trial} | {name}", partial(measure, trial, patches, folder), seeds)
                for name, patches in (("Everlearn", {}), (f"without {mechanism}", changes))
            )
            rows.append([mechanism, trial, *(f"{np.mean(found):.1f}" for found in both)])
    write_table(docs / "how-it-learns.md", "mechanisms", rows)
