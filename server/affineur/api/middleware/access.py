"""Refusing a caller who lacks the route's right, before any of the body is read."""

from collections.abc import Sequence

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from affineur.api.auth import Access
from affineur.api.rights import RouteRights


class AccessMiddleware:
    """Raises a 401 or a 403 unless the caller holds what the route declares with `@needs`."""

    def __init__(self, app: ASGIApp, access: Access, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._access = access
        self._rights = RouteRights(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on, or raise its refusal."""
        if scope["type"] == "http":
            needed = self._rights.need(scope["method"], scope["path"])
            self._access.check(needed, dict(scope["headers"]))
        await self._app(scope, receive, send)
