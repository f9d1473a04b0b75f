"""`everlearn keys`: scoped keys. Each command imports the client only when it runs."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from everlearn.cli.remote import Url

app = Typer(
    help="Manage keys that are limited to some models and a role.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def create(
    name: Annotated[str, Argument(help="Whose key it is.")],
    model: Annotated[list[str], Option(help="A model that it may use. May be repeated.")],
    role: Annotated[Literal["read", "teach", "manage"], Option(help="What it may do.")] = "read",
    url: Url = None,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    from everlearn.cli import terminal

    with terminal.connected(url) as client:
        made = client.create_key(name, model, role)
    terminal.tell([f"{name} may {role} {', '.join(made.models)}. Its key is shown only now."])
    print(made.key)


@app.command("list")
def list_(url: Url = None) -> None:
    """Show each key's name, role and models."""
    from everlearn.cli import terminal

    with terminal.connected(url) as client:
        keys = client.keys()
    if not keys:
        terminal.tell(["The server has no scoped keys."])
    width = max((len(key.name) for key in keys), default=0)
    for key in keys:
        print(f"{key.name:{width}}  {key.role:6}  {', '.join(key.models)}")


@app.command()
def revoke(name: Annotated[str, Argument(help="The key's name.")], url: Url = None) -> None:
    """Make every replica refuse a key from now on."""
    from everlearn.cli import terminal

    with terminal.connected(url) as client:
        client.revoke_key(name)
    print(f"Revoked {name}.")
