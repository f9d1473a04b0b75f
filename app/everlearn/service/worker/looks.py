"""What a request can see of a model's memory. Each is given to `LiveModel.inspect`."""

import unicodedata
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from everlearn.answers import Exemplar, Page
from everlearn.learning.batch import Array
from everlearn.learning.memory.index import answer_keys
from everlearn.learning.memory.neighbours import explain
from everlearn.learning.rehearsal import FEW
from everlearn.service.model.entries import Address
from everlearn.service.model.exemplars import exemplars_from, rows_from
from everlearn.service.model.rows import RawInputs, read_record
from everlearn.service.model.state import State
from everlearn.service.model.tally import Tally
from everlearn.service.model.uploads import UploadStats, folded
from everlearn.service.worker.applying import find

SEARCHED_AT_ONCE, JUDGED_AT_ONCE = 8192, 2048  # the worker does nothing else meanwhile


class Filter(NamedTuple):
    y: str | None = None
    words: str = ""
    corrected: bool | None = None


def page(state: State, cursor: int, limit: int, wanted: Filter) -> Page:
    """A page may be short though more rows follow, since one call searches only so many."""
    slots, rest = _matching(state, cursor, wanted, SEARCHED_AT_ONCE if wanted.words else None)
    rest = int(slots[limit]) if len(slots) > limit else rest
    return Page(_at(state, slots[:limit]), None if rest is None else str(rest))


def suspects(
    state: State, cursor: int, limit: int, wanted: Filter
) -> tuple[list[tuple[float, Exemplar]], int | None]:
    """The likeliest wrong labels among some rows, each after its score, and the next cursor."""
    table, predictor = state.learner.table, state.learner.ensemble.predictor()
    slots, rest = _matching(state, cursor, wanted._replace(corrected=False), JUDGED_AT_ONCE)
    if not len(slots := slots[table.active[slots]]):
        return [], rest
    sample = table.sample(slots)
    said = predictor.answer_held_out(sample)
    scores, decided = predictor.head.label_error(said, sample.targets), predictor.head.decided(said)
    scores[answer_keys(decided) == answer_keys(sample.targets)] = 0
    worst = np.argsort(-scores, kind="stable")[: min(limit, np.count_nonzero(scores > 0))]
    if not len(worst):
        return [], rest
    suggestions = state.schema.answers(decided[worst])
    rows = zip(scores[worst].tolist(), _at(state, slots[worst]), suggestions, strict=True)
    return [(score, replace(row, suggestion=y)) for score, row, y in rows], rest


def _matching(
    state: State, cursor: int, wanted: Filter, most: int | None
) -> tuple[Array, int | None]:
    table, head = state.learner.table, state.learner.ensemble.head
    is_listed = table.live[cursor:]
    if wanted.y is not None:
        is_listed = is_listed & head.involves(
            table.targets[cursor:], state.schema.class_number(wanted.y)
        )
    if wanted.corrected is not None:
        is_listed = is_listed & ((table.marks["corrected"][cursor:] > 0) == wanted.corrected)
    slots = cursor + np.flatnonzero(is_listed)
    slots, rest = slots[:most], int(slots[most]) if most and len(slots) > most else None
    if words := _plain(wanted.words).split():
        texts = map(_text_of, table.ids[slots], table.raw[slots])
        slots = slots[np.array([all(word in text for word in words) for text in texts], bool)]
    return slots, rest


def _text_of(id: str | None, raw: bytes | None) -> str:
    values = read_record(raw.partition(b"\n")[0]).values() if raw else ()
    parts = (part for value in values for part in (value if isinstance(value, list) else [value]))
    return _plain("\n".join([id or "", *(part for part in parts if isinstance(part, str))]))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def inputs_of(state: State, ids: list[str]) -> dict[str, tuple[int, bytes]]:
    """The position and stored input of each id that is held."""
    slots = [slot for id in ids if (slot := find(state, id)) is not None]
    rows = rows_from(state.learner.table.held(np.array(slots, np.int64)))
    return {row.id or "": (row.position, row.x) for row in rows}


def taught(state: State, ids: list[str], inputs: Array) -> Array:
    return state.learner.memory.was_taught(ids, inputs)


def emptied(state: State, any_size: bool) -> tuple[int, list[int]]:
    """The position, and the classes of few rows, or of `any_size`, that have none left."""
    learner, seen = state.learner, state.quality.seen
    table, head, classes = learner.table, learner.ensemble.head, state.schema.numbers.values()
    is_balanced = learner.settings.policy == "balanced" and table.capacity >= 2 * len(classes)
    if not (is_balanced or learner.memory.seen < table.capacity):
        return state.progress.learned, []
    few = [n for n in classes if any_size or n >= len(seen) or seen[n] <= FEW]
    targets = table.targets[table.live]
    return state.progress.learned, [n for n in few if not head.involves(targets, n).any()]


def uploads(state: State) -> tuple[list[UploadStats], Tally]:
    return folded(state.watch.uploads), state.progress.rows


def exemplar(state: State, address: Address) -> Exemplar | None:
    slot = find(state, address)
    return None if slot is None else _at(state, np.array([slot]))[0]


def explanation(
    state: State, inputs: RawInputs, count: int, may_see_memory: bool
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
    rows = rows_from(state.learner.table.held(slots))
    return exemplars_from(rows, state.schema, state.learner.memory.importance.unit)
