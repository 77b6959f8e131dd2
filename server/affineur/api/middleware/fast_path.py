"""Calling the busiest route without FastAPI's router. docs/performance.md has the measurement that pays for this."""

from collections.abc import Sequence

from fastapi.routing import iter_route_contexts
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from affineur.api.bodies import read_body
from affineur.api.routes.classify import ClassifyRequest, classify


class FastPathMiddleware:
    """Answers POST /v1/classify itself, by calling the route's function.

    It is the innermost middleware, so all the others still apply. If the route is given a FastAPI dependency, such as
    an access rule, this stands aside, since only the router would run that.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        route = next(route for route in iter_route_contexts(routes) if route.endpoint is classify)
        self._route = route.original_route
        self._path = route.path
        self._enabled = not route.dependant.dependencies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a classification, and pass any other request on to the router."""
        if self._enabled and scope.get("method") == "POST" and scope["path"] == self._path:
            scope["route"] = self._route
            request = Request(scope, receive)
            response = await classify(request, await read_body(request, ClassifyRequest))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)
