"""Scoped keys. Only the server's own key reaches these routes."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from everlearn.api.routing import Query, answer, body_of, described, service_of
from everlearn.service.errors import Conflict
from everlearn.service.requests import keys

router = APIRouter(tags=["Keys"])


class Listed(Struct):
    keys: list[keys.Key]


@router.post("/v1/keys", **described(keys.NewKey, body=keys.Wanted, statuses=[201], path=()))
async def create_key(request: Request) -> Response:
    """Make a key for some models and a role. The answer shows it this once."""
    Query.of(request)
    wanted = await body_of(request, keys.Wanted)
    if request.app.state.keys.full is None:
        raise Conflict(
            "This server asks for no key, so a scoped one would protect nothing. "
            "Start it with EVERLEARN_API_KEY set."
        )
    response = answer(await keys.create(service_of(request).database, wanted), 201)
    response.headers["Cache-Control"] = "no-store"
    return response


@router.get("/v1/keys", **described(Listed, path=()))
async def list_keys(request: Request) -> Response:
    Query.of(request)
    return answer(Listed(await keys.every(service_of(request).database)))


@router.delete("/v1/keys/{id}", **described(path=("id",)))
async def revoke_key(request: Request) -> Response:
    """From its answer on, every replica refuses the key."""
    Query.of(request)
    await keys.revoke(service_of(request).database, request.path_params["id"])
    return answer({"deleted": request.path_params["id"]})
