"""Sending large responses to clients that may read them slowly. `WriteTimeoutProtocol` drops those that never do."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from affineur.api.errors import error_response
from affineur.api.limits import MAX_UNREAD_BYTES
from affineur.api.middleware.budget import Budget
from affineur.errors import OverloadedError

PIECE_BYTES = 2**17  # handed to a connection at a time; a smaller response counts against no budget


class LargeResponsesMiddleware:
    """Limits the memory of the responses that wait for their clients. One that does not fit becomes a 429."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._budget = Budget(MAX_UNREAD_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on, and send its response within the budget."""
        if scope["type"] == "http":
            send = _Sender(send, self._budget).send
        await self._app(scope, receive, send)


class _Sender:
    """Sends one request's response. A large one counts against the budget until its client has taken it."""

    __slots__ = ("_budget", "_refused", "_send", "_start")

    def __init__(self, send: Send, budget: Budget) -> None:
        self._send = send
        self._budget = budget
        self._start: Message | None = None  # it waits for the body, whose size may turn the response into a 429
        self._refused = False

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
        elif self._refused:
            return
        elif len(message.get("body", b"")) > PIECE_BYTES:
            await self._send_large(message)
        else:
            if self._start:
                await self._send(self._start)
                self._start = None
            await self._send(message)

    async def _send_large(self, message: Message) -> None:
        """Send a body piece by piece. Each waits until the connection has room, so the rest stays here, counted."""
        body = memoryview(message["body"])
        if self._start and not self._budget.fits(len(body)):
            await self._refuse()
            return
        self._budget.held += len(body)
        try:
            for start in range(0, len(body), PIECE_BYTES):
                end = start + PIECE_BYTES
                more = end < len(body) or message.get("more_body", False)
                await self.send({**message, "body": bytes(body[start:end]), "more_body": more})
        finally:
            self._budget.held -= len(body)

    async def _refuse(self) -> None:
        self._refused = True
        overloaded = OverloadedError("Too many large responses are waiting to be read. Try again in a moment.")
        refusal = error_response(overloaded)
        await self._send({"type": "http.response.start", "status": refusal.status_code, "headers": refusal.raw_headers})
        await self._send({"type": "http.response.body", "body": refusal.body})
