"""The routes about the whole server."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from everlearn.api.access import access_of
from everlearn.api.metrics import Metrics
from everlearn.api.openapi import described
from everlearn.api.routing import answer, service_of
from everlearn.service.errors import ServerFault
from everlearn.service.requests import reports

router = APIRouter(tags=["Server"])


@router.get("/health", **described())
async def health(request: Request) -> Response:
    """200 while the server can serve. It needs no key and does no I/O."""
    if fault := service_of(request).fault:
        raise ServerFault(fault)
    return answer({"status": "ok"})


@router.get("/metrics", **described(None, other_answers=["text/plain"]))
async def metrics(request: Request) -> Response:
    access, statuses = access_of(request), await reports.statuses(service_of(request))
    write = request.app.state.metrics.text if access.models is None else Metrics.of_models
    text = await asyncio.to_thread(write, access.visible(statuses))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
