"""Rebuilds a course from saved arrays, which may come from anyone and so are checked."""

import numpy as np

from everlearn.learning.batch import Held
from everlearn.learning.course import Course
from everlearn.learning.heads import Classes
from everlearn.learning.inputs import Inputs
from everlearn.learning.rows import MARKS, MOST_CLASSES, Rows
from everlearn.learning.saved import State, entry, generator, require, restore
from everlearn.learning.settings import Settings
from everlearn.learning.sparse import SparseLayer
from everlearn.learning.student import Student

SPARSE = "sparse."


def load_course(settings: Settings, state: State, held: Held | None) -> Course:
    student = _shaped_like(settings, state)
    course: Course = restore(Course(settings, student), state)
    inputs, head = student.inputs, student.head
    require((inputs.wave_columns < inputs.width).all(), "a wave has no column")
    start, stop = student.variation.span
    require(start <= stop <= inputs.width, "a list has no columns")
    require((inputs.scaler.scale > 0).all(), "a scale is not positive")
    if isinstance(head, Classes):
        require(
            min(c.min() for c in (head.usual, head.lately, head.taught, head.mistakes)) >= 0,
            "a count is negative",
        )
    else:
        require((head.scaler.scale > 0).all(), "a scale is not positive")
    shares = np.array([student.blend.unrest, student.blend.trust, student.blend.nearness])
    require(((shares >= 0) & (shares <= 1)).all(), "a share is out of range")
    require(course.tutor.debt >= 0, "the rehearsal owed is out of range")
    if sparse := {k.removeprefix(SPARSE): v for k, v in state.items() if k.startswith(SPARSE)}:
        student.sparse = SparseLayer.from_state(sparse, student.network.layers[0].shape[1])

    course.table.widen((inputs.width,) if inputs.width else ())
    if held is not None and len(held.slots):
        _check_rows(held, course.table, student.outputs)
        course.table.widen(held.batch.features.groups)
        course.table.put_held(held)
        course.table.take_changes()
    return course


def _shaped_like(settings: Settings, state: State) -> Student:
    """A blank student. Its sizes come from arrays that exist, not from numbers in them."""
    depth = sum(name.startswith("student.network.layers.") for name in state)
    shapes = [entry(state, f"student.network.layers.{i}", 2).shape for i in range(depth)]
    width, waves = (len(entry(state, f"student.inputs.{n}", 1)) for n in ("scaler.scale", "phases"))
    sizes = [width + waves, *(outputs for _, outputs in shapes)]
    require(depth > 1 and min(sizes[1:]) > 0, "a layer is missing")
    require([rows - 1 for rows, _ in shapes] == sizes[:-1], "the layers do not fit together")
    hidden = tuple(sizes[1:-1])
    require(settings.hidden in (None, hidden), "the layers are not those its settings name")
    require(depth <= 32 and sizes[-1] <= MOST_CLASSES, "there are too many layers or outputs")
    return Student(settings, Inputs(width, waves), hidden, sizes[-1], generator(settings.seed))


def _check_rows(held: Held, table: Rows, outputs: int) -> None:
    slots, batch, marks, count = held.slots, held.batch, held.marks, len(held.slots)
    features, width = batch.features, table.dense.shape[1]
    for name, array, like in (
        ("slots", slots, table.positions),
        ("inputs", features.dense, table.dense),
        ("targets", batch.targets, table.targets),
        ("positions", batch.positions, table.positions),
        ("marks", marks, np.zeros(0, MARKS)),
    ):
        fits = array.shape == (count, *like.shape[1:]) and array.dtype == like.dtype
        require(fits, f"the rows' {name} have the wrong shape or type")
    require(all(part is None or len(part) == count for part in (batch.ids, batch.raw)), "ids")
    require(sum(features.groups) == width, "the rows' fields do not add up")
    require(((slots >= 0) & (slots < table.capacity)).all(), "a slot is out of range")
    require(len(np.unique(slots)) == count, "a slot is used twice")
    require(not np.isinf(features.dense).any(), "an input is infinite")
    require(not np.isinf(batch.targets).any(), "a target is infinite")
    if batch.targets.ndim == 1:
        require(((batch.targets >= 0) & (batch.targets < outputs)).all(), "a class is unknown")
    sane = (marks["count"] > 0) & (marks["repeats"] >= 0) & (marks["weight"] > 0)
    sane &= np.isfinite(marks["weight"]) & ~(marks["dormant"] & marks["held_out"])
    require(sane.all(), "a row's marks are out of range")
    require(marks["held_out"].sum() <= table.capacity // 8, "too many rows are held out")
