"""The `everlearn` command."""

import typer

from everlearn.cli import demo, server

app = typer.Typer(
    help="A model that learns from each correction while it serves predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (server.serve, server.key, server.backup, demo.demo):
    app.command()(command)


def main() -> None:
    app()
