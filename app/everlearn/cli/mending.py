"""Erasing, renaming, retiring and restoring. Each command imports the client only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from everlearn.cli.remote import Name, Names, Position, Url, Yes

Class = Annotated[str, Argument(metavar="CLASS")]


def erase(
    name: Name,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...")] = None,
    file: Annotated[Path | None, Option(help="More ids, one a line, in UTF-8.")] = None,
    position: Position = None,
    yes: Yes = False,
    url: Url = None,
) -> None:
    """Erase ids from the memory, the pending rows and every snapshot, for good."""
    from everlearn.cli import showing, terminal

    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"Cannot read {file}: {error}.") from None
    ids = [*(ids or ()), *filter(None, lines)]
    if bool(ids) == bool(position):
        raise SystemExit("Name the ids, or a --file of them, or else one --position.")
    with terminal.connected(url) as client:
        model = client.model(name)
        what = terminal.counted(len(ids), "id") if ids else f"exemplar #{position}"
        if not yes:
            confirm(f"Erase {what} from {name}, for good?", abort=True, err=True)
        if ids:
            print(showing.erased(model.erase_many(ids)))
        else:
            print(f"Erased {what}. {model.erase(position=position)['note']}")
        terminal.tell(showing.empty_classes(name, model.quality()))


def classes(
    name: Name,
    allowed: Annotated[Names, Argument(metavar="[CLASS]...", help="To allow as well.")] = None,
    close: Annotated[bool, Option("--close", help="Allow only those that it has.")] = False,
    url: Url = None,
) -> None:
    """List a model's classes, or close the list so that a typo cannot add a class."""
    from everlearn.cli import showing, terminal
    from everlearn.cli.reading.targets import read_label

    with terminal.connected(url) as client:
        model = client.model(name)
        status = model.status()
        known = status.allowed or status.classes
        if allowed and not (close or status.allowed):
            raise SystemExit(
                f"{name} takes any class. To allow only these and its own, add --close."
            )
        if allowed or close:
            status = model.change(classes=[*known, *(read_label(y, known) for y in allowed or ())])
    for label in status.allowed or status.classes:
        print(showing.answer(label))
    terminal.tell(["Any other label is refused."] if status.allowed else [])


def rename(
    name: Name,
    label: Class,
    to: Annotated[str, Argument(metavar="NEW", help="Another class's name merges the two.")],
    yes: Yes = False,
    url: Url = None,
) -> None:
    """Rename a class, or merge it into another."""
    from everlearn.cli import terminal
    from everlearn.cli.reading.targets import read_label

    with terminal.connected(url) as client:
        model = client.model(name)
        classes = model.status().classes
        old, new = (read_label(text, classes) for text in (label, to))
        if old != new and old in classes and new in classes and not yes:
            confirm(f"{new!r} is a class already. Merge {old!r} into it?", abort=True, err=True)
        done = model.rename_class(old, new)
    print(f"{old!r} {'is merged into' if done['merged'] else 'is now'} {done['y']!r}.")


def retire(name: Name, label: Class, yes: Yes = False, url: Url = None) -> None:
    """Stop predicting a class, and drop its exemplars."""
    from everlearn.cli import terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        if not yes:
            confirm(f"Retire {label!r} from {name}?", abort=True, err=True)
        dropped = terminal.counted(model.retire_class(label)["dropped"], "exemplar")
    print(f"Retired {label!r}, and dropped {dropped}.")


def restore(
    name: Name,
    snapshot: Annotated[int | None, Argument(help="Leave it out to list them.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would undo.")] = False,
    url: Url = None,
) -> None:
    """Bring back a snapshot's weights and memory."""
    from everlearn.cli import showing, terminal

    with terminal.connected(url) as client:
        model = client.model(name)
        if snapshot is None:
            print(showing.snapshots(model.snapshots()))
        elif dry_run:
            print(showing.restore_preview(model.preview_restore(snapshot)))
        else:
            print(showing.restored(name, model.restore(snapshot)))
