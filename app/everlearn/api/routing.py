"""What the routes share: how they are called, their query strings and their answers."""

from collections.abc import Awaitable
from functools import lru_cache
from inspect import signature
from typing import Annotated, Any, TypeVar, get_type_hints
from urllib.parse import parse_qsl

import fastapi
import msgspec
from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.types import Receive, Scope, Send

from everlearn import limits
from everlearn.answers import Wait
from everlearn.api.bodies import body_in
from everlearn.api.openapi import WAIT_RAN_OUT
from everlearn.service.errors import Invalid, Malformed, Queued, from_pydantic
from everlearn.service.live import LiveModel
from everlearn.service.requests import reports
from everlearn.service.service import Service

M = TypeVar("M", bound=BaseModel)
MODEL = "/v1/models/{name}"

InQuery = Annotated[M, fastapi.Query()]
_encode = msgspec.json.Encoder().encode


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Patience(Query):
    timeout: Annotated[float, Field(ge=0, le=limits.WAIT_SECONDS)] = 60
    """Seconds to wait before answering 202. The work goes on regardless."""


class Waiting(Patience):
    wait: Wait = "stored"


class DirectRoute(APIRoute):
    """Fills in its function's arguments itself: `request`, `query`, `model` and path parameters.

    FastAPI still routes it, and documents it from its signature. But FastAPI's own way of filling
    them in makes a prediction a tenth slower, and lets unknown keys pass where there is no `query`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._names = list(signature(self.endpoint).parameters)
        self._query = get_type_hints(self.endpoint).get("query", Query)
        if issubclass(self._query, Patience):
            self.responses |= WAIT_RAN_OUT
        self.app = self._serve

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, query = Request(scope), _parsed(self._query, scope["query_string"])
        given = {"request": request, "query": query, **scope["path_params"]}
        if "model" in self._names:
            given["model"] = await model_of(request, given["name"])
        response = await self.endpoint(*map(given.__getitem__, self._names))
        await response(scope, receive, send)


@lru_cache(256)
def _parsed(kind: type[BaseModel], text: bytes) -> BaseModel:
    try:
        return kind.model_validate(dict(parse_qsl(text.decode(errors="replace"), True)))
    except ValidationError as error:
        raise Invalid(f"In the query string, {from_pydantic(error.errors())}") from None


async def body_of(request: Request, kind: type[M], optional: bool = False) -> M:
    body = body_in(request).data
    if not body and not optional:
        raise Malformed("The body is empty, and must be a JSON object.")
    try:
        return kind.model_validate_json(body or b"{}")
    except ValidationError as error:
        raise from_pydantic(error.errors()) from None


def service_of(request: Request) -> Service:
    return request.app.state.service


async def model_of(request: Request, name: str) -> LiveModel:
    return await service_of(request).model(name)


NamedModel = Annotated[LiveModel, Depends(model_of)]


def answer(value: Any, status: int = 200) -> Response:
    return Response(_encode(value), status, media_type="application/json")


async def unless_late(model: LiveModel, work: Awaitable[Any], status: int = 200) -> Response:
    """The result of a command, or 202 with the position so far if the wait for it runs out."""
    try:
        return answer(await work, status)
    except Queued:
        return answer({"position": await reports.position(model)}, 202)
