"""`everlearn erase` and `everlearn restore`. Each imports the client only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from everlearn.cli.remote import Name, Url


def erase(
    name: Name,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    file: Annotated[Path | None, Option(help="More ids, one a line, in UTF-8.")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    url: Url = None,
) -> None:
    """Erase exemplars and pending rows by their ids, for good."""
    from everlearn.cli import showing, terminal

    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"Cannot read {file}: {error}.") from None
    if not (ids := [*(ids or ()), *filter(None, lines)]):
        raise SystemExit("Name the ids, or a --file of them.")
    with terminal.connected(url) as client:
        model = client.model(name)
        if not yes:
            question = f"Erase {terminal.counted(len(ids), 'id')} from {name}, for good?"
            confirm(question, abort=True, err=True)
        print(showing.erased(model.erase_many(ids)))


def restore(
    name: Name,
    snapshot: Annotated[int | None, Argument(help="Leave it out to list them.")] = None,
    url: Url = None,
) -> None:
    """Bring back a snapshot's weights and memory."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        if snapshot is None:
            print(showing.snapshots(model.snapshots()))
        else:
            print(showing.restored(name, model.restore(snapshot)))
