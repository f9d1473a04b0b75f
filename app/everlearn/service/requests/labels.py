"""Late labels: keep each row predicted under an id, and teach it when its label comes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, count
from typing import Any, cast

import msgspec
import numpy as np
from sqlalchemy import Connection

from everlearn import limits
from everlearn.answers import Labelled, Position
from everlearn.learning.batch import Array, Forecast
from everlearn.learning.evidence.ranking import MOST_CLASSES
from everlearn.learning.evidence.scores import CHANCE, IS_FIRST_LABEL, SAID, SURENESS, TRUTH, score
from everlearn.learning.evidence.sets import score_sets
from everlearn.learning.heads.multilabel import packed, unpacked
from everlearn.service.clock import clock
from everlearn.service.errors import Invalid
from everlearn.service.intake import append_teaching, check_room
from everlearn.service.live import LiveModel
from everlearn.service.model.checking import admit, with_answers, with_inputs
from everlearn.service.model.entries import Assumed, Scores, Teach
from everlearn.service.model.rows import RawInputs, Rows
from everlearn.service.model.schema import RETIRED, Schema, read_schema
from everlearn.service.model.spec import Spec, read_spec
from everlearn.service.model.view import View
from everlearn.store import models, pending
from everlearn.store.models import ModelRow
from everlearn.store.pending import PendingRow

KEPT_PROBABILITIES, KEPT_LABELS = 20, 8


def served(forecast: Forecast, view: View) -> list[bytes]:
    """Each answer as lists: class serials and probabilities, or amounts and their intervals.

    With several labels, a third lists the serials of those that were given.
    """
    schema = view.schema
    if forecast.intervals is None:
        chances, numbers = schema.likeliest(forecast.values, KEPT_PROBABILITIES)
        lists = [np.array(schema.serials, int)[numbers].tolist(), chances.tolist()]
    else:
        lists = [forecast.values.tolist(), forecast.intervals.tolist()]
    if schema.has_sets:
        lists.append(_lasting(view.served.predictor.head.decided(forecast), schema))
    return list(map(msgspec.msgpack.encode, zip(*lists, strict=True)))


def _lasting(targets: Array, schema: Schema) -> list[Any]:
    """Targets with serials for class numbers, since those are reused."""
    if schema.has_sets:
        return [list(compress(schema.serials, row)) for row in unpacked(targets).tolist()]
    return (targets if schema.outputs else np.array(schema.serials)[targets]).tolist()


def _present(label: Any, schema: Schema) -> Any:
    """The reverse of `_lasting`, for one row; -1 for a class since retired."""
    if schema.has_sets:
        numbers = [schema.numbers_by_serial.get(serial, -1) for serial in label]
        return packed(np.isin(np.arange(len(schema.labels)), numbers)[None])[0]
    return np.array(label, float) if schema.outputs else schema.numbers_by_serial.get(label, -1)


async def keep(
    model: LiveModel,
    schema: Schema,
    inputs: RawInputs,
    ids: Sequence[str | None],
    answers: list[bytes],
) -> None:
    def write(connection: Connection) -> None:
        with_inputs(schema, inputs, model.spec)  # refuse now what could never be taught
        triples = zip(ids, answers, inputs.stored(), strict=True)
        form = schema.form
        rows = [PendingRow(id, answer, x, form) for id, answer, x in triples if id is not None]
        row, kept = model.lock(connection), model.spec.late_labels
        if (with_ids := read_schema(row.schema).with_ids(ids).text) != row.schema:
            models.change(connection, model.id, schema=with_ids)
        held = pending.find(connection, model.id, [each.id for each in rows])
        fresh = _with_new_inputs(rows, held, schema.takes_records)
        pending.erase(connection, model.id, [id for id in fresh if id in held])
        newest = pending.add(connection, row, list(fresh.values()), clock.latest())
        too_old = clock.earliest() - kept.days * limits.DAY
        pending.expire(connection, model.id, newest - kept.rows, too_old)

    await model.database.write_async(write)


def _with_new_inputs(
    rows: list[PendingRow], held: dict[str, PendingRow], are_records: bool
) -> dict[str, PendingRow]:
    """A label belongs to an id's newest input, and is scored on the first answer to that input."""

    def sent(row: PendingRow) -> bytes:
        # After a record's newline comes its embedding, which rounding may change.
        return row.x.partition(b"\n")[0] if are_records else row.x

    fresh: dict[str, PendingRow] = {}
    for row in rows:
        earlier = fresh.get(row.id) or held.get(row.id)
        if earlier is None or earlier.form != row.form or sent(earlier) != sent(row):
            fresh[row.id] = row
    return fresh


async def label(model: LiveModel, rows: Rows) -> Labelled:
    learned, ids = (await model.current()).summary.learned, cast(list[str], rows.ids)
    write = model.database.write_async
    entry, answer = await write(append, model, ids, list(rows.y), rows.weights, rows.sender)
    model.wake(entry)
    answer.position.learned = learned
    return answer


