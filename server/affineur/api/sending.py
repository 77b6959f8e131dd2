"""Sending answers to clients that may read them slowly, or never."""

import asyncio
import logging
import socket
import struct

from starlette.types import Message, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from affineur.api.budget import Budget
from affineur.api.errors import CLIENT_GONE, respond
from affineur.api.limits import ANSWER_PAUSE_SECONDS
from affineur.errors import OverloadedError

PIECE_BYTES = 2**17  # handed to a connection at a time; a smaller answer counts against no budget
DROP_UNSENT = struct.pack("ii", 1, 0)  # SO_LINGER, on and with no delay

log = logging.getLogger(__name__)


class Sender:
    """Sends one request's answer. A large one counts against `budget` until its client has taken it."""

    __slots__ = ("_budget", "_name", "_number", "_refused", "_send", "_start", "status")

    def __init__(self, send: Send, name: bytes, number: int, budget: Budget) -> None:
        self._send, self._name, self._number, self._budget = send, name, number, budget
        self._start: Message | None = None
        self._refused = False
        self.status = CLIENT_GONE

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message  # it waits for the body, whose size may turn the answer into a 429
        elif self._refused:
            return
        elif len(message.get("body", b"")) > PIECE_BYTES:
            await self._send_large(message)
        else:
            if self._start:
                await self._send(self._take_start())
            await self._send(message)

    def _take_start(self) -> Message:
        start, self._start = self._start, None
        assert start is not None
        self.status = start["status"]
        start["headers"] = [*start["headers"], (b"x-request-id", self._name)]
        return start

    async def _send_large(self, message: Message) -> None:
        """Send a body piece by piece. Each waits until the connection has room, so the rest stays here, counted."""
        body = memoryview(message["body"])
        if self._start and not self._budget.fits(len(body)):
            await self._refuse()
            return
        self._budget.hold(self._number, len(body))
        try:
            if self._start:
                await self._send(self._take_start())
            for at in range(0, len(body), PIECE_BYTES):
                more = at + PIECE_BYTES < len(body) or message.get("more_body", False)
                await self._send({**message, "body": bytes(body[at : at + PIECE_BYTES]), "more_body": more})
        finally:
            self._budget.release(self._number)

    async def _refuse(self) -> None:
        refusal = respond(OverloadedError("Too many large answers are waiting to be read. Try again in a moment."))
        self._start = {"type": "http.response.start", "status": refusal.status_code, "headers": refusal.raw_headers}
        await self.send({"type": "http.response.body", "body": refusal.body})
        self._refused = True


class WriteTimeoutProtocol(HttpToolsProtocol):
    """Resets a connection whose client has stopped reading. Closing it, as uvicorn does, would wait for the client."""

    _reset_timer: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reset_timer = self.loop.call_later(ANSWER_PAUSE_SECONDS, self._reset)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._cancel_reset()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._cancel_reset()

    def _cancel_reset(self) -> None:
        if self._reset_timer:
            self._reset_timer.cancel()

    def _reset(self) -> None:
        log.warning("A client did not read its answer for %s seconds, and was disconnected.", ANSWER_PAUSE_SECONDS)
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, DROP_UNSENT)
        self.transport.abort()
