"""`everlearn correct`: give one input its right answer."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from everlearn.cli.reading import targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Column
from everlearn.cli.reading.known import Known
from everlearn.cli.reading.plan import Plan
from everlearn.cli.reading.table import BadInput, Row, Table, listed, match, shown
from everlearn.cli.terminal import tell
from everlearn.client.answers import Exemplar, Prediction, Status
from everlearn.client.errors import NotFound
from everlearn.client.model import Model

LOOKED_AT = 20  # similar exemplars, among which any with the same input will be
ROUNDS = 4
NEAR = 0.05  # of an amount or of its interval, whichever is larger


@dataclass
class Typed(Table):
    """One row from the command line."""

    cells: Sequence[str] = field(default_factory=list)
    unit: str = "argument"

    def rows(self) -> Iterator[Row]:
        yield 1, self.cells

    def fault(self, line: int, problem: str) -> BadInput:
        return BadInput(problem)


def correct(model: Model, values: Sequence[str], answer: str, choices: Choices) -> None:
    status, id = model.status("learned"), choices.id
    if bool(values) == (id is not None):
        raise BadInput("Give either the input, as FIELD=VALUE, or its --id.")
    known = Known(model, status)
    y = _answer(answer, status, known, choices)
    if status.classes and y not in status.classes:
        tell([f"{shown(y)} is a new class. The others are {listed(status.classes)}."])
    if id is None:
        x = _input(values, status, known, choices)
        before: Prediction | None = _ask(model, x)
    else:
        x, before = _label(model, id, y)
    for _ in range(ROUNDS):
        is_held = _stress(model, x, y, id)
        model.status("settled")
        after = _ask(model, x)
        if _agrees(after, y) or not is_held:
            break
    if before:
        print(f"The model said {_said(before)}, and now says {_said(after)}.")
    else:  # the server shows a predicted row's input only once it is learned
        print(f"The model had not been taught this row, and now says {_said(after)}.")
    if not _agrees(after, y):
        tell([_advice(model.name, y, after, is_held)])


def _ask(model: Model, x: Any) -> Prediction:
    return model.predictions([x], top=0, explain=LOOKED_AT)[0]


def _held(model: Model, id: str) -> Exemplar | None:
    try:
        return model.exemplar(id)
    except NotFound:
        return None


def _label(model: Model, id: str, y: Any) -> tuple[Any, Prediction | None]:
    """The input that has this id and, if it was held already, what the model said for it."""
    earlier = _held(model, id)
    before = _ask(model, earlier.x) if earlier else None
    labelled = model.label(id, y)
    was_predicted = not labelled.missing
    if labelled.retired and not earlier:
        raise BadInput(
            f"The class {shown(y)} was retired. To start it again, give the input as FIELD=VALUE."
        )
    if held := _held(model, id):
        return held.x, before if earlier and earlier.x == held.x else None
    if was_predicted:
        raise BadInput(
            f"The answer for {shown(id)} was taught, but the memory does not hold the row, so it "
            "cannot be checked. Give the input as FIELD=VALUE."
        )
    raise BadInput(
        f"The model holds no row with the id {shown(id)}. Ids come from `teach --id COLUMN` and "
        "`predict --id COLUMN`. Without one, give the input as FIELD=VALUE."
    )


def _stress(model: Model, x: Any, y: Any, id: str | None) -> bool:
    """Correct each exemplar with this input, teaching one if need be. False if none is held.

    Rehearsal dwells on corrected rows, while one that is only taught counts as any other.
    """
    same = [each for each in _ask(model, x).similar if _is_same(each.x, x)]
    addresses: set[str | int] = {each.id or each.position for each in same}
    if id is None and not same:
        # An id made from the input lets a repeat find this row again.
        digest = hashlib.sha256(json.dumps(x, sort_keys=True).encode()).hexdigest()
        id = f"correction-{digest[:16]}"
        if not _held(model, id):
            model.teach([x], [y], [id])
    is_held = False
    for address in sorted(addresses if id is None else {*addresses, id}, key=str):
        with suppress(NotFound):  # evicted, or joined to its twin
            if isinstance(address, str):
                model.correct(address, y)
            else:
                model.correct(y=y, position=address)
            is_held = True
    return is_held


def _is_same(held: Any, x: Any) -> bool:
    if isinstance(held, dict) and isinstance(x, dict):
        return all(held.get(name) == x.get(name) for name in held.keys() | x.keys())
    if isinstance(held, list) and isinstance(x, list):  # kept as 32-bit floats
        return all(math.isclose(a, b, rel_tol=2e-7) for a, b in zip(held, x, strict=True))
    return bool(held == x)


def _agrees(found: Prediction, y: Any) -> bool:
    if found.interval is None:
        return bool(found.y == y)
    is_many = isinstance(found.y, list)
    said, intervals = (found.y, found.interval) if is_many else ([found.y], [found.interval])
    return all(
        abs(amount - right) <= NEAR * max(abs(right), high - low)
        for amount, right, (low, high) in zip(
            said, y if isinstance(y, list) else [y], intervals, strict=True
        )
    )


def _advice(name: str, y: Any, after: Prediction, is_held: bool) -> str:
    opening = f"The correction was taught, but the answer is still not {shown(y)}."
    if not is_held:
        return f"{opening} The memory did not keep the row. Raise its capacity, and try again."
    others = [each.y for each in after.similar if each.y != y][:3]
    near = f" Similar exemplars have the answers {listed(others)}." if others else ""
    return (
        f"{opening}{near} Correct those that are wrong (the dashboard lists the exemplars of "
        f"{name}), teach more rows like this one, or add a column that tells them apart."
    )


def _answer(text: str, status: Status, known: Known, choices: Choices) -> Any:
    column = Column(Typed(["--to"]), replace(choices, text=(), number=()), known, 0, 1)
    column.survey.add([1], [text := text.strip()])
    (y,) = targets.reader(column, status.task)([text])
    if y is None:
        raise BadInput("--to needs a value.")
    return y


def _input(values: Sequence[str], status: Status, known: Known, choices: Choices) -> Any:
    fields = [each.name for each in status.fields]
    if status.width:
        pairs = {f"number {n}": value for n, value in enumerate(values, 1)}
    elif len(fields) == len(values) == 1 and not match(values[0].partition("=")[0], fields):
        pairs = {fields[0]: values[0]}
    else:
        pairs = {}
        for name, equals, value in (each.partition("=") for each in values):
            if not equals or not match(name, fields):
                raise BadInput(
                    f"{shown(name)} names no field. Write FIELD=VALUE, for any of {listed(fields)}."
                )
            pairs[name] = value
    table = Typed(list(pairs), cells=list(pairs.values()))
    (x,) = next(Plan(table, choices, known).batches()).x
    if x is None:
        raise BadInput("The input has no value.")
    return {name: v for name, v in x.items() if v is not None} if isinstance(x, dict) else list(x)


def _said(found: Prediction) -> str:
    if found.confidence is not None:
        return f"{shown(found.y)} ({found.confidence:.0%})"
    return ", ".join(f"{y:.6g}" for y in (found.y if isinstance(found.y, list) else [found.y]))
