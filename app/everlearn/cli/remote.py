"""The commands that talk to a server. Each imports the client only when it runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, confirm, echo

from everlearn.cli.reading.choices import Choices, Dates, Decimal

Name = Annotated[str, Argument(metavar="MODEL", help="The model's name.")]
File = Annotated[
    Path, Argument(metavar="FILE", help="CSV, JSON, a workbook or Parquet; - for standard input.")
]
Url = Annotated[
    str | None,
    Option(envvar="EVERLEARN_URL", help="The server; http://127.0.0.1:8000 by default."),
]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Position = Annotated[
    int | None, Option(min=1, help="For an exemplar with no id: the number after its #.")
]
Names = list[str] | None
Target = Annotated[
    list[str], Option(metavar="COLUMN", help="The right answers. Repeat for several amounts.")
]
NewTask = Annotated[
    Literal["classification", "multilabel", "regression"] | None,
    Option(help="Needed for a new model whose answers are all whole numbers."),
]
Ids = Annotated[
    str | None, Option(metavar="COLUMN", help="Ids. A row replaces an earlier one with its id.")
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How many rows each one counts as.")]
Tags = Annotated[Names, Option(metavar="COLUMN", help="Read a column as sets of tags.")]
Ignore = Annotated[Names, Option(metavar="COLUMN", help="Leave a column out. May be repeated.")]
Text = Annotated[Names, Option(metavar="COLUMN", help="Read a column as text, as it is written.")]
Number = Annotated[Names, Option(metavar="COLUMN", help="Read a column as numbers, without units.")]
Missing = Annotated[Names, Option(metavar="WORD", help="A word that stands for no value.")]
DecimalMark = Annotated[Decimal | None, Option(help="The decimal mark, if 1,234 is ambiguous.")]
DateOrder = Annotated[Dates | None, Option(help="The order, if 01/02/2024 is ambiguous.")]
Encoding = Annotated[str | None, Option(help="The file's encoding, if it is detected wrongly.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Which sheet of a workbook to read.")]
Quotes = Annotated[
    bool | None, Option(help="Whether double quotes enclose cells, or are only text.")
]
Exact = Annotated[bool, Option("--exact-labels", help="Let labels such as a and A be two classes.")]
AnyColumns = Annotated[
    bool, Option("--any-columns", help="Go on although the columns do not suit the model.")
]


def teach(
    name: Name,
    file: File,
    target: Target,
    task: NewTask = None,
    id: Ids = None,
    weight: Weight = None,
    ignore: Ignore = None,
    tags: Tags = None,
    text: Text = None,
    number: Number = None,
    missing: Missing = None,
    decimal: DecimalMark = None,
    dates: DateOrder = None,
    encoding: Encoding = None,
    quotes: Quotes = None,
    sheet: Sheet = None,
    exact_labels: Exact = False,
    any_columns: AnyColumns = False,
    from_line: Annotated[int, Option(min=1, help="The first line to teach, when resuming.")] = 1,
    wait: Annotated[
        Literal["stored", "learned", "settled"], Option(help="The stage to wait for.")
    ] = "settled",
    url: Url = None,
) -> None:
    """Teach a file's rows to a model, which is created if it is new."""
    from everlearn.cli import teaching, terminal

    choices = Choices.among(locals())
    with terminal.connected(url) as client:
        teaching.teach(client, name, file, choices, task, from_line, wait)


def predict(
    name: Name,
    file: File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write CSV for Excel, or an .xlsx workbook.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many of the likeliest classes to give.")] = 1,
    reasons: Annotated[
        int, Option(min=0, max=50, help="How many of the fields and words behind each answer.")
    ] = 0,
    quantiles: Annotated[
        str, Option(metavar="LEVELS", help="For amounts: levels such as 0.1,0.5,0.9.")
    ] = "",
    precision: Annotated[
        float | None, Option(help="Abstain, so that this share of the other answers is right.")
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep rows under these ids, to correct later.")
    ] = None,
    raw: Annotated[
        bool, Option("--raw", help="Put no apostrophe before text that looks like a formula.")
    ] = False,
    ignore: Ignore = None,
    text: Text = None,
    number: Number = None,
    missing: Missing = None,
    decimal: DecimalMark = None,
    dates: DateOrder = None,
    encoding: Encoding = None,
    quotes: Quotes = None,
    sheet: Sheet = None,
    any_columns: AnyColumns = False,
    url: Url = None,
) -> None:
    """Write a file's rows, each followed by the model's prediction."""
    from everlearn.cli import answer_columns, predicting, terminal

    choices = Choices.among(locals())
    with terminal.connected(url) as client:
        wanted = answer_columns.AddedColumns(
            top, reasons, answer_columns.levels(quantiles), precision
        )
        predicting.predict(client.model(name), file, choices, wanted, output, raw)


def correct(
    name: Name,
    to: Annotated[str, Option(metavar="ANSWER", help="The right answer.")],
    values: Annotated[Names, Argument(metavar="[FIELD=VALUE]...", help="The input.")] = None,
    id: Annotated[
        str | None, Option(help="Instead of the input, the id it was taught or predicted with.")
    ] = None,
    position: Position = None,
    text: Text = None,
    number: Number = None,
    missing: Missing = None,
    decimal: DecimalMark = None,
    dates: DateOrder = None,
    exact_labels: Exact = False,
    url: Url = None,
) -> None:
    """Give one input its right answer."""
    from everlearn.cli import correcting, terminal

    choices = Choices.among(locals())
    with terminal.connected(url) as client:
        correcting.correct(client.model(name), values or (), position, to, choices)


def status(
    name: Annotated[str | None, Argument(metavar="[MODEL]", help="All, if left out.")] = None,
    json: Json = False,
    url: Url = None,
) -> None:
    """Show the server's models, or one of them in detail, with any alerts."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        model = None if name is None else client.model(name)
        if json:
            echo(showing.as_json(model.status() if model else client.models()))
        elif model:
            print(showing.details(model.status(), model.quality()))
        else:
            print(showing.overview(client.models()))


def export(
    name: Name,
    file: Annotated[Path | None, Argument(help="MODEL.npz by default.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    memory: Annotated[bool, Option(help="Whether the file holds the model's exemplars.")] = True,
    url: Url = None,
) -> None:
    """Write a model to a file, by default with its memory."""
    from everlearn.cli import terminal

    file = file or Path(f"{name}.npz")
    with terminal.connected(url) as client:
        model = client.model(name)
        if file.exists() and not force:
            raise SystemExit(f"{file} exists. Name another file, or pass --force to replace it.")
        left_out = model.export(file, memory=memory)
    print(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).")
    if left_out:
        exemplars = terminal.counted(left_out["exemplars"], "exemplar")
        print(
            f"Left out {exemplars}, with {terminal.counted(left_out['corrections'], 'correction')}."
        )


def import_(
    name: Name, file: Annotated[Path, Argument(help="What `export` wrote.")], url: Url = None
) -> None:
    """Make a new model from an exported one."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        model = client.import_model(name, file)
        print(f"Imported {name}. {showing.summary(model.status(), model.quality())}")


def delete(name: Name, yes: Yes = False, url: Url = None) -> None:
    """Remove a model with its memory and snapshots, for good."""
    from everlearn.cli import terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        held = terminal.counted(model.status().memory.size, "exemplar")
        if not yes:
            question = f"Delete {name}, with its {held} and its snapshots, for good?"
            confirm(question, abort=True, err=True)
        model.delete()
    print(f"Deleted {name}.")
