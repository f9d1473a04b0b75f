"""Every error leaves as an RFC 9457 problem document, or under /v2 in that protocol's shape."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route
from starlette.types import Scope

from everlearn.answers import ProblemDocument
from everlearn.service.errors import (
    NotFound,
    OutOfTime,
    Problem,
    ServerFault,
)
from everlearn.store.database import Unavailable
from everlearn.store.models import Gone

MEDIA_TYPE = "application/problem+json"
EXPECTED = (Problem, HTTPException, Unavailable, OutOfTime, Gone)
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def respond(
    problem: Problem, headers: Mapping[str, str] | None = None, scope: Scope | None = None
) -> Response:
    detail = str(problem).encode(errors="replace").decode()
    headers = headers or HEADERS.get(problem.status)
    if scope and scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v2"):
        body = msgspec.json.encode({"error": detail})
        return Response(body, problem.status, headers, "application/json")
    kind = f"urn:everlearn:{problem.kind}"
    document = ProblemDocument(kind, problem.title, problem.status, detail, problem.row)
    return Response(msgspec.json.encode(document), problem.status, headers, MEDIA_TYPE)


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Unavailable():
            return ServerFault(f"The database cannot be used: {error}. Try again later.")
        case OutOfTime():
            return ServerFault("The model is still catching up with its journal. Try again soon.")
        case Gone():
            return NotFound("The model has been deleted.")
        case MemoryError():
            return ServerFault("The server ran out of memory. Try again later, or send less.")
        case HTTPException():
            problem = Problem(f"{error.detail}. GET /docs lists the routes.")
            problem.status, problem.title = error.status_code, HTTPStatus(error.status_code).phrase
            problem.kind = problem.title.lower().replace(" ", "-")
            return problem
    return Problem("This is a fault in Everlearn. The server's log has the details.")


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        problem, headers = as_problem(error), getattr(error, "headers", None)
        if problem.status == 405 and (methods := _methods(request)):
            headers = {"Allow": ", ".join(sorted(methods))}
        return respond(problem, headers, request.scope)

    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, handle)


def _methods(request: Request) -> set[str]:
    """The methods of every route at this path. The router's 405 names only the first route's."""
    methods: set[str] = set()
    for route in request.app.routes:
        if isinstance(route, Route) and route.matches(request.scope)[0] != Match.NONE:
            methods |= route.methods or set()
    return methods | {"HEAD"} if "GET" in methods else methods
