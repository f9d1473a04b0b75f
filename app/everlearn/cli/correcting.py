"""`everlearn correct`: give one input its right answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from everlearn.cli.reading import targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Columns
from everlearn.cli.reading.plan import Plan
from everlearn.cli.reading.survey import Survey
from everlearn.cli.reading.table import BadInput, Row, Table, listed, match, shown
from everlearn.cli.terminal import tell
from everlearn.client.answers import Prediction, Status
from everlearn.client.model import Model

LOOKED_AT = 20  # similar exemplars, among which any with the same input will be


@dataclass
class Typed(Table):
    """One row from the command line."""

    cells: Sequence[str] = field(default_factory=list)

    def rows(self) -> Iterator[Row]:
        yield 1, self.cells

    def fault(self, line: int, problem: str) -> BadInput:
        return BadInput(problem)


def correct(model: Model, values: Sequence[str], answer: str, choices: Choices) -> None:
    status, id = model.status("learned"), choices.id
    if bool(values) == (id is not None):
        raise BadInput("Give either the input, as FIELD=VALUE, or its --id.")
    y = _answer(answer, status, choices)
    if status.classes and y not in status.classes:
        tell([f"{shown(y)} is a new class. The others are {listed(status.classes)}."])
    if id is not None:
        if model.label(id, y).missing:  # it was taught, and not predicted
            model.correct(id, y)
        print(f"The answer for {shown(id)} is now {shown(y)}.")
        return
    x = _input(values, status, choices)
    (before,) = model.predictions([x], top=0, explain=LOOKED_AT)
    # Teaching alone would leave the wrong answer in the memory, to be replayed.
    wrong = [each for each in before.similar if each.x == x and each.y != y]
    for exemplar in wrong:
        model.correct(exemplar.id, y, position=None if exemplar.id else exemplar.position)
    model.teach([x], [y], wait="settled")
    (after,) = model.predictions([x], top=0)
    print(f"Taught {shown(y)}{', in place of the answer in the memory' if wrong else ''}.")
    print(f"The model said {_said(before)}, and now says {_said(after)}.")


def _answer(text: str, status: Status, choices: Choices) -> Any:
    survey = Survey(keeps_values=True)
    survey.add([1], [text])
    columns = Columns(Typed(["--to"]), replace(choices, text=(), number=()), {0: survey})
    if status.task == "regression":
        (y,) = targets.amounts(columns, 0)([text])
    else:
        (y,) = targets.labels(columns, 0, status.classes)([text])
    if y is None:
        raise BadInput("--to needs a value.")
    return y


def _input(values: Sequence[str], status: Status, choices: Choices) -> Any:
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
    (x,) = Plan(table, choices, status).inputs(next(table.chunks()))
    if x is None:
        raise BadInput("The input has no value.")
    return {name: v for name, v in x.items() if v is not None} if isinstance(x, dict) else list(x)


def _said(found: Prediction) -> str:
    if found.confidence is not None:
        return f"{shown(found.y)} ({found.confidence:.0%})"
    return ", ".join(f"{y:.6g}" for y in (found.y if isinstance(found.y, list) else [found.y]))
