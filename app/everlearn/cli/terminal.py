"""What the commands share: progress bars, wording for messages, and errors without tracebacks."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from everlearn.client.errors import EverlearnError, NotAllowed
from everlearn.client.server import Client


class BadInput(Exception):
    """The user's file or arguments cannot be used. The message says where, and how to fix it."""


@contextmanager
def connected(url: str | None) -> Iterator[Client]:
    with plain_errors(), Client(url) as client:
        yield client


@contextmanager
def plain_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except NotAllowed as error:
        sys.exit(f"{error} This command reads its key from EVERLEARN_API_KEY.")
    except (BadInput, EverlearnError) as error:
        sys.exit(str(error))
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"Cannot use {error.filename or 'the file'}: {error.strerror or error}.")


@contextmanager
def progress(
    doing: str, total: int | None = None, hidden: bool = False
) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts rows as done. The bar shows only on a terminal."""
    if hidden or not sys.stderr.isatty():
        yield lambda rows: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = (doing, BarColumn(), "{task.completed:,} rows", TimeRemainingColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda rows: bar.advance(task, rows)


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def shown(value: object) -> str:
    """Quoted, cut short, and with no control characters to reach the terminal."""
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(map(shown, every[:most])) + rest


def counted(count: int, thing: str = "row") -> str:
    return f"{count:,} {thing}{'' if count == 1 else 'es' if thing.endswith('s') else 's'}"
