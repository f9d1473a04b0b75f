"""`everlearn review`: asks a person for each row's answer, and stores it before the next."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from everlearn.answers import Exemplar, Status, Unlabelled
from everlearn.cli import showing
from everlearn.cli.correcting import read_answer
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.terminal import BadInput, counted, tell
from everlearn.client.errors import Invalid, NotFound
from everlearn.client.model import Model

NONE_WAITING = "No row is waiting for a label. Rows come from `everlearn predict --id COLUMN`."


def work_through(model: Model, rows: Sequence[Unlabelled | Exemplar]) -> None:
    tell(["Type an answer or its key. Enter alone skips, and Ctrl-D stops."])
    done = 0
    with suppress(EOFError, KeyboardInterrupt):
        for row in rows:
            done += _ask(model, row)
    print(f"\nLabelled {done:,} of {counted(len(rows))}.")


def _ask(model: Model, row: Unlabelled | Exemplar) -> bool:
    """Asks until an answer is stored, and returns False if the person skips the row."""
    status = model.status()
    offered = _offered(row, status)
    print(f"\n{showing.row(row)}")
    for key, y in offered.items():
        print(f"  [{key}] {showing.answer(y)}")
    while text := input("Answer: ").strip():
        try:
            if text not in offered:
                offered[text] = read_answer(text, status, KnownModel(model, status), Choices())
            _store(model, row, offered[text], status)
        except (BadInput, Invalid, NotFound) as error:
            tell([error.reason if isinstance(error, Invalid | NotFound) else str(error)])
        else:
            tell(showing.class_changes(status.classes, model.status().classes))
            return True
    return False


def _offered(row: Unlabelled | Exemplar, status: Status) -> dict[str, Any]:
    """The likeliest answers by shortcut: 1, 2 and so on, or #1, #2 if answers are numbers."""
    if isinstance(row, Exemplar):
        answers = [row.suggestion, row.y]
    elif status.task == "multilabel":
        answers = [row.y]
    else:
        answers = [each.y for each in row.probabilities] or [row.y]
    is_numeric = status.outputs or any(str(label).isdecimal() for label in status.classes)
    keys = (f"#{n}" if is_numeric else str(n) for n in range(1, len(answers) + 1))
    return dict(zip(keys, answers, strict=True))


def _store(model: Model, row: Unlabelled | Exemplar, y: Any, status: Status) -> None:
    if isinstance(row, Exemplar):
        model.correct(row.id, y, position=None if row.id else row.position)
        return
    # A label counts towards the model's accuracy, but only a correction is sure to change its
    # answer. So a row that the model got wrong is sent as both.
    labelled = model.label([row.id], [y])
    if labelled.missing:
        raise BadInput("The server no longer holds this row. Press Enter to skip it.")
    if labelled.retired or (not status.outputs and _as_set(y) != _as_set(row.y)):
        model.correct(row.id, y)


def _as_set(y: Any) -> set[Any]:
    return set(y) if isinstance(y, list) else {y}
