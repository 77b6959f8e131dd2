"""The annotation page: static files, which talk to /v1/queue."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from affineur.api.rights import needs

FOLDER = Path(__file__).parents[1] / "static"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    # Should a ticket's markup ever reach the page, it could neither run nor load anything.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/annotate")
@needs("nothing")
def page() -> FileResponse:
    return asset("index.html")


@router.get("/annotate/{name}")
@needs("nothing")
def asset(name: str) -> FileResponse:
    file = next((file for file in FOLDER.iterdir() if file.name == name), None)
    if file is None:
        raise HTTPException(404)
    return FileResponse(file, headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])
