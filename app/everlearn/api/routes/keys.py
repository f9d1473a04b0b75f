"""Scoped keys. Only the server's own key reaches these routes."""

from fastapi import APIRouter, Request, Response

from everlearn.answers import Keys, NewKey
from everlearn.api.openapi import described
from everlearn.api.routing import (
    DirectRoute,
    answer,
    body_of,
    service_of,
)
from everlearn.service.errors import Conflict
from everlearn.service.requests import keys

router = APIRouter(tags=["Keys"], route_class=DirectRoute)


@router.post("/v1/keys", **described(NewKey, body=keys.KeyRequest, statuses=[201]))
async def create_key(request: Request) -> Response:
    """Make a key for some models and a role. The answer shows it this once."""
    wanted = await body_of(request, keys.KeyRequest)
    if request.app.state.keys.full is None:
        raise Conflict(
            "This server asks for no key, so a scoped one would protect nothing. "
            "Start it with EVERLEARN_API_KEY set."
        )
    response = answer(await keys.create(service_of(request).database, wanted), 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.get("/v1/keys", **described(Keys))
async def list_keys(request: Request) -> Response:
    return answer(Keys(await keys.every(service_of(request).database)))


@router.delete("/v1/keys/{id}", **described())
async def revoke_key(request: Request, id: str) -> Response:
    """From its answer on, every replica refuses the key."""
    await keys.revoke(service_of(request).database, id)
    return answer({"deleted": id})
