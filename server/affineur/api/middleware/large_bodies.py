"""Receiving large bodies, from clients that may send too much, or stall."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from affineur.api.errors import error_response
from affineur.api.limits import BODY_PAUSE_SECONDS, MAX_BODY_BYTES, MAX_HELD_BYTES
from affineur.api.middleware.budget import Budget
from affineur.errors import OverloadedError

SMALL_BODY_DIGITS = 4  # a Content-Length of no more digits costs less memory than its connection does


class LargeBodiesMiddleware:
    """Limits each body's size (413), its pauses (408), and the memory that all the bodies take together (429).

    A body that announces less than 10 kB is far under the limit, and goes straight through.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._budget = Budget(MAX_HELD_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on, with the limits if its body may be large."""
        if scope["type"] == "http" and _may_be_large(scope):
            await self._call_with_limits(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _call_with_limits(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def app(scope: Scope, limited_receive: Receive, _: Send) -> None:
            # Starlette counts the bytes. It would answer in plain text, so it gets neither the response nor the error.
            receiver = _Receiver(limited_receive, self._budget)
            try:
                await self._app(scope, receiver.receive, send)
            except HTTPException as error:
                await error_response(error)(scope, receive, send)
            finally:
                receiver.release()

        await RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)(scope, receive, send)


def _may_be_large(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    return len(headers.get(b"content-length", b"")) > SMALL_BODY_DIGITS or b"transfer-encoding" in headers


class _Receiver:
    """Receives one request's body, which counts against the budget until `release`."""

    def __init__(self, receive: Receive, budget: Budget) -> None:
        self._receive = receive
        self._budget = budget
        self._held = 0
        self._complete = False

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(None if self._complete else BODY_PAUSE_SECONDS):
                message = await self._receive()
        except TimeoutError:
            detail = f"No part of the body came for {BODY_PAUSE_SECONDS} seconds. Send the request again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        self._complete = not message.get("more_body", False)
        size = len(message.get("body", b""))
        if size and not self._budget.fits(size):
            self.release()
            raise OverloadedError("Too many large requests are in progress. Try again in a moment.")
        self._held += size
        self._budget.held += size
        return message

    def release(self) -> None:
        self._budget.held -= self._held
        self._held = 0