def append(
    connection: Connection,
    live: LiveModel,
    ids: Sequence[str],
    y: Sequence[Any],
    weights: Array | None,
    sender: str | None = None,
    is_assumed: bool = False,
) -> tuple[int, Labelled]:
    """Journal the labels. If it refuses them, it has written nothing."""
    model = live.lock(connection)
    spec, schema = read_spec(model.spec), read_schema(model.schema)
    y = list(map(schema.follow, y))
    sent = _targets(y, schema, spec)
    found, form = pending.find(connection, model.id, ids), schema.form
    held = {id: row for id, row in found.items() if row.form == form}
    earlier = {id: _standing_target(row, model, schema) for id, row in held.items()}
    last_row = {id: row for row, id in enumerate(ids)}  # within a request, the last label counts
    missing = [id for id in last_row if id not in held]
    retired = [id for id, row in last_row.items() if id in held and row not in sent]
    changed = [
        row
        for id, row in last_row.items()
        if id in held and row in sent and not _same(earlier[id], sent[row])
    ]
    rows = [held[ids[row]] for row in changed]
    corrected = [row for row in rows if earlier[row.id] is not None]
    position = Position(model.stored + len(rows), 0)
    unchanged = len(last_row) - len(rows) - len(missing) - len(retired)
    answer = Labelled(
        accepted=len(rows),
        corrected=len(corrected),
        unchanged=unchanged,
        missing=missing,
        retired=retired,
        position=position,
    )
    if not rows:
        return model.entries, answer

    check_room(model)
    inputs = RawInputs.from_stored([row.x for row in rows], schema.takes_records)
    taught = Rows(inputs, [y[row] for row in changed], [row.id for row in rows], sender=sender)
    taught.weights = None if weights is None else weights[changed]
    with _naming(changed):  # a field may since have been taught with another type
        schema, targets = admit(schema, taught, spec)
    teach = (Assumed if is_assumed else Teach).of(taught, targets)
    teach.served = _scores(rows, targets, schema)
    teach.served.scored[:, 0, IS_FIRST_LABEL] = [earlier[row.id] is None for row in rows]
    if corrected:
        before = _scores(corrected, np.array([earlier[row.id] for row in corrected]), schema)
        had = np.ravel([_standing(row, model)[2:] or [1.0] for row in corrected])
        teach.withdrawn = Scores(before.scored, before.keys, weights=had)
    more = [()] * len(rows) if taught.weights is None else taught.weights[:, None].tolist()
    kept = zip(rows, _lasting(targets, schema), count(model.stored + 1), more)
    labelled = (r._replace(labels=_with_label(r.labels, (y, at, *w))) for r, y, at, w in kept)
    pending.label(connection, model.id, labelled)
    return append_teaching(connection, model, teach, schema), answer


def _targets(y: Sequence[Any], schema: Schema, spec: Spec) -> dict[int, Any]:
    """Check the labels, and give each row's target unless its class is retired."""
    rows = [row for row, label in enumerate(y) if label is not RETIRED]
    with _naming(rows):
        targets = with_answers(schema, [y[row] for row in rows], spec)[1] if rows else ()
    return dict(zip(rows, targets, strict=True))


@contextmanager
def _naming(rows: list[int]) -> Iterator[None]:
    """Make an error found among these rows name its row in the whole request."""
    try:
        yield
    except Invalid as error:
        raise error.among(rows) from None


def _with_label(history: str, label: tuple[Any, ...]) -> str:
    """A row's history of labels, with one more: its target, its position and any weight."""
    labels = [*msgspec.json.decode(history), label]
    return msgspec.json.encode(labels[-KEPT_LABELS:]).decode()


def _standing(row: PendingRow, model: ModelRow) -> list[Any]:
    """The row's last label that has not been undone, or nothing."""
    labels = reversed(msgspec.json.decode(row.labels))
    return next((label for label in labels if not model.is_undone(label[1])), [])


def _standing_target(row: PendingRow, model: ModelRow, schema: Schema) -> Any:
    return _present(kept[0], schema) if (kept := _standing(row, model)) else None


def _same(earlier: Any, target: Any) -> bool:
    return earlier is not None and np.array_equal(earlier, target, equal_nan=True)


def _scores(rows: list[PendingRow], targets: Array, schema: Schema) -> Scores:
    """Score the answer that each row was served against its label."""
    answers = [msgspec.msgpack.decode(row.answer) for row in rows]
    keys = np.array([row.number for row in rows])
    if schema.outputs is not None:
        forecast = Forecast(*map(np.array, zip(*answers, strict=True)))
        return Scores(score(forecast, targets), keys)
    if schema.has_sets:
        given = np.array([_present(answer[2], schema) for answer in answers])
        return Scores(score_sets(given, targets), keys)
    scored, every = np.zeros((len(rows), 1, 6)), np.zeros((len(rows), MOST_CLASSES), np.float32)
    for row, (target, (said, chances)) in enumerate(zip(targets.tolist(), answers, strict=True)):
        numbers = [schema.numbers_by_serial.get(serial, -1) for serial in said]
        others = (1 - sum(chances)) / max(len(schema.numbers) - len(said), 1)
        scored[row, 0, [TRUTH, SAID, SURENESS]] = target, numbers[0], chances[0]
        scored[row, 0, CHANCE] = chances[numbers.index(target)] if target in numbers else others
        for number, chance in zip(numbers, chances, strict=True):
            if 0 <= number < MOST_CLASSES:
                every[row, number] += chance
    is_few = len(schema.labels) <= MOST_CLASSES
    return Scores(scored, keys, every[:, : len(schema.labels)] if is_few else None)
