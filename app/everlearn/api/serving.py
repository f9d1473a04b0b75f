"""Running the application under uvicorn."""

import gc
import logging
import socket
import sys

import uvicorn
from fastapi import FastAPI

from everlearn.api.app import create_app
from everlearn.options import Options
from everlearn.service.allocator import use_one_arena
from everlearn.store.opening import open_database

log = logging.getLogger("everlearn")


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        config = uvicorn.Config(
            app,
            workers=1,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep a connection idle
            timeout_graceful_shutdown=5,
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
    Server(create_app(options, open_database(options))).run([listener])
