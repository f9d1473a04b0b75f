"""The way in: one server, and the models on it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from everlearn.answers import Key, Keys, Models, NewKey, Role, Status, Task
from everlearn.client.connection import NPZ, Connection
from everlearn.client.errors import Conflict, NotFound
from everlearn.client.model import Model

DEFAULT_URL = "http://127.0.0.1:8000"


class Client:
    """A connection to an Everlearn server. Threads may share one.

    `url` and `key` default to EVERLEARN_URL and EVERLEARN_API_KEY. `timeout` is how many seconds
    a wait for learning or mending may take, and `retry_for` how long a busy or restarting server
    is tried again.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 600,
        retry_for: float = 60,
    ) -> None:
        url = url or os.environ.get("EVERLEARN_URL") or DEFAULT_URL
        key = os.environ.get("EVERLEARN_API_KEY", "") if key is None else key
        self._connection = Connection(url.strip(), key.strip(), timeout, retry_for)

    def model(self, name: str, task: Task | None = None, **spec: Any) -> Model:
        """Open a model. Naming a task creates it if it is absent, with `spec` as its settings.

        A model that exists must agree with the task and settings given, but may have others.
        """
        model, wanted = Model(self._connection, name), {"task": task, **spec}
        try:
            status = model.status()
        except NotFound as error:
            if error.kind and task is None:
                error.reason = f"There is no model named {name!r}. {self._choices()}"
            if task is None:
                raise
            try:
                self._connection.call(Status, "PUT", model.path, wanted)
                return model
            except Conflict as conflict:  # someone else has just made it, or the server is full
                if not any(other.name == name for other in self.models()):
                    raise conflict from None
                status = model.status()
        if differences := _differences(wanted, status.spec):
            raise Conflict(f"Model {name} exists, but {' and '.join(differences)}.")
        return model

    def models(self) -> list[Status]:
        return self._connection.call(Models, "GET", "/v1/models").models

    def import_model(self, name: str, file: str | os.PathLike[str]) -> Model:
        """Make a new model from a file that `Model.export` wrote."""
        model, body = Model(self._connection, name), Path(file).read_bytes()
        headers = {"Content-Type": NPZ}
        self._connection.request("PUT", f"{model.path}/archive", body, headers, repeatable=False)
        return model

    def create_key(self, name: str, models: str | Iterable[str], role: Role = "read") -> NewKey:
        """Make a key for only these models. The answer's `key` cannot be read again."""
        names = [models] if isinstance(models, str) else list(models)
        wanted = {"name": name, "models": names, "role": role}
        return self._connection.call(NewKey, "POST", "/v1/keys", wanted, repeatable=False)

    def keys(self) -> list[Key]:
        return self._connection.call(Keys, "GET", "/v1/keys").keys

    def revoke_key(self, name: str) -> None:
        key = next((key for key in self.keys() if key.name == name), None)
        if key is None:
            raise NotFound(f"There is no key named {name!r}.")
        self._connection.request("DELETE", f"/v1/keys/{key.id}", repeatable=False)

    def health(self) -> None:
        """Raises `Unavailable` unless the server can serve."""
        self._connection.request("GET", "/health", repeatable=False)

    def metrics(self) -> str:
        """Prometheus text."""
        return self._connection.request("GET", "/metrics").text

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._connection.url!r})"

    def _choices(self) -> str:
        names = [status.name for status in self.models()]
        if not names:
            return "The server has no models yet."
        return f"The server has {', '.join(names[:20])}{' and more' if names[20:] else ''}."


def _differences(wanted: dict[str, Any], found: dict[str, Any], place: str = "") -> list[str]:
    differences = []
    for name, value in wanted.items():
        if name not in found:
            differences.append(f"{place}{name} is not a setting")
        elif isinstance(value, dict) and isinstance(found[name], dict):
            differences += _differences(value, found[name], f"{place}{name}.")
        elif name == "classes" and value and set(value) <= set(found[name] or ()):
            continue  # the list may have been extended since
        elif (list(value) if isinstance(value, tuple) else value) not in (None, found[name]):
            differences.append(f"its {place}{name} is {found[name]}, not {value}")
    return differences
