"""Switches off one mechanism at a time: the table of docs/how-it-learns.md."""

from functools import partial
from pathlib import Path

from benchmarks import refit
from benchmarks.accuracy import trials
from benchmarks.accuracy.comparison import cell
from benchmarks.accuracy.learners import Everlearn
from benchmarks.accuracy.scores import Scores, write_table
from everlearn.learning.config import Settings, Tuning

TRIALS = {name: trial.run for table in trials.TABLES.values() for name, trial in table.items()}
TRIALS |= {
    "Letter before rehearsal": partial(TRIALS["Letter, 5,000"], settle=False),
    "rialto, 8,000 rows": partial(trials.drift, "rialto", rows=8000),
    "bike demand, 8,000 rows, error": partial(TRIALS["bike demand, mean error"], rows=8000),
    "Banking77, 5,000": partial(trials.retention, "banking77", at_once=7, capacity=5000),
    "20 concepts": trials.concepts,
    "100 concepts": partial(trials.concepts, count=100),
    "near-copy flood": trials.flood,
    "bad batch, ROC area": trials.bad_batch,
    "new class from five": trials.few_shot,
    "first 200 rows": trials.first_rows,
    "noisy table, loss": trials.noisy,
    "wide clouds": trials.clouds,
    "probability error": trials.calibration,
    "Adult, 300 rows, loss": lambda *trial: 100 * refit.loss_at("adult", 300, *trial),
    "pm25, 1,500 rows, error": partial(refit.loss_at, "pm25", 1500),
}

# Each has the settings or tuned numbers that switch it off, and the trial that shows its worth.
MECHANISMS = {
    "rehearsal": ({"idle": False}, "noisy table, loss"),
    "gains": ({"gain_rate": 0}, "noisy table, loss"),
    "noise in rehearsal": ({"noise": 0}, "Adult, 300 rows, loss"),
    "shifting": ({"shift_tolerance": -1e9}, "MNIST, 200"),
    "warm-up": ({"warm_up": 1}, "wide clouds"),
    "small first layer": ({"first_layer_init": 1e9}, "wide clouds"),
    "folds in runs": ({"fold_run": 1}, "pm25, 1,500 rows, error"),
    "dropping tokens": ({"token_dropout": 0}, "Banking77, 5,000"),
    "whitening": ({"damping": 1e3}, "Letter before rehearsal"),
    "label smoothing": ({"smoothing": 0}, "Letter before rehearsal"),
    "logarithms and Fourier features": ({"numeric_features": 0}, "bike demand, 8,000 rows, error"),
    "bounded weights": ({"max_norm": 1e9}, "100 concepts"),
    "recent rows in a new world": ({"recent_share": 0}, "20 concepts"),
    "serving the latest weights": ({"drift_cost": 1e9}, "20 concepts"),
    "the newest rows' correction": ({"kernel_cost": 1e9}, "rialto, 8,000 rows"),
    "more steps for small entries": ({"small_steps": 1}, "outdoor"),
    "more steps at the start": ({"first_steps": 0}, "first 200 rows"),
    "balancing and thinning": ({"policy": "reservoir"}, "rare classes, mean recall"),
    "drawing rows by their weight": ({"mass_power": 0}, "probability error"),
    "discounting near-copies": ({"crowd": 2}, "near-copy flood"),
    "oversampling new classes": ({"new_class_share": 0}, "new class from five"),
    "credit for new classes": ({"new_class_credit": 0}, "new class from five"),
    "retirement": ({"alarm": 1e9}, "relabelled classes"),
    "retiring a bad batch": ({"bad_batch_rows": 0}, "bad batch, ROC area"),
}


def measure(trial: str, changes: dict, folder: Path, seed: int) -> float:
    chosen = {name: value for name, value in changes.items() if hasattr(Settings, name)}
    tuning = Tuning(**{name: changes[name] for name in changes.keys() - chosen.keys()})
    return TRIALS[trial](partial(Everlearn, tuning=tuning, **chosen), folder, seed)


def ablate(folder: Path, scores: Scores, seeds: range, docs: Path) -> None:
    rows = [["mechanism", "trial", "with", "without"]]
    for mechanism, (changes, trial) in MECHANISMS.items():
        both = (
            scores.of(f"{trial} | {name}", partial(measure, trial, changed, folder), seeds)
            for name, changed in (("Everlearn", {}), (f"without {mechanism}", changes))
        )
        rows.append([mechanism, trial, *map(cell, both)])
    write_table(docs / "how-it-learns.md", "mechanisms", rows)
