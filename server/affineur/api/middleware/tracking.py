"""Request ids, request metrics and the request log."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from affineur.api.errors import CLIENT_GONE, EXPECTED, error_response
from affineur.monitoring.requests import RequestMetrics
from affineur.serving.logs import request_id

CALLERS_ID = re.compile(rb"[\w.:=+/-]{1,100}")

log = logging.getLogger(__name__)


class TrackingMiddleware:
    """Gives each request an id, counts it, and logs it if it gets a 5xx or if `log_all` is set.

    It also answers the errors that nothing inside it has handled, so that those are named and counted too.
    """

    def __init__(self, app: ASGIApp, metrics: RequestMetrics, log_all: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._log_all = log_all
        self._id_prefix = secrets.token_hex(4).encode()
        self._numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on, and record how it ended."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        id_ = self._request_id(scope)
        request_id.set(id_.decode())
        status = None

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", id_)]
            return send(message)

        self._metrics.in_progress += 1
        try:
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            if not isinstance(error, EXPECTED):
                log.exception("A request failed.")
            if status is None:
                await error_response(error)(scope, receive, send_with_id)
        finally:
            self._metrics.in_progress -= 1
            self._record(scope, status or CLIENT_GONE, time.perf_counter() - began)

    def _request_id(self, scope: Scope) -> bytes:
        given: bytes | None = dict(scope["headers"]).get(b"x-request-id")
        if given and CALLERS_ID.fullmatch(given):
            return given
        return b"%s-%d" % (self._id_prefix, next(self._numbers))

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern, not the path: a caller's words belong in neither metrics nor logs.
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.count(route, status, seconds)
        if status >= 500 or self._log_all:
            fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 2)}
            log.log(logging.WARNING if status >= 500 else logging.INFO, "Request", extra={"fields": fields})
