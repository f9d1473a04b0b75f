"""Receives each body before its route runs, within the limits on size, time and memory."""

import asyncio
import gzip
import io
import re
import time
import zlib
from contextlib import suppress

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from everlearn.api.budget import Budget
from everlearn.api.deadlines import Deadlines
from everlearn.api.problems import respond
from everlearn.service import limits
from everlearn.service.errors import Malformed, Problem, TooLarge, TooSlow, UnsupportedType

INLINE_BYTES = 16 * limits.KIB  # larger bodies are read off the event loop, and out of the budget
UNDER_A_MODEL = re.compile(r"/v[12]/models/[^/]+/(.+)")
BODY_LIMITS = dict.fromkeys(
    ("exemplars", "predictions", "labels", "corrections", "erasures", "evaluations"),
    limits.BODY_BYTES,
)
BODY_LIMITS |= dict.fromkeys(
    ("infer", "label-studio/setup", "label-studio/predict", "label-studio/webhook"),
    limits.BODY_BYTES,
)
BODY_LIMITS["archive"] = limits.ARCHIVE_BYTES
BODY = "everlearn.body"


class Body:
    """A request's bytes, unzipped, with its share of the budget."""

    data = b""
    is_arriving = False
    _declared = 0
    _has_share = False

    def __init__(self, budget: Budget, scope: Scope) -> None:
        self._budget = budget
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        """Quicker to look in than `request.headers`."""

    def reserve(self, size: int, made: int = 0) -> None:
        """Call this before making `size` bytes of the data, beside those `made`. It may refuse."""
        self._reserve(len(self.data) + made, size)

    def release(self) -> None:
        """Call this before a long wait, once nothing that was made of the data is held."""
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
            self._make_room(scope, self._declared)  # so that a refusal comes at once
            self._make_room(scope, 0)  # but a body that never comes must keep out no other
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
            if self.is_arriving:  # bytes buy time, but none can be saved up for a stall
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


def body_in(request: Request) -> Body:
    """Routes use this, because `request.body()` would wait for what has already been received."""
    return request.scope[BODY]


class Uploads:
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
    """Most clients read no answer until they have sent everything, so closing would hide it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(limits.READ_SECONDS):
            while (await receive()).get("more_body"):
                pass
