"""The one middleware: request ids, access, room for large bodies and answers, counts and the log.

It runs around every classification, which takes a few hundred microseconds in all: hence plain ASGI.
"""

import asyncio
import itertools
import logging
import re
import secrets
import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from affineur.api.auth import Access
from affineur.api.budget import Budget
from affineur.api.errors import EXPECTED, respond
from affineur.api.limits import BODY_PAUSE_SECONDS, MAX_HELD_BYTES, MAX_UNREAD_BYTES
from affineur.api.rights import RouteRights
from affineur.api.routes import classify
from affineur.api.sending import Sender
from affineur.errors import OverloadedError
from affineur.serving.logs import request_id
from affineur.serving.service import Service

SMALL_BODY_DIGITS = 4  # a Content-Length of no more digits costs less than its connection does
CLASSIFY = Route("/v1/classify", classify.classify)
CALLERS_ID = re.compile(rb"[\w.:=+/-]{1,100}")

log = logging.getLogger(__name__)


class Middleware:
    def __init__(self, app: ASGIApp, service: Service, access: Access, rights: RouteRights) -> None:
        self._access = access
        self._app, self._service, self._rights = app, service, rights
        self._classify_need = rights.need("POST", CLASSIFY.path)  # looked up once, for the busiest route
        self._prefix, self._numbers = secrets.token_hex(4), itertools.count(1)
        self._bodies, self._answers = Budget(MAX_HELD_BYTES), Budget(MAX_UNREAD_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, number, service = time.perf_counter(), next(self._numbers), self._service
        headers = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        name = given.decode() if given and CALLERS_ID.fullmatch(given) else f"{self._prefix}-{number}"
        request_id.set(name)
        if len(headers.get(b"content-length", b"")) > SMALL_BODY_DIGITS or b"transfer-encoding" in headers:
            receive = self._metered(receive, number)
        sender = Sender(send, name.encode(), number, self._answers)

        service.requests.add(number)
        try:
            direct = scope["path"] == CLASSIFY.path and scope["method"] == "POST"
            needed = self._classify_need if direct else self._rights.need(scope["method"], scope["path"])
            self._access.check(needed, headers)
            await (_classify if direct else self._app)(scope, receive, sender.send)
        except HTTPException as refusal:
            await respond(refusal)(scope, receive, sender.send)
        except Exception:  # the application has answered 500 already
            log.exception("A request failed.")
        finally:
            service.requests.discard(number)
            self._bodies.release(number)
            status = sender.status
            # The route's pattern, not the path: a caller's words belong in neither metrics nor logs.
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - began
            service.request_metrics.count(route, status, seconds)
            if status >= 500 or service.settings.log_requests:
                fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 2)}
                log.log(logging.WARNING if status >= 500 else logging.INFO, "Request", extra={"fields": fields})

    def _metered(self, receive: Receive, number: int) -> Receive:
        """Bound the memory that large bodies take together, and take it back from a client that stalls."""
        more = True

        async def metered() -> Message:
            nonlocal more
            try:
                async with asyncio.timeout(BODY_PAUSE_SECONDS if more else None):
                    message = await receive()
            except TimeoutError:
                detail = f"No part of the body came for {BODY_PAUSE_SECONDS} seconds."
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            more = message.get("more_body", False)
            if size := len(message.get("body", b"")):
                if not self._bodies.fits(size):
                    self._bodies.release(number)
                    raise OverloadedError("Too many large requests are in progress. Try again in a moment.")
                self._bodies.hold(number, size)
            return message

        return metered


async def _classify(scope: Scope, receive: Receive, send: Send) -> None:
    """Call the busiest route directly: FastAPI's routing and middleware would take a fifth of its throughput."""
    scope["route"] = CLASSIFY
    try:
        response = await classify.classify(Request(scope, receive))
    except Exception as error:
        response = respond(error)
        if not isinstance(error, EXPECTED):
            log.exception("A request failed.")
    await response(scope, receive, send)
