"""The `everlearn` command."""

from typing import Annotated

import typer

from everlearn.cli import demo, inspecting, judging, keys, local, mending, remote, steering

app = typer.Typer(
    help="A model that learns from each correction while it serves predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    local.serve,
    demo.demo,
    judging.backtest,
    remote.teach,
    remote.predict,
    judging.evaluate,
    remote.correct,
    inspecting.review,
    inspecting.exemplars,
    mending.erase,
    mending.classes,
    mending.rename,
    mending.retire,
    mending.restore,
    steering.uploads,
    steering.undo,
    steering.pin,
    remote.status,
    remote.export,
    remote.import_,
    remote.delete,
    local.backup,
    local.key,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(keys.app, name="keys")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"everlearn {version('everlearn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Options that come before any command."""


def main() -> None:
    app()
