"""What a request can see of a model's memory. Each is given to `LiveModel.inspect`."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from everlearn.learning.batch import Array
from everlearn.learning.memory.neighbours import explain
from everlearn.service.model.entries import Address
from everlearn.service.model.lesson import Inputs
from everlearn.service.model.rows import Exemplar, exemplars_from, rows_from
from everlearn.service.model.state import State
from everlearn.service.worker.applying import find


class Page(Struct):
    exemplars: list[Exemplar]
    cursor: str | None
    """Pass it back for the next page; null on the last."""


def page(state: State, cursor: int, limit: int, y: str | None) -> Page:
    table = state.learner.table
    is_listed = table.live[cursor:]
    if y is not None:
        is_listed = is_listed & (table.labels[cursor:] == state.schema.class_number(y))
    slots = cursor + np.flatnonzero(is_listed)
    return Page(_at(state, slots[:limit]), str(slots[limit]) if len(slots) > limit else None)


def exemplar(state: State, address: Address) -> Exemplar | None:
    slot = find(state, address)
    return None if slot is None else _at(state, np.array([slot]))[0]


def explanation(
    state: State, inputs: Inputs, count: int, may_see_memory: bool
) -> tuple[Array, list[list[Exemplar]]]:
    """Each row's novelty, and the exemplars most like it."""
    state.schema.check_question(inputs)  # it may have learned more fields since the view
    features, learner = inputs.features(state.schema.fields), state.learner
    novelty, slots, likeness = explain(learner.table, learner.predictor(), features, count)
    if not may_see_memory or not slots.size:
        return novelty, [[] for _ in novelty]
    distinct, places = np.unique(slots, return_inverse=True)
    found = _at(state, distinct)
    return novelty, [
        [
            replace(found[place], similarity=round(value, 4))
            for place, value in zip(*row, strict=True)
        ]
        for row in zip(places.tolist(), likeness.tolist(), strict=True)
    ]


def _at(state: State, slots: Array) -> list[Exemplar]:
    return exemplars_from(rows_from(state.learner.table.held(slots)), state.schema)
