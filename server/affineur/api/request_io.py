"""A request's three steps, none of which holds up the event loop: read the body, wait for the model, answer."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
from fastapi import Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from affineur.api.encoding import encode_large, encode_small
from affineur.api.limits import MAX_BODY_BYTES, MAX_VALUES
from affineur.engine.scores import PART_VALUES, Scores
from affineur.errors import TooLargeError
from affineur.serving.service import Service

Body = TypeVar("Body", bound=BaseModel)

INLINE_TEXTS = 64  # an answer about more texts is built in a thread
BODIES: list[type[BaseModel]] = []
"""The request models that OpenAPI must describe."""


def service_of(request: Request) -> Service:
    """Return the state of the server that got this request."""
    service: Service = request.app.state.service
    return service


def takes(model: type[BaseModel]) -> dict[str, Any]:
    """Describe, for `openapi_extra`, the body that a route reads with `read_json`."""
    BODIES.append(model)
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def read_json(request: Request, model: type[Body]) -> Body:
    """Parse and validate in one pass, within the size limit. FastAPI's own parsing has no limit, and is slower."""
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the body as JSON, with the header Content-Type: application/json.")
    announced, body = int(headers.get("content-length", 0)), bytearray()
    if announced <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
    if max(announced, len(body)) > MAX_BODY_BYTES:
        raise TooLargeError(f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send the texts in several requests.")
    if len(body) > MAX_VALUES and await asyncio.to_thread(_values, body) > MAX_VALUES:
        raise TooLargeError(f"The body holds over {MAX_VALUES:,} JSON values. Send the texts in several requests.")
    return model.model_validate_json(body)


def _values(body: bytearray) -> int:
    """Count the commas and the opening brackets that are outside strings."""
    codes = np.frombuffer(body.replace(rb"\\", b"").replace(rb"\"", b""), np.uint8)
    outside = codes[~np.logical_xor.accumulate(codes == ord('"'))]
    return sum(int(np.count_nonzero(outside == mark)) for mark in b",[{")


async def scored(request: Request, work: Future[Scores]) -> Scores:
    """Wait for the model. If the client leaves first, its work is dropped."""
    waiting = asyncio.wrap_future(work)
    departure = asyncio.ensure_future(request.receive())  # the body has been read: all that can come is a disconnect
    departure.add_done_callback(lambda _: waiting.cancel())
    try:
        scores = await waiting
    except asyncio.CancelledError:
        if departure.done():
            raise ClientDisconnect from None
        raise
    finally:
        departure.cancel()
    service_of(request).request_metrics.time(scores.timings)
    return scores


async def answer(scores: Scores, build: Callable[[], object]) -> Response:
    """Send what `build` returns as JSON, with the time of each stage in a Server-Timing header.

    An iterator in it is sent as a list.
    """
    # Vectors may have to be clustered.
    quick = len(scores.layers) <= INLINE_TEXTS and scores.logits.size <= PART_VALUES and scores.vectors is None
    body = encode_small(build()) if quick else await asyncio.to_thread(lambda: encode_large(build()))
    stages = ", ".join(f"{stage};dur={seconds * 1000:.3f}" for stage, seconds in vars(scores.timings).items())
    return Response(body, headers={"Server-Timing": stages}, media_type="application/json")
