"""The dashboard's page and files. They hold no data, so they need no key."""

from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from everlearn.service.errors import NotFound

router = APIRouter(include_in_schema=False)

MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # the browser refuses to turn any string into markup
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}


@router.api_route("/", methods=["GET", "HEAD"])
async def page() -> Response:
    return _file("index.html")


@router.get("/dashboard/{name}")
async def asset(request: Request) -> Response:
    return _file(request.path_params["name"])


def _file(name: str) -> Response:
    if name not in _contents():
        raise NotFound("The dashboard has no such file. Its page is at /.")
    return Response(_contents()[name], headers=HEADERS, media_type=MEDIA_TYPES[_extension(name)])


@cache
def _contents() -> dict[str, bytes]:
    folder = files("everlearn").joinpath("dashboard").iterdir()
    return {file.name: file.read_bytes() for file in folder if _extension(file.name) in MEDIA_TYPES}


def _extension(name: str) -> str:
    return name.rpartition(".")[2]
