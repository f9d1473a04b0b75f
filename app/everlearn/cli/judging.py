"""The commands that judge a model on a file. Each imports what it needs only when it runs."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from everlearn.cli import remote
from everlearn.cli.reading.choices import Choices


def evaluate(
    name: remote.Name,
    file: remote.File,
    target: remote.Target,
    weight: remote.Weight = None,
    json: remote.Json = False,
    ignore: remote.Ignore = None,
    text: remote.Text = None,
    number: remote.Number = None,
    missing: remote.Missing = None,
    decimal: remote.DecimalMark = None,
    dates: remote.DateOrder = None,
    encoding: remote.Encoding = None,
    quotes: remote.Quotes = None,
    sheet: remote.Sheet = None,
    exact_labels: remote.Exact = False,
    any_columns: remote.AnyColumns = False,
    url: remote.Url = None,
) -> None:
    """Judge a model on a file's rows, without teaching it."""
    from everlearn.cli import evaluating, figures, showing, terminal
    from everlearn.cli.reading.known import KnownModel
    from everlearn.cli.reading.plan import read

    choices = Choices.among(locals())
    with terminal.connected(url) as client:
        model = client.model(name)
        known = KnownModel(model, model.status())
        known.allowed = []  # a label outside a closed list is only one that the model gets wrong
        with read(file, choices, known) as plan:
            found = evaluating.evaluate(model, plan)
            terminal.tell(plan.notes)
        echo(showing.as_json(found) if json else figures.evaluation(name, found, target))


def backtest(
    file: remote.File,
    target: remote.Target,
    delay: Annotated[
        int, Option(min=0, metavar="ROWS", help="How many rows later each label arrives.")
    ] = 0,
    batch: Annotated[
        int | None,
        Option(min=1, max=256, metavar="ROWS", help="How many labels to learn at a time."),
    ] = None,
    svg: Annotated[Path | None, Option(metavar="FILE", help="Save the picture too.")] = None,
    json: remote.Json = False,
    task: remote.NewTask = None,
    id: remote.Ids = None,
    weight: remote.Weight = None,
    tags: remote.Tags = None,
    exact_labels: remote.Exact = False,
    ignore: remote.Ignore = None,
    text: remote.Text = None,
    number: remote.Number = None,
    missing: remote.Missing = None,
    decimal: remote.DecimalMark = None,
    dates: remote.DateOrder = None,
    encoding: remote.Encoding = None,
    quotes: remote.Quotes = None,
    sheet: remote.Sheet = None,
) -> None:
    """See how Everlearn would have done on a file's rows, in order. It needs no server."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from everlearn.cli import showing, terminal
    from everlearn.cli.backtest import findings, pictures
    from everlearn.cli.backtest.prequential import replay
    from everlearn.cli.reading.known import KnownModel
    from everlearn.cli.reading.plan import read

    choices = Choices.among(locals())
    if svg and svg.suffix.lower() != ".svg":  # so that a slip cannot overwrite the data
        raise SystemExit(f"The picture's name must end in .svg, and {svg} does not.")
    with terminal.plain_errors():
        with read(file, choices, KnownModel(), task) as plan:
            result = findings.judged(replay(plan, delay, batch), target)
        echo(showing.as_json(result) if json else findings.in_words(result, target))
        if svg:
            svg.write_text(pictures.as_svg(result.chart), encoding="utf-8")
            terminal.tell([f"Wrote {svg}."])
