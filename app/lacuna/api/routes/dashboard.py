"""The dashboard's static shell. It holds no data: the page asks for the admin key and calls the API."""

import json
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from lacuna.api.deps import EngineDep
from lacuna.settings import Settings
from lacuna_client.errors import NotFound

# Stated here because the system's own table can be wrong, and browsers refuse a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parent.with_name("dashboard")
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def dashboard(engine: EngineDep) -> FileResponse:
    return await dashboard_file(engine, "index.html")


@router.get("/dashboard/settings.js")
async def dashboard_settings(engine: EngineDep) -> Response:
    """The settings that the page needs, as a module. They are no secret."""
    settings = engine.db.settings
    public = json.dumps({"imageOrigins": settings.image_origins, "simulated": settings.simulated})
    return Response(f"export default {public};", headers=_headers(settings), media_type=_MEDIA_TYPES[".js"])


@router.api_route("/dashboard/{name:path}", methods=["GET", "HEAD"])
async def dashboard_file(engine: EngineDep, name: str) -> FileResponse:
    if not (path := _FILES.get(name)):
        raise NotFound("The dashboard has no such file.")
    return FileResponse(path, headers=_headers(engine.db.settings), media_type=_MEDIA_TYPES[path.suffix])


def _headers(settings: Settings) -> dict[str, str]:
    images = " ".join(["'self'", *settings.image_origins])
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src 'self'; style-src 'self'; img-src {images}; connect-src 'self'; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new
    }
