"""The commands that run on the server's machine. Each imports the server only when it runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from everlearn.options import DEFAULT_DATA, Options

Data = Annotated[Path, Option(envvar="EVERLEARN_DATA", help="The data folder.")]
DatabaseUrl = Annotated[
    str | None,
    Option(
        envvar="EVERLEARN_DATABASE",
        metavar="URL",
        help="postgresql://... or sqlite:///FILE; by default a SQLite file in the data folder.",
    ),
]


def serve(
    host: Annotated[
        str, Option(envvar="EVERLEARN_HOST", help="Beyond loopback, requests need a key.")
    ] = Options.host,
    port: Annotated[int, Option(envvar="EVERLEARN_PORT", min=0, max=65535)] = Options.port,
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
    workers: Annotated[
        int | None,
        Option(
            envvar="EVERLEARN_WORKERS",
            min=1,
            help="The most processes that train at once; by default one to each core.",
        ),
    ] = None,
) -> None:
    """Run the server. EVERLEARN_API_KEY and EVERLEARN_READ_KEY set its keys."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before NumPy starts threads it won't use
    from everlearn.api import uvicorn_serve

    with _explained():
        place = {"host": host, "port": port, "data": data, "database": database}
        uvicorn_serve.serve(Options.with_environment(**place, workers=workers))


def key(data: Data = DEFAULT_DATA, database: DatabaseUrl = None) -> None:
    """Print the key that the server made at its first start beyond loopback."""
    from everlearn.store.opening import read_api_key

    options = Options.with_environment(data=data, database=database)
    with _explained():
        found = options.api_key or read_api_key(options)
    if found is None:
        sys.exit("This server has made no key. On loopback it needs none.")
    typer.echo(found)


def backup(
    copy: Annotated[Path, Argument(help="The file to write.")],
    data: Data = DEFAULT_DATA,
    database: DatabaseUrl = None,
) -> None:
    """Copy the SQLite database consistently, even while the server runs."""
    from everlearn.store.sqlite.salvage import back_up

    path = Options(data=data, database=database).sqlite_path
    if path is None:
        sys.exit("This command copies SQLite databases. For PostgreSQL, use pg_dump.")
    with _explained():
        try:
            losses = back_up(path, copy)
        except OSError as error:
            sys.exit(f"Cannot write {copy}: {error.strerror}.")
    if losses:
        typer.echo(f"The database has damaged pages. {' '.join(losses)}", err=True)
    typer.echo(f"Wrote {copy}. To restore it, name it {path.name} in an empty data folder.")


@contextmanager
def _explained() -> Iterator[None]:
    from everlearn.store.database import Unavailable

    try:
        yield
    except Unavailable as error:
        sys.exit(f"Cannot use the database: {error}.")
