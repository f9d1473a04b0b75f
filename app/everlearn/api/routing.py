"""What the routes share: their query strings, their answers and their OpenAPI entries."""

from collections.abc import Awaitable, Iterable
from functools import lru_cache
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from everlearn.api import problems
from everlearn.api.uploads import body_in
from everlearn.service import limits
from everlearn.service.errors import Invalid, Malformed, Queued
from everlearn.service.live import LiveModel
from everlearn.service.requests import reports
from everlearn.service.requests.teaching import Wait
from everlearn.service.service import Service

Body = TypeVar("Body", bound=BaseModel)
MODEL = "/v1/models/{name}"
SCHEMAS: dict[str, Any] = {}
"""The schemas that `described` has referred to, for the OpenAPI document's components."""

_encode = msgspec.json.Encoder().encode
_REFERENCE = "#/components/schemas/{name}"


class Query(BaseModel):
    """Parsed here, once for each distinct string, because FastAPI would on every request."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @classmethod
    def of(cls, request: Request) -> Self:
        return _parsed(cls, request.scope["query_string"])  # type: ignore[return-value]


class Patience(Query):
    timeout: Annotated[float, Field(ge=0, le=limits.WAIT_SECONDS)] = 60
    """Seconds to wait before answering 202. The work goes on regardless."""


class Waiting(Patience):
    wait: Wait = "stored"


@lru_cache(256)
def _parsed(kind: type[Query], text: bytes) -> Query:
    try:
        return kind.model_validate(dict(parse_qsl(text.decode(errors="replace"), True)))
    except ValidationError as error:
        raise Invalid(f"In the query string, {problems.invalid(error.errors())}") from None


async def body_of(request: Request, kind: type[Body], optional: bool = False) -> Body:
    body = body_in(request).data
    if not body and not optional:
        raise Malformed("The body is empty, and must be a JSON object.")
    try:
        return kind.model_validate_json(body or b"{}")
    except ValidationError as error:
        raise problems.invalid(error.errors()) from None


def service_of(request: Request) -> Service:
    return request.app.state.service


async def model_of(request: Request) -> LiveModel:
    return await service_of(request).model(request.path_params["name"])


def answer(value: Any, status: int = 200) -> Response:
    return Response(_encode(value), status, media_type="application/json")


async def unless_late(model: LiveModel, work: Awaitable[Any], status: int = 200) -> Response:
    """The result of a command, or 202 with the position so far if the wait for it runs out."""
    try:
        return answer(await work, status)
    except Queued:
        return answer({"position": await reports.position(model)}, 202)


def described(
    returns: Any = dict[str, Any],
    *,
    query: type[Query] = Query,
    body: Any = None,
    other_bodies: Iterable[str] = (),
    other_answers: Iterable[str] = (),
    statuses: Iterable[int] = (200,),
    path: Iterable[str] = ("name",),
) -> dict[str, Any]:
    """The arguments that put a route which reads its own request into the OpenAPI document."""

    def content(kind: Any, others: Iterable[str]) -> dict[str, Any]:
        binary = {name: {"schema": {"type": "string", "format": "binary"}} for name in others}
        return ({"application/json": {"schema": _schema(kind)}} if kind else {}) | binary

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in path
    ] + [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description", ""),
            "schema": schema,
        }
        for name, schema in query.model_json_schema()["properties"].items()
    ]
    responses: dict[int | str, Any] = {
        status: {"content": content(returns, other_answers)} for status in statuses
    }
    if issubclass(query, Patience):
        responses[202] = {"description": "The wait ran out", "content": content(dict[str, Any], ())}
    problem = {problems.MEDIA_TYPE: {"schema": _schema(problems.ProblemDocument)}}
    responses["default"] = {"description": "A problem document", "content": problem}
    extra: dict[str, Any] = {"parameters": parameters}
    if accepted := content(body, other_bodies):
        extra["requestBody"] = {"content": accepted}
    return {"responses": responses, "openapi_extra": extra, "response_class": Response}


def _schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        schema = kind.model_json_schema(ref_template=_REFERENCE.format(name="{model}"))
        SCHEMAS.update(schema.pop("$defs", {}))
        return schema
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    SCHEMAS.update(components)
    return schema
