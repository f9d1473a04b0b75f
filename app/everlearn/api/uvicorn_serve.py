"""Running the application under uvicorn."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import Awaitable

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everlearn.api.app import create_app
from everlearn.api.problems import respond
from everlearn.options import Options
from everlearn.service.allocator import use_one_arena
from everlearn.service.errors import ServerFault
from everlearn.store.opening import open_database

log = logging.getLogger("everlearn")

GRACE_SECONDS = 5  # for requests to finish, once the server is told to stop


class Farewell:
    """Answers the requests that uvicorn cancels as it stops. Its own answer is a bare 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        def noting(message: Message) -> Awaitable[None]:
            nonlocal has_answered
            has_answered = True
            return send(message)

        try:
            await self._app(scope, receive, noting)
        except asyncio.CancelledError:
            if scope["type"] != "http":
                raise
            if not has_answered:
                problem = ServerFault(
                    "The server stopped before it could answer. Any change that was asked for may "
                    "be queued or applied. Try again soon."
                )
                await respond(problem, scope=scope)(scope, receive, send)


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        config = uvicorn.Config(
            Farewell(app),
            workers=1,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep a connection idle
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # a full collection would otherwise walk every imported module, for 50 ms
        host, port = self.servers[0].sockets[0].getsockname()[:2]
        log.info("Everlearn is at http://%s:%d", f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.service.end_waits()
        await super().shutdown(sockets)
        log.info("Stopped")


def serve(options: Options) -> None:
    """Serve until told to stop. Raises `Unavailable` if the database cannot be opened."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%Y-%m-%d %H:%M:%S"
    )
    log.setLevel(logging.INFO)
    use_one_arena()
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        sys.exit(f"Cannot listen: {error.strerror}. Choose another --port or --host.")
    # Connections inherit this. Without uvloop nothing else sets it, and answers wait for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    Server(create_app(options, open_database(options))).run([listener])
