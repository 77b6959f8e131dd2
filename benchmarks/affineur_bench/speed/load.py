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
REPLY_TIMEOUT = 30.0  # seconds for the last replies, once the last request is due
ACCEPT_SECONDS = 0.05  # seconds for the server to accept the connections, before the clock starts
OPEN_CONNECTIONS = 128  # in open loop; a request that finds none free waits, and its wait counts
END_OF_HEAD = b"\r\n\r\n"
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
SERVER_TIMING = re.compile(rb"(\w+);dur=([\d.]+)")

EncodedRequest = tuple[int, bytes]
"""The row of a request's text, and its bytes."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A response, kept as it came so that nothing is parsed under load."""

    row: int  # of its request's text
    seconds: float  # since its request was due
    raw: bytes  # status line, headers and body

    @property
    def body(self) -> Any:
        """The parsed JSON."""
        return orjson.loads(self.raw.partition(END_OF_HEAD)[2])

    @property
    def stages(self) -> dict[str, float]:
        """The milliseconds of the Server-Timing header."""
        return {
            name.decode(): float(value) for name, value in SERVER_TIMING.findall(self.raw.partition(END_OF_HEAD)[0])
        }


@dataclass(frozen=True)
class LoadResult:
    """What became of the requests of one period of load."""

    replies: list[Reply]  # with status 200
    failures: int  # refused, cut off or never answered
    seconds: float  # until the last reply

    @property
    def rate(self) -> float:
        """The successful replies a second."""
        return len(self.replies) / self.seconds


def encode_request(path: str, body: object) -> bytes:
    """Return the bytes of a POST request with this JSON body."""
    content = orjson.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    return head.encode() + END_OF_HEAD + content


def closed_loop(port: int, requests: Iterator[EncodedRequest], connections: int, seconds: float) -> LoadResult:
    """Keep one request in flight on each connection for `seconds`, then wait for the last replies."""

    async def run() -> LoadResult:
        load = await _Load.connect(port, requests, connections)
        load.refill_until = load.began + seconds
        for _ in range(connections):
            load.arrive(load.began)
        return await load.finish(seconds)

    return uvloop.run(run())


def open_loop(port: int, requests: Iterator[EncodedRequest], arrivals: Sequence[float]) -> LoadResult:
    """Send a request at each of these times, in seconds, whatever became of the others.

    A latency runs from the time that was scheduled, so that a stalled server cannot hide the waits that it causes.
    """

    async def run() -> LoadResult:
        load = await _Load.connect(port, requests, min(OPEN_CONNECTIONS, len(arrivals)))
        load.expected = len(arrivals)
        loop = asyncio.get_running_loop()
        stop = threading.Event()

        def pace() -> None:  # in a thread, as the loop's own timers are only good to a millisecond
            for arrival in arrivals:
                if stop.wait(max(0, load.began + arrival - time.perf_counter())):
                    return
                loop.call_soon_threadsafe(load.arrive, load.began + arrival)

        pacer = threading.Thread(target=pace)
        pacer.start()
        try:
            return await load.finish(arrivals[-1])
        finally:
            stop.set()
            pacer.join()

    return uvloop.run(run())


class _Load:
    """The connections and the counts of one period of load. Times are those of `time.perf_counter`."""

    def __init__(self, requests: Iterator[EncodedRequest]) -> None:
        self.requests = requests
        self.refill_until = 0.0  # in closed loop: until then, each reply brings a new request
        self.expected = 0  # in open loop: all the requests that are scheduled
        self.arrived = 0  # requests that have fallen due
        self.ended = 0  # requests that were answered or cut off
        self.began = 0.0
        self.last_reply = 0.0
        self.open: set[_Connection] = set()
        self.idle: list[_Connection] = []
        self.waiting: deque[float] = deque()  # when each request with no connection yet was due
        self.replies: list[Reply] = []
        self.done = asyncio.Event()

    @classmethod
    async def connect(cls, port: int, requests: Iterator[EncodedRequest], connections: int) -> _Load:
        load = cls(requests)
        for _ in range(connections):
            await asyncio.get_running_loop().create_connection(lambda: _Connection(load), HOST, port)
        await asyncio.sleep(ACCEPT_SECONDS)
        load.began = load.last_reply = time.perf_counter()
        return load

    def arrive(self, due: float) -> None:
        self.arrived += 1
        if self.idle:
            self.idle.pop().send(due)
        else:
            self.waiting.append(due)

    def answered(self, connection: _Connection, raw: bytes) -> None:
        now = self.last_reply = time.perf_counter()
        if raw[9:12] == b"200":
            self.replies.append(Reply(connection.row, now - connection.due, raw))
        if self.waiting:
            connection.send(self.waiting.popleft())
        else:
            self.idle.append(connection)
        if now < self.refill_until:
            self.arrive(now)
        self._end_one()

    def lost(self, connection: _Connection) -> None:
        self.open.remove(connection)
        if connection in self.idle:
            self.idle.remove(connection)
        else:
            self._end_one()
        if not self.open:
            self.done.set()

    async def finish(self, seconds: float) -> LoadResult:
        timer = asyncio.get_running_loop().call_later(seconds + REPLY_TIMEOUT, self.done.set)
        try:
            await self.done.wait()
        finally:
            timer.cancel()
            for connection in list(self.open):
                connection.transport.abort()
        failures = max(self.arrived, self.expected) - len(self.replies)
        return LoadResult(self.replies, failures, seconds=self.last_reply - self.began)

    def _end_one(self) -> None:
        self.ended += 1
        if self.ended >= max(self.arrived, self.expected):
            self.done.set()


class _Connection(asyncio.Protocol):
    """A keep-alive connection, with at most one request in flight. `row` and `due` are that request's."""

    def __init__(self, load: _Load) -> None:
        self._load = load
        self._received = b""
        self.row = 0
        self.due = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._load.open.add(self)
        self._load.idle.append(self)

    def send(self, due: float) -> None:
        self.row, request = next(self._load.requests)
        self.due = due
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head_end = self._received.find(END_OF_HEAD)
        if head_end < 0:
            return
        length = CONTENT_LENGTH.search(self._received, 0, head_end)
        if length and len(self._received) >= head_end + len(END_OF_HEAD) + int(length[1]):
            reply = self._received
            self._received = b""
            self._load.answered(self, reply)

    def connection_lost(self, error: Exception | None) -> None:
        self._load.lost(self)
