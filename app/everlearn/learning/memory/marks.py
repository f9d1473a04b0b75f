"""The memory's notes on each row. They are stored with it, so only ever add to the end."""

import numpy as np

from everlearn.learning.batch import Array

MARKS = np.dtype(
    [
        ("count", "<i8"),  # times it was sent
        ("repeats", "<i4"),  # of those, the ones not yet faded; they outvote other labels of its x
        ("weight", "<f4"),  # rows it stands for; below 1 for one of many near-copies
        ("guess", "<i2"),  # the class it was taken for on arrival
        ("dormant", "?"),  # retired as no longer true
        ("fold", "i1"),  # the member that is never trained on it, or NO_FOLD
        ("importance", "<f4"),  # the weight that its sender gave it, in the memory's unit
        ("rarest", "<i2"),  # its rarest label, if it may have several
        ("corrected", "<i8"),  # the stream's position when a person corrected it, or 0
        ("reach", "<f4"),  # the squared distance within which that correction overrules
        ("decided", "<i8"),  # the position of what corrected or retired it, or else its own
        ("may_wake", "?"),  # whether a recheck against newer rows may wake it
        ("earlier_position", "<i8"),  # the position of the label that it had before, or 0
        ("overruled", "<i8"),  # the position of the row that ended its correction, or 0
        ("changed_output", "<i2"),  # if it may wake: the label or output that it was retired over
    ]
)
NO_FOLD = -1
MOST_CLASSES = 1024


def new_marks(rows: int) -> Array:
    marks = np.zeros(rows, MARKS)
    marks["count"], marks["weight"], marks["importance"], marks["fold"] = 1, 1, 1, NO_FOLD
    return marks


def classes_of(targets: Array, marks: Array) -> Array:
    """The classes that the memory balances. All rows of a regression are in one."""
    return targets if targets.ndim == 1 else marks["rarest"].astype(np.int32)


def are_sane(marks: Array, folds: int) -> bool:
    positive = "count", "weight", "importance"
    positions = "corrected", "decided", "earlier_position", "overruled"
    others = "repeats", "rarest", "reach", "changed_output", *positions
    return (
        all((marks[name] > 0).all() for name in positive)
        and all(((marks[name] >= 0) & (marks[name] < 2**62)).all() for name in positive + others)
        and bool(((marks["fold"] >= NO_FOLD) & (marks["fold"] < folds)).all())
        and bool((marks["rarest"] < MOST_CLASSES).all())
    )
