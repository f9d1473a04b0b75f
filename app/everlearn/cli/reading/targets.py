"""Reads the column of right answers, as the model's own kind of label or as amounts."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from everlearn.cli.reading import spellings
from everlearn.cli.reading.columns import Columns, Reader, as_text
from everlearn.cli.reading.spellings import Shape
from everlearn.cli.reading.survey import MOST_VALUES, Cell
from everlearn.cli.reading.table import BadInput, shown
from everlearn.client.answers import Label, Task

LONGEST_LABEL = 256
LABEL_KINDS = {str: "string", int: "number", bool: "boolean"}


def implied_task(columns: Columns, targets: Sequence[int]) -> Task:
    kind, survey = columns.kind(targets[0]), columns.surveys[targets[0]]
    if len(targets) > 1 or kind == "list":
        return "regression"
    if kind != "number":
        return "classification"
    values = columns.reader(targets[0], kind, known=False)(list(survey.values))
    if float in map(type, values) or len(values) == MOST_VALUES:
        return "regression"
    raise BadInput(
        f"The whole numbers in {shown(columns.table.names[targets[0]])} could be classes or "
        "amounts. Pass --task classification or --task regression."
    )


def amounts(columns: Columns, column: int) -> Reader:
    return columns.reader(column, "list" if columns.kind(column) == "list" else "number", True)


def labels(columns: Columns, column: int, classes: Sequence[Label]) -> Reader:
    survey = columns.surveys[column]
    kind = LABEL_KINDS[type(classes[0])] if classes else _label_kind(columns, column)
    if kind == "string":
        read = columns.each(as_text)
    else:
        read = columns.reader(column, kind, known=bool(classes))
        if kind == "number" and survey.examples.keys() <= {Shape.WHOLE, Shape.CODE}:
            read = _exactly(read)
    cells = list(survey.values.values())
    found = dict.fromkeys(classes, "the model has the class")
    by_key = {_key(label): label for label in classes}
    for cell, label in zip(cells, read([cell.text for cell in cells]), strict=True):
        _check(columns, column, cell, label)
        if label in found:
            continue
        like = by_key.setdefault(_key(label), label)
        if like != label and not columns.choices.exact_labels:
            advice = "Spell them alike, or pass --exact-labels if they are different classes."
            raise columns.fault(column, cell, f"but {found[like]} {shown(like)}. {advice}")
        found[label] = f"{columns.table.unit} {cell.line} has"
        if len(found) == MOST_VALUES:
            advice = "Check --target, or for amounts pass --task regression."
            problem = f"one more than the {MOST_VALUES - 1:,} classes a model may have. {advice}"
            raise columns.fault(column, cell, problem)
    return read


def _label_kind(columns: Columns, column: int) -> str:
    kind, survey = columns.kind(column), columns.surveys[column]
    is_whole = all(
        re.fullmatch(r"-?\d+(\.0+)?", text)
        for text in survey.values
        if spellings.shape_of(text) is not Shape.NO_VALUE
    )
    return kind if kind == "boolean" or (kind == "number" and is_whole) else "string"


def _check(columns: Columns, column: int, cell: Cell, label: Any) -> None:
    if label is None:
        advice = f"Pass --missing {cell.text} to leave such rows out"
        as_class = f"or for a new model {columns.option('text', column)} to make it a class"
        raise columns.fault(column, cell, f"unlike the other labels. {advice}, {as_class}.")
    if isinstance(label, float):
        raise columns.fault(column, cell, "but this model's classes are whole numbers.")
    if isinstance(label, str) and len(label) > LONGEST_LABEL:
        raise columns.fault(column, cell, f"over {LONGEST_LABEL} characters. Check --target.")


def _exactly(read: Reader) -> Reader:
    """Long whole numbers, which a float would round."""
    return lambda cells: [
        int(cell) if isinstance(value, float) and cell.strip().isdecimal() else value
        for cell, value in zip(cells, read(cells), strict=True)
    ]


def _key(label: Label) -> object:
    """The same for labels that are probably one class typed two ways."""
    if not isinstance(label, str):
        return label
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if whole := re.fullmatch(r"0*(\d+?)(\.0+)?", text):
        return whole[1]
    return text.removesuffix(".")
