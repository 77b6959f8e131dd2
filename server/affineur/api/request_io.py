"""What routes do around the model and the queue: find them, wait for them, and respond. None blocks the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message

from affineur.api.encoding import encode_large, encode_small
from affineur.engine.scores import PART_VALUES, Scores
from affineur.serving.service import Service

if TYPE_CHECKING:
    from affineur.annotation.service import QueueService

INLINE_TEXTS = 64  # a response about more texts is built in a thread
WATCH_AFTER_SECONDS = 0.02  # watching for a disconnect takes a task, which costs more than a quick response would waste


def service_of(request: Request) -> Service:
    """Return the state of the server that got this request."""
    service: Service = request.app.state["service"]
    return service


def queue_of(request: Request) -> QueueService:
    """Return the served model's queue. This can wait for the database, so call it from a route that is not `async`.

    FastAPI runs such routes in threads of their own, so a slow database does not hold up classification.
    """
    return service_of(request).queue_worker.open()


async def wait_for_scores(request: Request, work: Future[Scores]) -> Scores:
    """Wait for the model. If the client leaves first, its work is dropped."""
    waiting = asyncio.wrap_future(work)
    disconnect: asyncio.Future[Message] | None = None

    def watch_client() -> None:
        nonlocal disconnect
        disconnect = asyncio.ensure_future(request.receive())  # the body has been read, so nothing else can come
        disconnect.add_done_callback(lambda _: waiting.cancel())

    timer = waiting.get_loop().call_later(WATCH_AFTER_SECONDS, watch_client)
    try:
        scores = await waiting
    except asyncio.CancelledError:
        if disconnect and disconnect.done():
            raise ClientDisconnect from None
        raise
    finally:
        timer.cancel()
        if disconnect:
            disconnect.cancel()
    service_of(request).request_metrics.time(scores.timings)
    return scores


async def json_response(scores: Scores, build: Callable[[], object]) -> Response:
    """Answer with what `build` makes of the scores, and say in a Server-Timing header where the time went.

    An iterator in it is sent as a list. Unless the response is small, `build` runs in a thread.
    """
    small = len(scores.layers) <= INLINE_TEXTS and scores.logits.size <= PART_VALUES
    if small and scores.vectors is None:  # vectors may have to be clustered
        body: bytes | memoryview = encode_small(build())
    else:
        body = await asyncio.to_thread(lambda: encode_large(build()))
    timings = scores.timings
    server_timing = (
        f"queueing;dur={timings.queueing * 1000:.3f}, "
        f"tokenising;dur={timings.tokenising * 1000:.3f}, "
        f"inference;dur={timings.inference * 1000:.3f}"
    )
    return Response(body, headers={"Server-Timing": server_timing}, media_type="application/json")
