"""The dashboard's static shell. It holds no data: the page asks for the admin key and calls the API."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from lacuna_client.errors import NotFound

# Stated here because the system's own table can be wrong, and browsers refuse a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parent.with_name("dashboard")
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def dashboard() -> FileResponse:
    return await dashboard_file("index.html")


@router.api_route("/dashboard/{name}", methods=["GET", "HEAD"])
async def dashboard_file(name: str) -> FileResponse:
    if not (path := _FILES.get(name)):
        raise NotFound("The dashboard has no such file.")
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
