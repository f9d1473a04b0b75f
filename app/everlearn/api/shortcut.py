"""Calls the busiest routes directly. FastAPI's dispatch costs a quarter of such a request."""

import re
from collections.abc import Sequence

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from everlearn.api.problems import EXPECTED, as_problem, respond

MODEL_ROUTE = re.compile(r"/v1/models/([^/]+)/(\w+)")


class Shortcut:
    """`routes` are POSTs under a model, whose functions take only the request."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = {r.path.rpartition("/")[2]: r for r in routes if isinstance(r, APIRoute)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") == "POST" and MODEL_ROUTE.fullmatch(scope["path"])
        if not match or (route := self._routes.get(match[2])) is None:
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = route, {"name": match[1]}
        try:
            response = await route.endpoint(Request(scope, receive))
        except EXPECTED as error:
            response = respond(as_problem(error))
        return await response(scope, receive, send)
