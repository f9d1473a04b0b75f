"""Everlearn: a model that learns from each correction while it serves predictions."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Client",
    "Conflict",
    "EverlearnError",
    "Invalid",
    "LoadedModel",
    "Model",
    "NotAllowed",
    "NotFound",
    "NotTaught",
    "Unavailable",
    "Unfinished",
    "load",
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
    from everlearn.loaded import LoadedModel, load
else:

    def __getattr__(name):
        """Imports a name on first use, so that `import everlearn` loads neither httpx nor NumPy."""
        if name not in __all__:
            raise AttributeError(f"module 'everlearn' has no attribute {name!r}")
        homes = {
            "Client": "client.server",
            "Model": "client.model",
            "LoadedModel": "loaded",
            "load": "loaded",
        }
        return getattr(import_module(f"everlearn.{homes.get(name, 'client.errors')}"), name)
