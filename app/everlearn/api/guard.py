"""What every request passes first: host, origin and key."""

import re
import secrets
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from everlearn.api.problems import respond
from everlearn.service.errors import Forbidden, Problem, Unauthorised

LOOPBACK_HOST = re.compile(rb"(([a-z0-9-]+\.)*localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.I)
FIGURES = re.compile(r"/metrics|/v1/models(/[^/]+(/quality|/snapshots)?)?")
PREDICTIONS = re.compile(r"/v1/models/[^/]+/predictions")
READ_ONLY = "everlearn.read_only"
"""The key in a request's scope that says it came with the read-only key."""


@dataclass
class Keys:
    """Without `full`, anyone who can reach the loopback address may do anything."""

    full: str | None = None
    read: str | None = None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers: dict[bytes, bytes] = dict(scope["headers"])
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                if self._keys.full is None:
                    _check_host(headers)
                if path.startswith(("/v1/", "/metrics")):
                    _check_origin(headers)
                    self._check_key(scope, path, headers)
            except Problem as problem:
                return await respond(problem)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_key(self, scope: Scope, path: str, headers: dict[bytes, bytes]) -> None:
        if self._keys.full is None:
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        if secrets.compare_digest(key, self._keys.full.encode()):
            return
        if not (self._keys.read and secrets.compare_digest(key, self._keys.read.encode())):
            raise Unauthorised(
                "Send the header Authorization: Bearer KEY. On the server, `everlearn key` prints "
                "the key, unless it was set through EVERLEARN_API_KEY."
            )
        allowed = {"GET": FIGURES, "HEAD": FIGURES, "POST": PREDICTIONS}.get(scope["method"])
        if not (allowed and allowed.fullmatch(path)):
            raise Forbidden("The read-only key may only read figures and predict without ids.")
        scope[READ_ONLY] = True


def _check_host(headers: dict[bytes, bytes]) -> None:
    """A web page can point its own name at 127.0.0.1, but cannot forge this header."""
    if not LOOPBACK_HOST.fullmatch(headers.get(b"host", b"localhost")):
        raise Forbidden(
            "This server has no key, so it answers only to localhost. "
            "To reach it under another name, set EVERLEARN_API_KEY."
        )


def _check_origin(headers: dict[bytes, bytes]) -> None:
    if site := headers.get(b"sec-fetch-site"):
        is_foreign = site not in (b"same-origin", b"none")
    else:
        origin = headers.get(b"origin")
        is_foreign = origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    if is_foreign:
        raise Forbidden("Pages on other sites may not call this server. Call it from your backend.")
