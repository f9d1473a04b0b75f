"""Every way a request can be refused. `kind` is stable; the message says what to do."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec


class Problem(Exception):
    status = 500
    kind = "internal"
    title = "Something went wrong in the server"

    def __init__(self, detail: str, row: int | None = None) -> None:
        """`row` is an index; people and the message count rows from 1."""
        super().__init__(detail if row is None else f"Row {row + 1}: {detail}")
        self.reason = detail
        self.row = None if row is None else row + 1

    def among(self, rows: Sequence[int]) -> Self:
        """For an error found among only some `rows`: the same, naming its row in the request."""
        return type(self)(self.reason, rows[self.row - 1]) if self.row else self


class Malformed(Problem):
    status, kind, title = 400, "malformed", "The body cannot be read"


class Unauthorised(Problem):
    status, kind, title = 401, "unauthorised", "A valid key is needed"


class Forbidden(Problem):
    status, kind, title = 403, "forbidden", "This is not allowed"


class NotFound(Problem):
    status, kind, title = 404, "not-found", "There is no such thing"


class TooSlow(Problem):
    status, kind, title = 408, "too-slow", "The body did not come in time"


class Conflict(Problem):
    status, kind, title = 409, "conflict", "This conflicts with the model as it is"


class NotTaught(Problem):
    status, kind, title = 409, "not-taught", "The model has learned nothing yet"


class TooLarge(Problem):
    status, kind, title = 413, "too-large", "A limit was passed"


class UnsupportedType(Problem):
    status, kind, title = 415, "unsupported-type", "The body's type is not supported"


class Invalid(Problem):
    status, kind, title = 422, "invalid", "The request is not valid"


class KeyReused(Problem):
    status, kind, title = 422, "key-reused", "The Idempotency-Key was used for another body"


class JournalFull(Problem):
    status, kind, title = 429, "journal-full", "Learning has fallen behind"


class Busy(Problem):
    status, kind, title = 429, "busy", "There is no memory to spare for this body"


class SetAside(Problem):
    status, kind, title = 500, "set-aside", "The request was stored but could not be applied"


class ModelFault(Problem):
    status, kind, title = 503, "model-fault", "The model has a fault"


class ServerFault(Problem):
    status, kind, title = 503, "unavailable", "The server cannot do this now"


class Rewound(ServerFault):
    """The database has lost what this process saw in it."""

    def __init__(self) -> None:
        super().__init__(
            "The database has gone back to an earlier state, as after a restore from a dump. "
            "This request may or may not be in it. Try again."
        )


class Damaged(Exception):
    """Stored bytes are not what was written."""


class OutOfTime(Exception):
    """A wait ran out."""


class Queued(OutOfTime):
    """The change that was waited for is durable, and will still be made."""


def from_pydantic(errors: Sequence[Any]) -> Problem:
    """Pydantic's errors, as one sentence each."""
    if errors[0]["type"] == "json_invalid":
        return Malformed("The body is not valid JSON.")
    sentences = []
    for error in errors[:5]:
        place = ".".join(str(part)[:64] for part in error["loc"])
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "is not a known key; check its spelling"
        sentences.append(f"{place or 'The body'}: {message}.")
    return Invalid(" ".join(sentences))


def shown(value: Any) -> str:
    """A value as JSON, cut short for a message."""
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"
