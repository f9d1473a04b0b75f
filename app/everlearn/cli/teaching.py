"""`everlearn teach`: check the whole file, then send it, and always say how far it got."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from everlearn.answers import Task, Wait
from everlearn.cli import showing
from everlearn.cli.reading.choices import Choices
from everlearn.cli.reading.known import KnownModel
from everlearn.cli.reading.plan import Plan, read
from everlearn.cli.terminal import BadInput, counted, progress, tell
from everlearn.client.errors import EverlearnError, NotFound
from everlearn.client.model import Model
from everlearn.client.sending import check_learned
from everlearn.client.server import Client

FIRST_BATCH = 8
EARLY_ROWS = 1000


@dataclass
class TeachProgress:
    """How far the file has been sent, for the message if it stops."""

    taught: int = 0
    last_line: int = 0
    """The line of the last row that the server has stored."""
    left_out: int = 0
    first_left_out: int = 0
    sending: list[int] = field(default_factory=list)
    """The lines of the rows that are on their way."""


def teach(
    client: Client,
    name: str,
    path: Path,
    choices: Choices,
    task: Task | None,
    start: int,
    wait: Wait,
) -> None:
    began, known, sent = (
        time.monotonic(),
        _known(client, name, task),
        TeachProgress(last_line=start - 1),
    )
    status, unit = known.status, "line"
    try:
        with read(path, choices, known, task, start) as plan:
            model, unit = client.model(name, plan.task), plan.table.unit
            known.save(model)
            tell(plan.notes)
            with progress("Sending", plan.rows) as advance:
                _send(model, plan, sent, status.position.stored if status else 0, advance)
    except (BadInput, EverlearnError, KeyboardInterrupt) as error:
        raise BadInput(_how_far(error, sent, unit)) from None
    if sent.left_out:
        first = f"the first on {unit} {sent.first_left_out}"
        tell([f"Left out {counted(sent.left_out)} with no answer or no input, {first}."])
        if plan.task == "multilabel":
            tell(["For a row that rightly has no labels, write []."])
    if not sent.taught:
        raise BadInput("Nothing was taught.")
    try:
        if wait != "stored" and sys.stderr.isatty():
            _watch_learning(model, sent.taught)
        with progress("Rehearsing", hidden=wait != "settled") as advance:
            advance(sent.taught)
            after = model.status(wait)
        check_learned(after, status.position.stored if status else 0, after.position.stored)
    except (EverlearnError, KeyboardInterrupt) as error:
        raise BadInput(
            f"{str(error) or 'Stopped.'} All {counted(sent.taught)} are stored."
        ) from None
    model_words = name if status else f"the new {plan.task} model {name}"
    print(f"Taught {counted(sent.taught)} to {model_words} in {time.monotonic() - began:.1f} s.")
    print(showing.summary(after, model.quality()))


def _known(client: Client, name: str, task: Task | None) -> KnownModel:
    try:
        model = client.model(name)
        status = model.status()
    except NotFound:
        return KnownModel()
    if task not in (None, status.task):
        raise BadInput(f"The task of {name} is {status.task}, not {task}. Nothing was taught.")
    return KnownModel(model, status)


def _send(
    model: Model, plan: Plan, sent: TeachProgress, earlier: int, advance: Callable[[int], None]
) -> None:
    for chunk in plan.chunks():
        lines, x, y, ids, _, weights = chunk.labelled()
        if left_out := len(chunk.lines) - len(lines):
            sent.left_out += left_out
            sent.first_left_out = sent.first_left_out or min(set(chunk.lines) - set(lines))
        start = 0
        while start < len(lines):
            # A batch is scored before it is learned. Starting small and doubling gives even a
            # short file an accuracy figure.
            known = earlier + sent.taught
            is_early = known < EARLY_ROWS
            part = slice(start, start + max(known, FIRST_BATCH) if is_early else None)
            sending = sent.sending = list(lines[part])
            model.teach(
                x[part],
                y[part],
                ids and ids[part],
                weights=weights and weights[part],
                wait="learned" if is_early else "stored",
            )
            sent.taught, sent.last_line, sent.sending = sent.taught + len(sending), sending[-1], []
            start += len(sending)
        advance(len(chunk.lines))


def _watch_learning(model: Model, taught: int) -> None:
    status = model.status()
    goal = status.position.stored
    with progress("Learning", taught) as advance:
        shown = goal - taught
        while status.position.learned < goal and not status.fault:
            advance(status.position.learned - shown)
            shown = status.position.learned
            time.sleep(0.1)
            status = model.status()


def _how_far(error: BaseException, sent: TeachProgress, unit: str) -> str:
    reason, stored, doubtful = str(error) or "Stopped.", 0, sent.sending
    if isinstance(error, EverlearnError):
        stored = error.stored or 0
        reason, doubtful = error.reason, sent.sending[stored : stored + error.in_doubt]
        if error.row:
            reason = f"{unit.capitalize()} {sent.sending[error.row - 1]}: {reason}"
    taught = sent.taught + stored
    last = sent.sending[stored - 1] if stored else sent.last_line
    if not taught and not doubtful:
        return f"{reason} Nothing was taught."
    done = f"Taught {counted(taught)}, up to {unit} {last}. " if taught else ""
    if doubtful:
        done += (
            f"{unit.capitalize()}s {doubtful[0]} to {doubtful[-1]} were on their way, and may or "
            "may not be stored. "
        )
    return f"{reason} {done}Nothing after that was taught. To go on, add --from-line {last + 1}."
