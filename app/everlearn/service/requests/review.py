"""The rows that were predicted and have no label, with those that would teach the most first."""

import asyncio
from itertools import compress

import numpy as np
from sqlalchemy import Connection

from everlearn import limits
from everlearn.answers import Review, Unlabelled
from everlearn.learning.batch import Array, Batch, Features
from everlearn.learning.memory.corrections import FURTHEST
from everlearn.learning.memory.index import input_keys
from everlearn.learning.memory.places import Landmarks, Places
from everlearn.learning.predictor import BLOCK
from everlearn.service.live import LiveModel
from everlearn.service.model.predictions import Answer
from everlearn.service.model.rows import RawInputs
from everlearn.service.model.view import View
from everlearn.service.worker import looks
from everlearn.store import pending
from everlearn.store.pending import PendingRow

TOP = 5
SPARE = 3  # candidates for each row that is wanted, so that a varied set can be picked
CROWDING = 0.2  # the doubt that a row loses for each one ahead of it that has the same answer


async def review(model: LiveModel, limit: int) -> Review:
    view = await model.current()
    rows = await model.database.read_at_length(_newest, model.id, view.schema.form)
    if not rows or view.predictor is None:
        return Review([], 0)
    doubts, keys = await asyncio.to_thread(_doubts, view, rows)
    is_taught = await model.inspect(looks.taught, [row.id for row in rows], keys)
    order = np.argsort(-doubts, kind="stable")
    order = order[~is_taught[order]]
    best = order[: SPARE * limit]
    chosen = await asyncio.to_thread(_described, view, [rows[n] for n in best], doubts[best], limit)
    return Review(chosen, len(order))


async def untaught(model: LiveModel, rows: list[PendingRow]) -> list[PendingRow]:
    """Those that have not been taught or corrected under their ids."""
    view = await model.current()
    features = await asyncio.to_thread(lambda: _inputs(view, rows).features(view.schema.fields))
    keys = await asyncio.to_thread(_keys, view, rows, features)
    is_taught = await model.inspect(looks.taught, [row.id for row in rows], keys)
    return list(compress(rows, ~is_taught))


def _keys(view: View, rows: list[PendingRow], features: Features) -> Array:
    raw, none = [row.x for row in rows] if view.schema.takes_records else None, np.zeros(0)
    return input_keys(Batch(features, none, none, None, raw))


def _newest(connection: Connection, model_id: int, form: str) -> list[PendingRow]:
    rows, size = [], 0
    for row in pending.unlabelled(connection, model_id, form, limits.REVIEWED_ROWS):
        rows.append(row)
        if (size := size + len(row.x)) > limits.REVIEWED_BYTES:
            break
    return rows


def _inputs(view: View, rows: list[PendingRow]) -> RawInputs:
    """Without the values of any field that has since been taught with another type."""
    inputs = RawInputs.from_stored([row.x for row in rows], view.schema.takes_records)
    inputs.records = list(map(view.schema.fields.readable, inputs.records))
    return inputs


def _doubts(view: View, rows: list[PendingRow]) -> tuple[Array, Array]:
    """How unsure the learning weights are of each row, and a hash of each row's input."""
    predictor, doubts, keys = view.predictor, [], []
    assert predictor is not None
    for some in (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)):
        features = _inputs(view, some).features(view.schema.fields)
        through = predictor.run(features)
        doubts.append(predictor.head.doubts(predictor.answer(through), through).astype(float))
        if predictor.corrections:
            doubts[-1] *= 1 - predictor.corrections.say(features, predictor.inputs)[0]
        keys.append(_keys(view, some, features))
    return np.concatenate(doubts), np.concatenate(keys)


def _varied(view: View, inputs: RawInputs, doubts: Array, limit: int) -> list[int]:
    """The most doubtful first, but spread over the classes, and with near-copies at the back."""
    assert view.predictor is not None
    places = Places.of(features := inputs.features(view.schema.fields), view.predictor.inputs)
    squares, said = Landmarks(places).squared_distances(places), view.predictor.predict(features)
    # In few dimensions every row is near another, so a copy must be nearer than most are.
    is_copy = squares <= min(FURTHEST / 2, float(np.quantile(squares, 0.1)) / 20) + 1e-5
    chosen, worths, copied = [], doubts.copy(), np.zeros(len(doubts), bool)
    for _ in range(min(limit, len(doubts))):
        chosen.append(best := int(np.lexsort((-worths, copied))[0]))
        if said.intervals is None:
            worths -= CROWDING * said.values @ said.values[best]
        copied |= is_copy[best]
        worths[best], copied[best] = -np.inf, True
    return chosen


def _described(view: View, rows: list[PendingRow], doubts: Array, limit: int) -> list[Unlabelled]:
    if not rows:
        return []
    rows = [rows[number] for number in _varied(view, _inputs(view, rows), doubts, limit)]
    inputs = _inputs(view, rows)
    answers = Answer.of(view, inputs, TOP).as_json().predictions
    sent = RawInputs.from_stored([row.x for row in rows], view.schema.takes_records).values()
    return [
        Unlabelled(row.id, x, a.y, a.confidence or None, a.probabilities, a.interval)
        for row, x, a in zip(rows, sent, answers, strict=True)
    ]
