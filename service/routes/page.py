"""The web page: plain files, which may load nothing from another host."""

from pathlib import Path

from fastapi import APIRouter, Response

from protolens.schemas.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FOLDER = Path(__file__).parents[1] / "static"
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-cache",
}


@router.api_route("/", methods=["GET", "HEAD"])
def page() -> Response:
    return static_file("index.html")


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if (path := _FILES.get(name)) is None:
        raise NotFoundError("The page has no such file.")
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])
