"""Names, ids and labels as parts of a URL."""

from typing import Any
from urllib.parse import quote

from everlearn.client.errors import Invalid
from everlearn.client.rows import encode


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def segment(value: Any) -> str:
    """One part of a path. Dots are escaped too, or `..` would climb to the model's own route."""
    if not (text := spelled(value)):
        raise Invalid("A name, id or label cannot be empty.")
    return quote(text, safe="").replace(".", "%2E")


def exemplar(id: str | int | None, position: int | None) -> tuple[str, str]:
    """Its route, and how the server should take the last part of that."""
    if (id is None) == (position is None):
        raise Invalid("Name the exemplar by either its id or its position.")
    where, by = (position, "position") if id is None else (id, "id")
    return f"/exemplars/{segment(where)}", by
