"""Finds a past run of wrong labels, which the rows before it and after it both contradict.

Mistakes alone would also convict a burst of a rare class, which is never the likeliest answer. So
the run's rows must also fit their labels hardly better than rows with other labels would.
"""

import numpy as np

from everlearn.learning.batch import Array

FEWEST = 32  # rows in a bad batch
WITNESSES = 8  # rows of a class outside the run, without which nothing is known of it
WRONG = 0.6  # the least share of a run's labels that the model contradicts
ERRORS = 3  # standard errors by which the run must fit worse than the other rows


def bad_batch(chances: Array, labels: Array) -> Array:
    """Which rows to retire. They come in order of arrival, with held-out class probabilities."""
    answers, classes, rows = chances.argmax(axis=1), chances.shape[1], np.arange(len(labels))
    wrong = answers != labels
    start, end = _heaviest_run(wrong - max(WRONG, (1 + wrong.mean()) / 2))
    outside = (rows < start) | (rows >= end)
    witnesses = np.bincount(labels[outside], minlength=classes)
    # Until the model's answers have come true again, the run may be a change that lasts.
    confirmed = np.bincount(labels[end:][~wrong[end:]], minlength=classes)
    accused = ~outside & wrong & (np.minimum(witnesses[labels], confirmed[answers]) >= WITNESSES)
    if min(accused.sum(), confirmed.sum()) < FEWEST:
        return rows[:0]

    suspects = np.unique(labels[accused])
    fits, judged = _fits(chances, labels, outside, suspects), ~outside & np.isin(labels, suspects)
    by_class = np.bincount(labels[outside], fits[outside], classes) / np.maximum(witnesses, 1)
    fit, usual = fits[judged].mean(), by_class[labels[judged]].mean()
    error = ((1 / judged.sum() + 1 / witnesses[suspects].sum()) / 12) ** 0.5  # of uniform ranks
    is_nearer_chance = fit < (usual + 0.5) / 2
    return rows[accused & (is_nearer_chance and fit < usual - ERRORS * error)]


def _heaviest_run(values: Array) -> tuple[int, int]:
    """The ends of the slice with the greatest sum."""
    sums = np.append(0, np.cumsum(values))
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return int(np.argmin(sums[: end + 1])), end


def _fits(chances: Array, labels: Array, trusted: Array, classes: Array) -> Array:
    """For each row of these classes: the share of other classes' trusted rows to which the model
    gives a lower chance of its label. Their mean is a ROC area, and so a half for random labels."""
    fits = np.zeros(len(labels))
    for label in classes:
        own, rivals = labels == label, np.sort(chances[trusted & (labels != label), label])
        fits[own] = rivals.searchsorted(chances[own, label]) / max(len(rivals), 1)
    return fits
