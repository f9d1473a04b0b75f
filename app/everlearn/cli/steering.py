"""Finding a bad upload, taking it back, and choosing the weights that answer."""

from typing import Annotated

from typer import Argument, echo

from everlearn.cli.remote import Json, Name, Url


def uploads(name: Name, json: Json = False, url: Url = None) -> None:
    """List the recent uploads, newest first, and how well each agreed with the model."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        recent = client.model(name).uploads()
        echo(showing.as_json(recent) if json else showing.uploads(recent))
    if suspect := next((each for each in recent if each.suspect and not each.undone), None):
        command = f"everlearn undo {name} {suspect.first} {suspect.last}"
        terminal.tell([f"To take back the newest suspect, run `{command}`."])


def undo(
    name: Name,
    first: Annotated[int, Argument(metavar="FROM", min=1, help="As `uploads` lists it.")],
    last: Annotated[int, Argument(metavar="TO", min=1, help="It is included.")],
    url: Url = None,
) -> None:
    """Take back what the rows at some positions taught, and keep everything else."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        print(showing.undone(name, client.model(name).undo(first, last)))


def pin(
    name: Name,
    weights: Annotated[
        str, Argument(metavar="WEIGHTS", help="A snapshot's number, now, if-better or live.")
    ],
    url: Url = None,
) -> None:
    """Choose the weights that answer, while learning goes on."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        match weights:
            case "live" | "if-better":
                status = model.serve(weights)
            case "now":
                status = model.serve(model.snapshot("pinned"))
            case _ if weights.isdecimal():
                status = model.serve(int(weights))
            case _:
                raise SystemExit(f"{weights!r} is not a snapshot's number, now, if-better or live.")
    print(f"{name} answers from {showing.serving(status)}.")
