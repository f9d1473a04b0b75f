"""Reads the target column: infers a new model's task, and parses its labels or amounts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from everlearn.answers import Label, Task
from everlearn.cli.reading import lists
from everlearn.cli.reading.columns import MOST_VALUES, Column, Reader, as_text, each
from everlearn.cli.reading.survey import Cell
from everlearn.cli.terminal import BadInput, listed, shown
from everlearn.limits import NAME_LENGTH

FEW_CLASSES = 20
LABEL_KINDS = {str: "string", int: "number", bool: "boolean"}
LIKE_AMOUNT = re.compile(r"\W{0,3}([A-Z]{3} )?[1-9]")


def implied_task(columns: Sequence[Column]) -> Task:
    column = columns[0]
    kind, survey, name = column.kind(), column.survey, shown(column.name)
    if len(columns) > 1 or kind == "list":
        return "regression"
    if kind == "tags" or (kind == "string" and not column.chosen and _are_sets(column)):
        return "multilabel"
    if kind == "number":
        values = column.reader(kind)(list(survey.values))
        is_measured = survey.currencies or column.saved.scaled or column.saved.unit == "%"
        if is_measured or float in map(type, values) or len(values) == MOST_VALUES:
            return "regression"
        raise BadInput(
            f"The whole numbers in {name} could be classes or amounts. "
            "Pass --task classification or --task regression."
        )
    amounts = [text for text in survey.values if LIKE_AMOUNT.match(text)]
    is_scattered = len(amounts) > max(FEW_CLASSES, min(survey.counts.total(), MOST_VALUES) / 5)
    if is_scattered and 2 * len(amounts) > len(survey.values) and not column.chosen:
        raise BadInput(
            f"The answers in {name} look like amounts, such as {listed(amounts[:3])}, but cannot "
            "be read as numbers. Write them as numbers, or pass --task classification."
        )
    return "classification"


def reader(column: Column, task: Task) -> Reader:
    if task == "regression":
        return column.reader("list" if column.kind() == "list" else "number")
    survey, status, allowed = column.survey, column.known.status, column.known.allowed
    classes = [*status.classes, *allowed] if status else []
    if task == "multilabel":
        read = each(lambda text: [read_label(y, classes) for y in lists.split(as_text(text))])
    else:
        kind = LABEL_KINDS[type(classes[0])] if classes else _label_kind(column)
        read = each(as_text) if kind == "string" else column.reader(kind)
    found = dict.fromkeys(classes, "the model has the class")
    by_key = {_key(label): label for label in classes}
    answers = zip(survey.values.values(), read(list(survey.values)), strict=True)
    for cell, label in ((c, y) for c, ys in answers for y in (ys if type(ys) is list else [ys])):
        _check(column, cell, label)
        if label in found:
            continue
        like = by_key.setdefault(_key(label), label)
        if like != label and not column.choices.exact_labels:
            advice = "Spell them alike, or pass --exact-labels if they are different classes."
            raise column.fault(cell, f"but {found[like]} {shown(like)}. {advice}")
        if status and allowed:
            advice = f"To allow it, run `everlearn classes {status.name} CLASS`."
            raise column.fault(cell, f"but the model takes only {listed(allowed)}. {advice}")
        found[label] = f"{column.table.unit} {cell.line} has"
        if len(found) == MOST_VALUES:
            advice = "Check --target, or for amounts pass --task regression."
            problem = f"one more than the {MOST_VALUES - 1:,} classes a model may have. {advice}"
            raise column.fault(cell, problem)
    return read


def read_label(text: str, classes: Sequence[Label]) -> Label:
    """`text` as the type of the model's classes if possible. If not, the server will refuse it."""
    if text in classes:
        return text
    text = unicodedata.normalize("NFC", text.strip())
    if classes and not isinstance(classes[0], str):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text.lower(), type=type(classes[0]))
    return text


def _are_sets(column: Column) -> bool:
    """Whether cells hold several labels (`bug, auth`) or one with a comma (`Leeds, UK`)."""
    cells = list(map(lists.split, column.survey.values))
    uses, alone = Counter(y for cell in cells for y in cell), {c[0] for c in cells if len(c) == 1}
    several = [cell for cell in cells if cell[1:]]
    mixed = [cell for cell in several if all(uses[y] > 1 for y in cell)]
    return 2 * len(mixed) > len(several) and any(y in alone for cell in mixed for y in cell)


def _label_kind(column: Column) -> str:
    kind, texts = column.kind(), column.survey.values.keys() - column.survey.gaps.keys()
    is_whole = all(re.fullmatch(r"-?\d+(\.0+)?", text) for text in texts)
    return kind if kind == "boolean" or (kind == "number" and is_whole) else "string"


def _check(column: Column, cell: Cell, label: Any) -> None:
    if label is None:
        advice = f"Pass --missing {cell.text} to leave such rows out"
        as_class = f"or for a new model {column.option('text')} to make it a class"
        raise column.fault(cell, f"unlike the other labels. {advice}, {as_class}.")
    if isinstance(label, float):
        raise column.fault(cell, "but this model's classes are whole numbers.")
    if isinstance(label, str) and len(label) > NAME_LENGTH:
        raise column.fault(cell, f"over {NAME_LENGTH} characters. Check --target.")


def _key(label: Label) -> object:
    """Equal for labels that are probably one class typed two ways, such as `Bug` and `bug.`."""
    if not isinstance(label, str):
        return label
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if whole := re.fullmatch(r"0*(\d+?)(\.0+)?", text):
        return whole[1]
    return text.removesuffix(".")
