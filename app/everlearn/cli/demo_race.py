"""The demo's race: two models learn the same classes one after another, and are tested."""

import time
from collections.abc import Iterator
from random import Random
from statistics import fmean

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from everlearn import Client, Model
from everlearn.cli.demo_messages import REQUESTS, message

AT_ONCE = 2  # classes; with one, a model could be right without reading the message
BATCH, BATCHES = 250, 8  # rows in a batch, and batches before the next classes take over
BATCH_SECONDS = 0.5  # slow enough to follow
QUESTIONS = 100  # of each class
TAUGHT_ORDERS, TESTED_ORDERS = range(1000, 9000), range(9000, 10_000)  # so no message is in both
MEMORY = {"capacity": 2000}
REHEARSALS = {"with-replay": {}, "without-replay": {"replay": 0, "idle": False}}
BAR = 20

Scores = dict[str, dict[str, float]]
"""Accuracy by class, then by model."""


def race(url: str, paced: bool) -> None:
    console, scores = Console(highlight=False), Scores()
    console.print(
        f"Two models learn to sort a help desk's messages, {AT_ONCE} topics at a time.\n"
        "Both are tested on every topic so far, with messages that neither was taught.\n"
    )
    with Client(url) as client, Live(console=console, auto_refresh=False) as live:
        models = [
            client.model(name, task="classification", memory=MEMORY, rehearsal=rehearsal)
            for name, rehearsal in REHEARSALS.items()
        ]
        for scores in _lessons(models, BATCH_SECONDS if paced else 0):
            live.update(_table(scores, console), refresh=True)
    console.line(1 if console.is_terminal else 2)  # elsewhere, the table does not end its line
    earlier = list(scores.values())[:-AT_ONCE]
    kept, lost = (fmean(row[name] for row in earlier) for name in REHEARSALS)
    console.print(
        f"On the {len(earlier)} earlier topics: [bold]{kept:.0%}[/] right with replay, "
        f"[bold]{lost:.0%}[/] without."
    )


def _lessons(models: list[Model], seconds_each: float) -> Iterator[Scores]:
    """Teach the stream, and after each batch give the scores on every class so far."""
    random, topics = Random(0), list(REQUESTS)
    tests: dict[str, list[str]] = {}
    for start in range(0, len(topics), AT_ONCE):
        arriving = topics[start : start + AT_ONCE]
        for topic in arriving:
            tests[topic] = [message(topic, TESTED_ORDERS, random) for _ in range(QUESTIONS)]
        for _ in range(BATCHES):
            due = time.monotonic() + seconds_each
            answers = random.choices(arriving, k=BATCH)
            texts = [message(topic, TAUGHT_ORDERS, random) for topic in answers]
            for model in models:
                model.teach(texts, answers)
            yield _scores(models, tests)
            time.sleep(max(0, due - time.monotonic()))


def _scores(models: list[Model], tests: dict[str, list[str]]) -> Scores:
    scores: Scores = {topic: {} for topic in tests}
    for model in models:
        said = iter(model.predict([text for texts in tests.values() for text in texts]))
        for topic, texts in tests.items():
            scores[topic][model.name] = fmean(next(said) == topic for _ in texts)
    return scores


def _table(scores: Scores, console: Console) -> Table:
    table = Table("topic", *REHEARSALS, box=None, padding=(0, 4, 0, 0), pad_edge=False)
    for topic in REQUESTS:
        bars = [_bar(score, console) for score in scores.get(topic, {}).values()]
        table.add_row(topic, *bars, style=None if bars else "dim")
    return table


def _bar(score: float, console: Console) -> Text:
    full, empty = "#." if console.options.ascii_only else "█░"
    length, colour = round(BAR * score), "green" if score >= 0.5 else "red"
    return Text.assemble(
        (full * length, colour), (empty * (BAR - length), "dim"), (f" {score:4.0%}", colour)
    )
