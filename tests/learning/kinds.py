"""Each kind of input that the laws are run on. All tell of the same four causes."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from learning.pupil import ALL_TASKS, QUICK, Pupil

TINY = replace(QUICK, rehearsal_seconds=0.06, patience=8, priority_steps=16, first_steps=4)
WORDS = "refund", "parcel", "passwörd", "invoice"


def narrow(rng, causes, late):
    x = np.column_stack([causes % 2, causes // 2, 0 * causes]) * 2.0 - 1
    return x + 0.3 * rng.standard_normal(x.shape)


def wide(rng, causes, late):
    """A broad bump, whose meaning a shift of a few places does not change."""
    centres = 60 + 100 * causes + 10 * rng.standard_normal(len(causes))
    x = np.exp(-np.square((np.arange(420) - centres[:, None]) / 25))
    return x + 0.02 * rng.standard_normal(x.shape)


def text(rng, causes, late):
    return [{"text": f"my {WORDS[cause]} no. {rng.integers(300)}"} for cause in causes]


def record(rng, causes, late):
    rows = []
    for cause in causes.tolist():
        row = {"amount": cause % 2 + 0.2 * rng.normal(), "shop": "ab"[cause // 2]}
        optional = {"day": str(date(2024, 1, 1) + timedelta(int(rng.integers(700)))), "paid": True}
        if late:
            optional |= {"age": rng.normal(), "place": rng.random(2).tolist(), "note": WORDS[cause]}
        rows.append(row | {name: value for name, value in optional.items() if rng.random() < 0.7})
    return rows


KINDS = narrow, wide, text, record
CASES = [
    pytest.param((kind, task), id=f"{kind.__name__}-{task}")
    for kind in KINDS
    for task in ALL_TASKS
    if task != "multilabel" or kind in (narrow, record)
]


def lesson(case, rng, count, late=False):
    """A regression has two outputs, and the second is often untaught."""
    (kind, task), causes = case, rng.integers(4, size=count)
    if task == "classification":
        return kind(rng, causes, late), causes
    if task == "multilabel":
        return kind(rng, causes, late), np.column_stack([causes % 2, causes // 2, causes == 3])
    y = causes[:, None] * [1, -100] + 0.1 * rng.standard_normal((count, 2))
    y[rng.random(count) < 0.3, 1] = np.nan
    return kind(rng, causes, late), y


def tiny(case, tuning=TINY, **settings):
    return Pupil(case[1], tuning, **{"hidden": (12, 8), "capacity": 300} | settings)


def mid_spell(case, **settings):
    """A pupil with all its parts in use: late fields, the newest rows, and a challenger."""
    rng, pupil = np.random.default_rng(0), tiny(case, **settings)
    pupil.teach(*lesson(case, rng, 200), entry=100).learner.rehearse()
    pupil.teach(*lesson(case, rng, 40, late=True))
    assert pupil.learner.rehearsal.challenger is not None
    return pupil
