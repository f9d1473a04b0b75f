"""Each request's body is received before its route runs, within limits on size, time and memory."""

import asyncio
import gzip
import io
import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from everlearn import limits
from everlearn.api import footprint
from everlearn.api.budget import Budget
from everlearn.api.deadlines import Deadlines
from everlearn.api.problems import respond
from everlearn.service.errors import Invalid, Malformed, Problem, TooLarge, TooSlow, UnsupportedType

T = TypeVar("T")

INLINE_BYTES = 16 * limits.KIB  # a larger body is parsed in a thread, and counts against the budget
UNDER_A_MODEL = re.compile(r"/v[12]/models/[^/]+/(.+)")
ROW_ROUTES = (
    *("exemplars", "predictions", "labels", "corrections", "erasures", "evaluations", "infer"),
    *("label-studio/setup", "label-studio/predict", "label-studio/webhook"),
)
BODY_LIMITS = dict.fromkeys(ROW_ROUTES, limits.BODY_BYTES) | {"archive": limits.ARCHIVE_BYTES}
BODY = "everlearn.body"


class Body:
    """A request's bytes, unzipped, with its share of the memory that all bodies may take."""

    data = b""
    is_arriving = False
    _declared = 0
    _has_share = False

    def __init__(self, budget: Budget, scope: Scope) -> None:
        self._budget = budget
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        """Quicker to look in than `request.headers`."""

    @property
    def is_large(self) -> bool:
        return len(self.data) > INLINE_BYTES

    def reserve(self, size: int, made: int = 0) -> None:
        """Call this before parsing allocates `size` bytes, on top of any that it has `made`.

        It raises if the budget has no room.
        """
        if (total := len(self.data) + made + size) > limits.BUDGET_BYTES:
            raise TooLarge(
                f"Once parsed, these rows would take about {total // limits.MIB:,} MiB, and the "
                f"limit is {limits.BUDGET_BYTES // limits.MIB} MiB. Send them in several requests."
            )
        if size > INLINE_BYTES:
            self._reserve(len(self.data) + made, size)

    def reserve_for_archive(self, size: int) -> None:
        """An archive cannot be sent in pieces, so it may need more than the whole budget."""
        self._reserve(len(self.data), footprint.ARCHIVE_COPIES * size)

    def decoded(self, kind: type[T], shape: str, end: int | None = None) -> T:
        """The data up to `end`, as JSON. `shape` tells the sender what it should have been."""
        self.reserve(footprint.of_json(text := self.data[:end], are_stored=True))
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.ValidationError as error:
            raise Invalid(f"{str(error)[:200]}. The body must be {shape}.") from None
        except (ValueError, RecursionError) as error:
            raise Malformed(f"The body is not valid JSON ({str(error)[:200]}).") from None

    def release(self) -> None:
        """Give back the share. Call it before a long wait, once the parsed rows are dropped."""
        self.data = b""
        if self._has_share:
            self._budget.release(self)

    async def read(self, scope: Scope, receive: Receive, deadlines: Deadlines) -> None:
        headers = self.headers
        self._declared = int(headers.get(b"content-length", 0))
        if not self._declared and b"transfer-encoding" not in headers:
            return
        self.is_arriving = True
        if self._declared > INLINE_BYTES:
            self._make_room(scope, self._declared)  # refuse before the body is sent
            self._make_room(scope, 0)  # but hold nothing for bytes that may never come
        await self._receive(scope, receive, deadlines)
        coding = headers.get(b"content-encoding", b"").lower()
        if coding in (b"gzip", b"x-gzip"):
            await asyncio.to_thread(self._unzip, scope)
        elif coding not in (b"", b"identity"):
            raise UnsupportedType("The only Content-Encoding that the server reads is gzip.")

    async def _receive(self, scope: Scope, receive: Receive, deadlines: Deadlines) -> None:
        file, deadline = io.BytesIO(), time.monotonic() + limits.READ_SECONDS
        while self.is_arriving:
            message = await deadlines.receive_by(deadline, receive)
            self.is_arriving = message is not None and message.get("more_body", False)
            if message is None:
                raise TooSlow("The body stalled, or came too slowly. Nothing in it was stored.")
            if message["type"] == "http.disconnect":
                raise Malformed("The connection closed before the whole body came.")
            chunk = message.get("body", b"")
            if (size := file.tell() + len(chunk)) > INLINE_BYTES:
                self._make_room(scope, size)
            file.write(chunk)
            if self.is_arriving:  # each byte extends the deadline, up to READ_SECONDS from now
                bought = len(chunk) / limits.READ_BYTES_A_SECOND
                deadline = min(deadline + bought, time.monotonic() + limits.READ_SECONDS)
        self.data = file.getvalue()

    def _unzip(self, scope: Scope) -> None:
        with io.BytesIO() as file, gzip.open(io.BytesIO(self.data)) as zipped:
            try:
                while chunk := zipped.read(limits.SMALL_BODY_BYTES):
                    self._make_room(scope, file.tell() + len(chunk))
                    file.write(chunk)
            except (OSError, EOFError, zlib.error) as error:
                raise Malformed(f"The body is not valid gzip: {error}.") from None
            self.data = file.getvalue()

    def _make_room(self, scope: Scope, size: int) -> None:
        if max(size, self._declared) <= INLINE_BYTES:
            return
        route = UNDER_A_MODEL.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")))
        limit = BODY_LIMITS.get(route[1] if route else "", limits.SMALL_BODY_BYTES)
        if size > limit:
            raise TooLarge(f"The body is over this route's limit of {limit:,} bytes. Send less.")
        self._reserve(len(self.data) + size, size)  # parsing will need at least as much again

    def _reserve(self, held: int, coming: int) -> None:
        self._has_share = True
        self._budget.reserve(self, held, coming, self._declared)


async def in_thread_if(is_large: bool, work: Callable[..., T], *args: Any) -> T:
    """Large work would hold up the event loop, and for small work a thread costs too much."""
    return await asyncio.to_thread(work, *args) if is_large else work(*args)


def body_in(request: Request) -> Body:
    """Routes use this, because `request.body()` would wait for what has already been received."""
    return request.scope[BODY]


class BodyReader:
    """The middleware that gives each request its `Body`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._budget, self._deadlines = app, Budget(), Deadlines()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        body = scope[BODY] = Body(self._budget, scope)
        try:
            await body.read(scope, receive, self._deadlines)
        except Problem as problem:
            refusal = respond(problem, scope=scope)
        else:
            return await self._app(scope, receive, send)
        finally:
            body.release()
        start = {"status": refusal.status_code, "headers": refusal.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": refusal.body, "more_body": True})
        if body.is_arriving:
            await _discard(receive)
        return await send({"type": "http.response.body"})


async def _discard(receive: Receive) -> None:
    """Read the rest of a refused body. Most clients see no answer until they have sent it all."""
    with suppress(TimeoutError):
        async with asyncio.timeout(limits.READ_SECONDS):
            while (await receive()).get("more_body"):
                pass
