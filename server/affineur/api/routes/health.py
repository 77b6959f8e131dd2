"""Probes for an orchestrator."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException

from affineur.api.errors import documented
from affineur.api.request_io import service_of
from affineur.api.rights import needs
from affineur.bundle import PROBES
from affineur.classifier import Classifier
from affineur.errors import InferenceError, OverloadedError

UNREADY_SECONDS = 30.0  # in one batch, which normally takes well under a second
DEAD_SECONDS = 120.0
PROBE_SECONDS = 2.0

router = APIRouter(prefix="/health", tags=["health"], responses=documented(503))


@router.get("/live")
@needs("nothing")
async def live(request: Request) -> dict[str, str]:
    """The process answers, and does not need a restart."""
    await _check(service_of(request).classifier, DEAD_SECONDS)
    return {"status": "live"}


@router.get("/ready")
@needs("nothing")
async def ready(request: Request) -> dict[str, str]:
    """The model is able to answer. The queue's database plays no part, as classification does not need it."""
    service = service_of(request)
    if service.stopping:
        raise HTTPException(503, "The server is stopping.")
    await _check(service.classifier, UNREADY_SECONDS)
    return {"status": "ready"}


async def _check(classifier: Classifier, stuck_seconds: float) -> None:
    scheduler = classifier.pipeline.scheduler
    if not scheduler.alive:
        raise HTTPException(503, "Inference has stopped.")
    oldest = scheduler.oldest_work_seconds()
    if oldest > stuck_seconds:
        raise HTTPException(503, f"Inference has been stuck in one batch for {oldest:.0f} seconds.")
    if classifier.pipeline.failing:  # a built-in text tells whether the cause was one caller's text
        try:
            with suppress(OverloadedError, TimeoutError):  # a busy server is not a broken one
                await asyncio.wait_for(asyncio.wrap_future(classifier.submit(PROBES[:1])), PROBE_SECONDS)
        except InferenceError as error:
            raise HTTPException(503, "Inference fails on a text that it answered at start-up.") from error
