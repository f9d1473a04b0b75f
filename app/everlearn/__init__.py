"""Everlearn: a model that learns from each correction while it serves predictions."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Client",
    "Conflict",
    "EverlearnError",
    "Invalid",
    "Model",
    "NotAllowed",
    "NotFound",
    "NotTaught",
    "Unavailable",
    "Unfinished",
]

if TYPE_CHECKING:
    from everlearn.client.errors import (
        Conflict,
        EverlearnError,
        Invalid,
        NotAllowed,
        NotFound,
        NotTaught,
        Unavailable,
        Unfinished,
    )
    from everlearn.client.model import Model
    from everlearn.client.server import Client
else:

    def __getattr__(name):
        """Loads the client on first use, so that the server never pays for httpx."""
        if name not in __all__:
            raise AttributeError(f"module 'everlearn' has no attribute {name!r}")
        home = {"Client": "server", "Model": "model"}.get(name, "errors")
        return getattr(import_module(f"everlearn.client.{home}"), name)
