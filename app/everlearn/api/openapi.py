"""Bodies and answers in the OpenAPI document. FastAPI cannot describe msgspec's types itself."""

from collections.abc import Iterable
from typing import Any

import msgspec
from fastapi import FastAPI, Response
from pydantic import BaseModel

from everlearn.answers import ProblemDocument
from everlearn.api import problems

WAIT_RAN_OUT: dict[int | str, Any] = {
    202: {
        "description": "The wait ran out",
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}
_REFERENCE = "#/components/schemas/{name}"
_COMPONENTS: dict[str, Any] = {}  # the schemas that routes have referred to


def described(
    returns: Any = dict[str, Any],
    *,
    body: Any = None,
    other_bodies: Iterable[str] = (),
    other_answers: Iterable[str] = (),
    statuses: Iterable[int] = (200,),
) -> dict[str, Any]:
    """Arguments for a route's decorator: its JSON types, and any other media types."""
    responses: dict[int | str, Any] = {
        status: {"content": _content(returns, other_answers)} for status in statuses
    }
    problem = {problems.MEDIA_TYPE: {"schema": _schema(ProblemDocument)}}
    responses["default"] = {"description": "A problem document", "content": problem}
    accepted = _content(body, other_bodies)
    extra = {"requestBody": {"content": accepted}} if accepted else None
    return {"responses": responses, "openapi_extra": extra, "response_class": Response}


def install(app: FastAPI) -> None:
    """Add the components and the key, in the way that FastAPI gives for extending its document."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        bearer = {"key": {"type": "http", "scheme": "bearer"}}
        components = {"schemas": _COMPONENTS, "securitySchemes": bearer}
        return generate() | {"components": components, "security": [{"key": []}, {}]}

    app.openapi = openapi  # type: ignore[method-assign]


def _content(kind: Any, others: Iterable[str]) -> dict[str, Any]:
    binary = {name: {"schema": {"type": "string", "format": "binary"}} for name in others}
    return ({"application/json": {"schema": _schema(kind)}} if kind else {}) | binary


def _schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        schema = kind.model_json_schema(ref_template=_REFERENCE.format(name="{model}"))
        _COMPONENTS.update(schema.pop("$defs", {}))
        return schema
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _COMPONENTS.update(components)
    return schema
