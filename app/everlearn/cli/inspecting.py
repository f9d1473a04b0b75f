"""`everlearn review` and `everlearn exemplars`. Each imports the client only when it runs."""

from itertools import islice
from typing import Annotated

from typer import Argument, Option, echo

from everlearn.cli.remote import Json, Name, Names, Url


def review(
    name: Name,
    suspects: Annotated[
        bool, Option("--suspects", help="Take the exemplars whose labels look wrong.")
    ] = False,
    limit: Annotated[int, Option(min=1, max=1000, help="How many rows to take.")] = 20,
    only_list: Annotated[bool, Option("--list", help="Print the rows, and ask nothing.")] = False,
    json: Json = False,
    url: Url = None,
) -> None:
    """Label the predictions that are most worth it, one by one."""
    from everlearn.cli import reviewing, showing, terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        rows = model.suspects(limit) if suspects else model.review(limit)
        if json:
            echo(showing.as_json(rows))
        elif not rows:
            terminal.tell(["No label looks wrong." if suspects else reviewing.NONE_WAITING])
        elif only_list:
            print("\n".join(map(showing.row, rows)))
        else:
            reviewing.work_through(model, rows)


def exemplars(
    name: Name,
    words: Annotated[Names, Argument(metavar="[WORD]...", help="In its id or its text.")] = None,
    label: Annotated[str | None, Option("--class", help="Only this class.")] = None,
    corrected: Annotated[bool, Option("--corrected", help="Only corrections.")] = False,
    limit: Annotated[int, Option(min=1, help="The most to print.")] = 20,
    json: Json = False,
    url: Url = None,
) -> None:
    """List or search what a model remembers."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        sought = " ".join(words or ())
        found = client.model(name).exemplars(label, words=sought, corrected=corrected or None)
        if (rows := list(islice(found, limit))) or json:
            echo(showing.as_json(rows) if json else "\n".join(map(showing.row, rows)))
        else:
            terminal.tell(["None is in the memory. `everlearn erase` also reaches snapshots."])
        if next(found, None):
            terminal.tell([f"There are more than these {limit:,}. Raise --limit to see them."])
