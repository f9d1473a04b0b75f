"""The FastAPI application, and the service that lives as long as it does."""

import logging
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from everlearn.api import openapi, problems
from everlearn.api.bodies import BodyReader
from everlearn.api.guard import Guard, ServerKeys, is_loopback
from everlearn.api.metrics import Metrics, Timing
from everlearn.api.routes import (
    dashboard,
    docs,
    inference,
    label_studio,
    mending,
    models,
    rows,
    server,
)
from everlearn.api.routes import keys as key_routes
from everlearn.options import Options, cores
from everlearn.service.encoder import DEFAULT_ALLOWED, Encoders
from everlearn.service.running import running
from everlearn.service.service import Service
from everlearn.store import keys as scoped_keys
from everlearn.store import server_values
from everlearn.store.database import Database
from everlearn.store.opening import open_database

log = logging.getLogger("everlearn")

THREAD_SWITCH_SECONDS = 0.0002  # Python's 5 ms is how long a request would wait for a thread


def create_app(options: Options, database: Database | None = None) -> FastAPI:
    """Without a `database`, the application opens one when it starts."""
    keys, metrics = ServerKeys(), Metrics()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threadpool_limits(1)  # faster at these sizes, and it keeps results repeatable
        sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        opened = database or open_database(options)
        keys.full, keys.read = _api_key(options, opened), options.read_key
        keys.database = opened
        allowed = DEFAULT_ALLOWED if options.encoders is None else options.encoders
        app.state.service = service = Service(opened, Encoders(allowed), options.workers or cores())
        with closing(opened):
            async with running(service):
                yield

    app = FastAPIOffline(
        title="Everlearn",
        version=version("everlearn"),
        summary="Teach a model over HTTP while it predicts.",
        docs_url=None,
        redoc_url=None,
        static_url=f"/{docs.FILES}",
        servers=[{"url": "."}],  # beside the document, under whatever prefix a proxy adds
        redirect_slashes=False,  # or a client's tidying of /classes/.. would delete the model
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # paths hold users' ids
    )
    app.state.metrics, app.state.keys = metrics, keys
    for module in (
        server,
        rows,
        models,
        mending,
        key_routes,
        inference,
        label_studio,
        dashboard,
        docs,
    ):
        app.router.routes.extend(module.router.routes)  # matched faster than included routers
    problems.install(app)
    # A request passes these from the last to the first.
    app.add_middleware(BodyReader)
    app.add_middleware(Guard, keys=keys)
    app.add_middleware(Timing, metrics=metrics)
    openapi.install(app)
    return app


def _api_key(options: Options, database: Database) -> str | None:
    if options.api_key:
        return options.api_key
    # A limited key means nothing on a server that lets in those who send none.
    if is_loopback(options.host) and not (options.read_key or database.read(scoped_keys.every)):
        return None
    log.info("Requests need a key. To read it, run `everlearn key` with this server's options.")
    made = secrets.token_urlsafe(32)
    return database.write(server_values.set_default, server_values.API_KEY, made)
