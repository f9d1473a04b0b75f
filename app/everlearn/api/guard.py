"""What every request passes first: host, origin and key."""

import base64
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from everlearn.api.access import ACCESS, READ_ONLY, Access
from everlearn.api.problems import as_problem, respond
from everlearn.service.errors import Forbidden, Problem, Unauthorised
from everlearn.service.requests import keys as scoped_keys
from everlearn.store.database import Database, Unavailable

LOOPBACK_HOST = re.compile(rb"(([a-z0-9-]+\.)*localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.I)
GUARDED = ("/v1/", "/v2", "/metrics")
PROBES = ("/v2/health/live", "/v2/health/ready")
LABEL_STUDIO = re.compile(r"/v1/models/[^/]+/label-studio/\w+")


@dataclass
class ServerKeys:
    """Without `full`, anyone who can reach the loopback address may do anything."""

    full: str | None = None
    read: str | None = None
    database: Database | None = None
    """Where the scoped keys are kept."""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, keys: ServerKeys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers: dict[bytes, bytes] = dict(scope["headers"])
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            try:
                if self._keys.full is None:
                    _check_host(headers)
                if path.startswith(GUARDED) and path not in PROBES:
                    _check_origin(headers)
                    if not self._may_do_everything(key := _key_in(headers, path)):
                        access = scope[ACCESS] = await self._access(key)
                        access.check(scope["method"], path)
            except (Problem, Unavailable) as error:
                return await respond(as_problem(error), scope=scope)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _may_do_everything(self, key: bytes) -> bool:
        if self._keys.full is not None:
            return secrets.compare_digest(key, self._keys.full.encode())
        if key and scoped_keys.SHAPE.fullmatch(key):
            raise Unauthorised(
                "This server asks for no key, so a scoped key would limit nothing. "
                "Start it with EVERLEARN_API_KEY set, or send no key."
            )
        return True

    async def _access(self, key: bytes) -> Access:
        if self._keys.read and secrets.compare_digest(key, self._keys.read.encode()):
            return READ_ONLY
        assert self._keys.database
        if found := await scoped_keys.find(self._keys.database, key):
            return Access(found.role, frozenset(found.models), found.name)
        raise Unauthorised(
            "Send the header Authorization: Bearer KEY. On the server, `everlearn key` prints "
            "the key, unless it was set through EVERLEARN_API_KEY."
        )


def _key_in(headers: dict[bytes, bytes], path: str) -> bytes:
    if (sent := headers.get(b"authorization")) is None:
        return b""
    scheme, _, key = sent.partition(b" ")
    if scheme.lower() == b"bearer":
        return key.strip()
    # Basic is for Label Studio alone, because a browser would remember it and send it unasked.
    if scheme.lower() == b"basic" and LABEL_STUDIO.fullmatch(path):
        with suppress(ValueError):
            return base64.b64decode(key).partition(b":")[2]
    return b""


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
