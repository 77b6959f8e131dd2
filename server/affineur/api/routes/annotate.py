"""The annotation page: static files, which talk to /v1/queue."""

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from affineur.api.rights import needs

FILES = StaticFiles(packages=[("affineur.api", "static")])
HEADERS = {
    # Should a ticket's markup ever reach the page, it could neither run nor load anything.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

# These are routes and not a mount, so that they declare their right as every other route does.
router = APIRouter(include_in_schema=False)


@router.get("/annotate")
@needs("nothing")
async def page(request: Request) -> Response:
    """Return the page itself."""
    return await asset(request, "index.html")


@router.get("/annotate/{name}")
@needs("nothing")
async def asset(request: Request, name: str) -> Response:
    """Return one of the page's files, or a 304 if the browser has it already."""
    response = await FILES.get_response(name, request.scope)
    response.headers.update(HEADERS)
    return response
