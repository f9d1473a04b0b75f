"""`everlearn correct`: give one input its right answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from everlearn.answers import Status
from everlearn.cli import showing
from everlearn.cli.reading import targets
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.columns import Column
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.plan import Plan
from everlearn.cli.reading.text_table import Row, TextTable, match
from everlearn.cli.terminal import BadInput, listed, shown, tell
from everlearn.client.errors import NotFound
from everlearn.client.model import Model


@dataclass
class Typed(TextTable):
    """Command-line values as a table of one row, so that they are parsed as a file's would be."""

    cells: Sequence[str] = field(default_factory=list)
    unit: str = "argument"

    def rows(self) -> Iterator[Row]:
        yield 1, self.cells

    def fault(self, line: int, problem: str) -> BadInput:
        return BadInput(problem)


def correct(
    model: Model, values: Sequence[str], position: int | None, answer: str, choices: Choices
) -> None:
    status, id = model.status("learned"), choices.id
    if bool(values) + (id is not None) + (position is not None) != 1:
        raise BadInput("Give either the input, as FIELD=VALUE, or its --id or --position.")
    known = KnownModel(model, status)
    y = read_answer(answer, status, known, choices)
    x = _input(values, status, known, choices) if values else None
    try:
        done = model.correct(id, y, x=x, position=position)
    except NotFound as error:
        if id is None or not error.row:
            raise
        raise BadInput(
            f"The model holds no row with the id {shown(id)}. Ids come from `teach --id COLUMN` "
            "and `predict --id COLUMN`. Without one, give the input as FIELD=VALUE."
        ) from None
    before, after = (showing.answer(done[when]) for when in ("before", "after"))
    print(f"The model said {before}, and now says {after}.")
    tell(showing.class_changes(status.classes, model.status().classes))


def read_answer(text: str, status: Status, known: KnownModel, choices: Choices) -> Any:
    column = Column(Typed(["answer"]), replace(choices, text=(), number=()), known, 0, 1)
    column.survey.add([1], [text := text.strip()])
    (y,) = targets.reader(column, status.task)([text])
    if y is None:
        raise BadInput("The answer is empty.")
    return y


def _input(values: Sequence[str], status: Status, known: KnownModel, choices: Choices) -> Any:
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
    (x,) = next(Plan(table, choices, known).chunks()).x
    if x is None:
        raise BadInput("The input has no value.")
    return {name: v for name, v in x.items() if v is not None} if isinstance(x, dict) else list(x)
