"""Late labels: keep each row predicted under an id, and teach it when its label comes."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from sqlalchemy import Connection

from everlearn.learning.batch import Array, Forecast
from everlearn.learning.scores import CHANCE, SAID, SURENESS, TRUTH, score
from everlearn.service import limits
from everlearn.service.entries import Scores, Teach
from everlearn.service.errors import Invalid
from everlearn.service.intake import append_teaching, check_room
from everlearn.service.lesson import Inputs, Lesson
from everlearn.service.live import LiveModel
from everlearn.service.schema import Schema, read_schema
from everlearn.service.spec import read_spec
from everlearn.service.teaching import Position
from everlearn.store import models, pending
from everlearn.store.pending import PendingRow

KEPT_PROBABILITIES = 20


class Labelled(Struct):
    accepted: int
    """New labels and corrections, each of which is taught."""
    corrected: int
    unchanged: int
    missing: list[str]
    """Ids that are not held: never predicted, expired or erased."""
    position: Position


def served(forecast: Forecast, schema: Schema) -> list[bytes]:
    """Each answer as two lists: labels and their probabilities, or amounts and their margins."""
    if forecast.margins is None:
        chances, numbers = schema.likeliest(forecast.values, KEPT_PROBABILITIES)
        said = [schema.answers(row) for row in numbers]
    else:
        said, chances = forecast.values.tolist(), forecast.margins
    return [msgspec.msgpack.encode(pair) for pair in zip(said, chances.tolist(), strict=True)]


async def keep(
    model: LiveModel, schema: Schema, inputs: Inputs, ids: list[str | None], answers: list[bytes]
) -> None:
    def write(connection: Connection) -> None:
        schema.with_inputs(inputs, model.spec)  # refuse now what could never be taught
        triples = zip(ids, answers, inputs.stored(), strict=True)
        rows = [PendingRow(id, answer, x) for id, answer, x in triples if id is not None]
        kept, now = model.spec.late_labels, time.time()
        row = models.get(connection, model.id, lock=True)
        if (with_ids := read_schema(row.schema).with_ids(ids).text) != row.schema:
            models.change(connection, model.id, schema=with_ids)
        newest = pending.add(connection, row, rows, now)
        pending.expire(connection, model.id, newest - kept.rows, now - kept.days * limits.DAY)

    await model.database.write_async(write)


async def label(model: LiveModel, ids: Sequence[str], y: Sequence[Any]) -> Labelled:
    learned = (await model.current()).summary.learned
    entry, answer = await model.database.write_async(_label, model.id, ids, y)
    model.wake(entry)
    answer.position.learned = learned
    return answer


def _label(
    connection: Connection, model_id: int, ids: Sequence[str], y: Sequence[Any]
) -> tuple[int, Labelled]:
    model = models.get(connection, model_id, lock=True)
    spec, schema = read_spec(model.spec), read_schema(model.schema)
    with_all_labels, targets = schema.with_answers(y, spec)
    spelled = [msgspec.json.encode(each).decode() for each in with_all_labels.answers(targets)]
    held = pending.find(connection, model_id, ids)
    last_row = {id: row for row, id in enumerate(ids)}  # within a request, the last label counts
    changed = [row for id, row in last_row.items() if id in held and held[id].y != spelled[row]]
    missing = [id for id in last_row if id not in held]
    rows = [held[ids[row]] for row in changed]
    corrected = [row for row in rows if row.y is not None]
    position = Position(model.stored + len(rows), 0)
    unchanged = len(last_row) - len(rows) - len(missing)
    answer = Labelled(len(rows), len(corrected), unchanged, missing, position)
    if not rows:
        return model.entries, answer

    check_room(model)
    inputs = Inputs.from_stored([row.x for row in rows], schema.takes_records)
    lesson = Lesson(inputs, [y[row] for row in changed], [row.id for row in rows])
    try:
        schema, targets = schema.admit(lesson, spec)
    except Invalid as error:  # a field has since been taught with another type
        raise Invalid(error.reason, changed[(error.row or 1) - 1]) from None
    teach = Teach.of(inputs, targets, lesson.ids)
    teach.served = _scores(rows, targets, schema)
    teach.withdrawn = _earlier_scores(corrected, schema)
    pending.label(
        connection, model_id, {ids[row]: spelled[row] for row in changed}, position.stored
    )
    return append_teaching(connection, model, teach, schema), answer


def _earlier_scores(corrected: list[PendingRow], schema: Schema) -> Scores | None:
    earlier = [msgspec.json.decode(row.y or "") for row in corrected]
    if schema.outputs is None:
        targets = np.array([schema.numbers.get(label, -1) for label in earlier])
    else:
        targets = np.array(earlier, float).reshape(-1, schema.outputs)
    return _scores(corrected, targets, schema) if corrected else None


def _scores(rows: list[PendingRow], targets: Array, schema: Schema) -> Scores:
    """Rows whose answer or label is a class that has since gone are left out."""
    answers = [msgspec.msgpack.decode(row.answer) for row in rows]
    keys = np.array([row.number for row in rows])
    if schema.outputs is not None:
        return Scores(score(Forecast(*np.array(answers).swapaxes(0, 1)), targets), keys)
    scored = np.zeros((len(rows), 1, 6))
    for line, target, (said, chances) in zip(scored[:, 0], targets.tolist(), answers, strict=True):
        numbers = [schema.numbers.get(label, -1) for label in said]
        others = (1 - sum(chances)) / max(len(schema.numbers) - len(said), 1)
        line[[TRUTH, SAID, SURENESS]] = target, numbers[0], chances[0]
        line[CHANCE] = chances[numbers.index(target)] if target in numbers else others
    known = (scored[:, 0, [TRUTH, SAID]] >= 0).all(axis=1)
    return Scores(scored[known], keys[known])
