"""Requests to one server: what may be tried again, for how long, and what an answer means."""

import ipaddress
import random
import ssl
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import httpx
import msgspec

from everlearn import limits
from everlearn.answers import ProblemDocument
from everlearn.client import errors
from everlearn.client.errors import EverlearnError, Invalid, Unavailable, Unfinished
from everlearn.client.rows import encode

T = TypeVar("T")

JSON, NPZ = "application/json", "application/x-npz"
GRACE = 30  # seconds to allow, after a wait runs out, for the server to say so
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
PASSING = (502, 503, 504)
ERRORS: dict[int | str, type[EverlearnError]] = {
    **dict.fromkeys((400, 413, 415, 422), Invalid),
    **dict.fromkeys((401, 403), errors.NotAllowed),
    **dict.fromkeys((408, 429, *PASSING), Unavailable),
    404: errors.NotFound,
    409: errors.Conflict,
    "not-taught": errors.NotTaught,
    "model-fault": EverlearnError,  # a 503 that waiting does not mend
}


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float, retry_for: float) -> None:
        address = _address(url)
        if key and not (key.isascii() and key.isprintable()):
            raise Invalid("A key has only printable ASCII characters.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.timeout, self._retry_for = min(timeout, limits.WAIT_SECONDS), retry_for
        self._has_answered = False
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(self.timeout + GRACE, connect=10),
            # Drop an idle connection before a server or proxy does, which a request could race.
            limits=httpx.Limits(max_connections=100, keepalive_expiry=2),
            trust_env=not _is_loopback(address.host),
            # Loading the trusted certificates takes longer than most requests.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        repeatable: bool = True,
        waits: bool = False,
        **query: Any,
    ) -> httpx.Response:
        """A successful answer. Unless `repeatable`, only what surely had no effect is sent again.

        With `waits`, the server is told how long it may take before it answers 202.
        """
        query = {name: value for name, value in query.items() if value is not None}
        started, give_up, pause = time.monotonic(), None, 0.05
        applied: bool | None = False
        while True:
            if waits:
                query["timeout"] = max(round(self.timeout - (time.monotonic() - started), 1), 0)
            error: EverlearnError
            try:
                reply = self._http.request(
                    method, path, content=body, headers=headers, params=query or None
                )
            except httpx.TransportError as cause:
                error, reached = self._no_answer(cause), not isinstance(cause, NEVER_SENT)
                # A server that has never answered is more likely not running than restarting.
                again = repeatable if reached else self._has_answered
            else:
                self._has_answered = True
                if reply.status_code in (200, 201):
                    return reply
                error, reached = self._refusal(reply), not reply.is_client_error
                if isinstance(error, Unfinished):  # early, if the server is stopping
                    again = repeatable and time.monotonic() - started < self.timeout - 0.1
                else:
                    again = isinstance(error, Unavailable) and (repeatable or not reached)
                if (asked := reply.headers.get("retry-after", "")).isdecimal():
                    pause = int(asked)
            if isinstance(error, Unfinished) or error.kind == "set-aside":
                applied = True
            elif reached and not applied:
                applied = None
            give_up = give_up or time.monotonic() + self._retry_for
            if not again or (left := give_up - time.monotonic()) <= 0:
                error.applied = applied
                if applied is None and not repeatable and method != "GET":
                    error.reason += " It may have been done, so look before you ask again."
                raise error
            time.sleep(min(pause * random.uniform(1, 1.2), left))
            pause = min(2 * pause, 1)

    def call(self, kind: type[T], method: str, path: str, json: Any = None, **options: Any) -> T:
        """Like `request`, with JSON both ways."""
        if json is not None:
            options |= {"body": encode(json), "headers": {"Content-Type": JSON}}
        return self.decode(kind, self.request(method, path, **options))

    def decode(self, kind: type[T], reply: httpx.Response) -> T:
        try:
            return msgspec.json.decode(reply.content, type=kind)
        except msgspec.DecodeError as error:
            raise EverlearnError(f"{self.url} does not answer as Everlearn ({error}).") from None

    def _no_answer(self, cause: httpx.TransportError) -> Unavailable:
        error = Unavailable(
            f"No answer from {self.url} ({str(cause).rstrip('.') or type(cause).__name__})."
        )
        if not self._has_answered:
            error.reason += " Check the address, or start a server with `everlearn serve`."
        error.__cause__ = cause
        return error

    def _refusal(self, reply: httpx.Response) -> EverlearnError:
        status = reply.status_code
        if status == 202:
            return Unfinished("The wait ran out. The server will still do the work.", status=202)
        try:
            problem = msgspec.json.decode(reply.content, type=ProblemDocument)
        except msgspec.DecodeError:  # from a proxy, or from something else at that address
            detail = f"{self.url} answered {status} {reply.reason_phrase}."
            problem = ProblemDocument("", "", status, detail)
        kind = problem.type.removeprefix("urn:everlearn:")
        reason = problem.detail.removeprefix(f"Row {problem.row}: ")
        error = ERRORS.get(kind) or ERRORS.get(status, EverlearnError)
        return error(reason if reason.endswith(".") else f"{reason}.", problem.row, status, kind)


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise Invalid("The server's address must look like http://127.0.0.1:8000.")
    return address


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
