"""Disconnecting a client that has stopped reading its response."""

import asyncio
import logging
import socket
import struct

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from affineur.api.limits import RESPONSE_PAUSE_SECONDS

DROP_UNSENT = struct.pack("ii", 1, 0)  # SO_LINGER, on and with no delay

log = logging.getLogger(__name__)


class WriteTimeoutProtocol(HttpToolsProtocol):
    """Resets a connection whose client has stopped reading. Closing it, as uvicorn does, would wait for the client."""

    _reset_timer: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reset_timer = self.loop.call_later(RESPONSE_PAUSE_SECONDS, self._reset)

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
        log.warning("A client did not read its response for %s seconds, and was disconnected.", RESPONSE_PAUSE_SECONDS)
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, DROP_UNSENT)
        self.transport.abort()
