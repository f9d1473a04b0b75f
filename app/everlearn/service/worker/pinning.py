"""Keeps the weights that are served in step with the spec's `serving`, and judges them.

With `if-better`, the served weights are the champion, and a frozen copy of the learning ones is the
challenger, which replaces them if it does better on new rows.
"""

from contextlib import suppress

import numpy as np

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.learner import CHUNK, Answered
from everlearn.learning.steps import Steps
from everlearn.service.errors import Invalid
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.serving import Frozen, Serving
from everlearn.service.model.state import State


def start(state: State) -> None:
    """`if-better` starts from whatever is being served."""
    state.serving = Serving(state.serving.pinned if state.spec.serving == "if-better" else None)
    state.progress.served_since = state.progress.learned
    follow(state, state.progress.learned)


def pin(state: State, snapshot: State) -> None:
    state.serving = Serving(Frozen.of(snapshot.learner, snapshot.schema, snapshot.progress.learned))
    state.progress.served_since = state.progress.learned
    state.progress.erased_since_rebuild |= snapshot.progress.erased_since_rebuild


def carry_over(now: State, restored: State) -> None:
    """A restore keeps the spec, and with it any pin."""
    was_pinned_alike, restored.spec = restored.spec.serving == now.spec.serving, now.spec
    if now.spec.pinned_snapshot is None:
        restored.serving = Serving()
        follow(restored, restored.progress.learned)
    elif now.serving.pinned:
        restored.serving = now.serving
    elif not was_pinned_alike:  # damage took the pinned weights, and these are the owner's choice
        pin(restored, restored)


def replace_champion(state: State) -> None:
    """An owner who rebuilds or undoes wants the result served, unless it is pinned."""
    if state.spec.pinned_snapshot is None:
        state.serving = Serving()
        follow(state, state.progress.learned)


def follow(state: State, position: int) -> None:
    """Fill whichever of champion and challenger is missing, from the learning weights."""
    serving = state.serving
    if state.spec.serving != "if-better":
        return
    if serving.pinned is None:
        serving.pinned = Frozen.of(state.learner, state.schema, position)
    elif serving.challenger is None:
        serving.challenger = Frozen.of(state.learner, state.schema, position)


def judge(state: State, inputs: RawInputs, targets: Array, answered: Answered) -> Steps[Answered]:
    """Score the frozen weights on the rows that were `answered`. Returns the served answers."""
    serving, head = state.serving, state.learner.ensemble.head
    if serving.pinned is None or answered is None or not len(rows := answered[0]):
        return answered

    def answers(frozen: Frozen) -> Steps[Forecast]:
        frozen.schema.check_question(inputs)
        parts, weights = [], frozen.weights
        for start in np.arange(0, len(inputs), CHUNK):
            parts.append(weights.forecast(inputs[start : start + CHUNK], state.schema, head, None))
            yield
        return Forecast.joined(parts)[rows]

    with suppress(Invalid):  # a restore can leave rows that the frozen weights cannot read
        served = yield from answers(serving.pinned)
        serving.compare(head, served, answered[1], targets[rows])
        if serving.challenger:
            serving.try_out(head, served, (yield from answers(serving.challenger)), targets[rows])
        return rows, served
    return answered
