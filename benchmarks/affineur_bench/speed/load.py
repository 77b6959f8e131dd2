"""A load generator for a server on loopback.

It shares the cores with the server, so it does next to nothing: requests are encoded beforehand, replies are read
afterwards, and in between there is only a raw protocol on uvloop.
"""

import asyncio
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import orjson
import uvloop

HOST = "127.0.0.1"
PATIENCE = 30.0  # seconds for the last replies, once the last request is due
SETTLING = 0.05  # seconds for the server to accept the connections, before the clock starts
OPEN_CONNECTIONS = 128  # in open loop; a request that finds none free waits, and its wait counts
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
STAGE = re.compile(rb"(\w+);dur=([\d.]+)")

Request = tuple[int, bytes]
"""The row of a request's text, and its bytes."""


@dataclass(frozen=True, slots=True)
class Reply:
    row: int
    seconds: float
    raw: bytes

    @property
    def body(self) -> Any:
        return orjson.loads(self.raw.partition(b"\r\n\r\n")[2])

    @property
    def stages(self) -> dict[str, float]:
        """The milliseconds of the Server-Timing header."""
        return {name.decode(): float(value) for name, value in STAGE.findall(self.raw.partition(b"\r\n\r\n")[0])}


@dataclass(frozen=True)
class Outcome:
    replies: list[Reply]  # with status 200
    failures: int  # refused, cut off or never answered
    seconds: float  # until the last reply


def encode(path: str, body: object) -> bytes:
    content = orjson.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return head.encode() + b"\r\n\r\n" + content


def closed_loop(port: int, requests: Iterator[Request], connections: int, seconds: float) -> Outcome:
    """Keep one request in flight on each connection for `seconds`, then wait for the last replies."""

    async def run() -> Outcome:
        load = await _Load.connect(port, requests, connections)
        load.refill_until = load.began + seconds
        for _ in range(connections):
            load.arrive(load.began)
        return await load.finish(seconds)

    return uvloop.run(run())


def open_loop(port: int, requests: Iterator[Request], arrivals: Sequence[float]) -> Outcome:
    """Send a request at each of these times, in seconds, whatever became of the others.

    A latency runs from the time that was scheduled, so that a stalled server cannot hide the waits that it causes.
    """

    async def run() -> Outcome:
        load = await _Load.connect(port, requests, min(OPEN_CONNECTIONS, len(arrivals)))
        load.expected = len(arrivals)
        loop, stop = asyncio.get_running_loop(), threading.Event()

        def pace() -> None:  # in a thread, as the loop's own timers are only good to a millisecond
            for arrival in arrivals:
                if stop.wait(max(0, load.began + arrival - time.perf_counter())):
                    return
                loop.call_soon_threadsafe(load.arrive, load.began + arrival)

        (pacer := threading.Thread(target=pace)).start()
        try:
            return await load.finish(arrivals[-1])
        finally:
            stop.set()
            pacer.join()

    return uvloop.run(run())


class _Load:
    def __init__(self, requests: Iterator[Request]) -> None:
        self.requests, self.refill_until = requests, 0.0
        self.expected = self.arrived = self.ended = 0
        self.began = self.last = 0.0
        self.open: set[_Connection] = set()
        self.idle: list[_Connection] = []
        self.waiting: deque[float] = deque()
        self.replies: list[Reply] = []
        self.done = asyncio.Event()

    @classmethod
    async def connect(cls, port: int, requests: Iterator[Request], connections: int) -> "_Load":
        load = cls(requests)
        for _ in range(connections):
            await asyncio.get_running_loop().create_connection(lambda: _Connection(load), HOST, port)
        await asyncio.sleep(SETTLING)
        load.began = load.last = time.perf_counter()
        return load

    def arrive(self, due: float) -> None:
        self.arrived += 1
        if self.idle:
            self.idle.pop().send(due)
        else:
            self.waiting.append(due)

    def answered(self, connection: "_Connection", raw: bytes) -> None:
        now = self.last = time.perf_counter()
        if raw[9:12] == b"200":
            self.replies.append(Reply(connection.row, now - connection.due, raw))
        if self.waiting:
            connection.send(self.waiting.popleft())
        else:
            self.idle.append(connection)
        if now < self.refill_until:
            self.arrive(now)
        self._end_one()

    def lost(self, connection: "_Connection") -> None:
        self.open.remove(connection)
        if connection in self.idle:
            self.idle.remove(connection)
        else:
            self._end_one()
        if not self.open:
            self.done.set()

    async def finish(self, seconds: float) -> Outcome:
        timer = asyncio.get_running_loop().call_later(seconds + PATIENCE, self.done.set)
        try:
            await self.done.wait()
        finally:
            timer.cancel()
            for connection in list(self.open):
                connection.transport.abort()
        return Outcome(self.replies, max(self.arrived, self.expected) - len(self.replies), self.last - self.began)

    def _end_one(self) -> None:
        self.ended += 1
        if self.ended >= max(self.arrived, self.expected):
            self.done.set()


class _Connection(asyncio.Protocol):
    def __init__(self, load: _Load) -> None:
        self._load, self._received = load, b""
        self.row, self.due = 0, 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._load.open.add(self)
        self._load.idle.append(self)

    def send(self, due: float) -> None:
        (self.row, request), self.due = next(self._load.requests), due
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        received = self._received = self._received + data
        end = received.find(b"\r\n\r\n")
        if end >= 0 and (size := CONTENT_LENGTH.search(received, 0, end)) and len(received) >= end + 4 + int(size[1]):
            self._received = b""
            self._load.answered(self, received)

    def connection_lost(self, error: Exception | None) -> None:
        self._load.lost(self)
