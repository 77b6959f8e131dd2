"""Probes for an orchestrator."""

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException

from affineur.api.problems import documented
from affineur.api.service import service_of

router = APIRouter(prefix="/health", tags=["health"])


@router.get("/live")
async def live() -> dict[str, str]:
    """The process answers."""
    return {"status": "live"}


@router.get("/ready", responses=documented(503))
async def ready(request: Request) -> dict[str, str]:
    """The model is loaded, verified and able to answer."""
    if not service_of(request).classifier.alive:
        raise HTTPException(503, "Inference has stopped.")
    return {"status": "ready"}
