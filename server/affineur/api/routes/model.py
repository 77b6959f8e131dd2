"""Describing the served model."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from affineur.api.limits import MAX_BODY_BYTES, MAX_TEXTS
from affineur.api.request_io import service_of
from affineur.api.rights import RIGHTS, Right, needs
from affineur.bundle import Checks
from affineur.engine.guard import GuardStatus
from affineur.stats.thresholds import Review
from affineur.types import Columns, Depth, Device, Precision, TaskName

router = APIRouter(prefix="/v1", tags=["model"])


class Limits(BaseModel):
    """The texts and bytes that a request may hold, the tokens of a window, and a text's windows at most."""

    texts: int
    body_bytes: int
    tokens: int
    windows: int


class ModelResponse(BaseModel):
    """The served model. `model` is its version."""

    model: str
    family: str
    task: TaskName
    labels: list[str]
    columns: Columns
    layers: int
    exits: list[int]
    depth: Depth = Field(description="What `adaptive` requests get: `full` with no exit, or once the guard trips.")
    guard: GuardStatus | None
    precision: Precision
    device: Device
    provider: str
    hardware: str
    calibrated: bool
    target_error: float
    review: Review
    cleaning: int = Field(
        description="The version of the rules that clean e-mails, or 0 if texts are read as they are."
    )
    flags_unfamiliar: bool
    sensitive: list[str] = Field(description="The labels that are never automated.")
    checks: Checks | None
    limits: Limits
    rights: list[Right] = Field(description="What the caller's key opens. A server without keys gives all three.")


@router.get("/model")
@needs("any key")
async def model(request: Request) -> ModelResponse:
    """Describe the model, what runs it, and what it promises."""
    classifier = service_of(request).classifier
    held = request.app.state["access"].rights(dict(request.headers.raw))
    manifest = classifier.manifest
    engine = classifier.model
    calibration = classifier.calibration
    depth = classifier.guard.depth("adaptive")
    return ModelResponse(
        model=classifier.version,
        family=manifest.family,
        task=manifest.task,
        labels=classifier.labels,
        columns=manifest.columns,
        layers=engine.layers,
        exits=engine.exits,
        depth=depth,
        guard=classifier.guard.status() if engine.exits else None,
        precision=engine.variant.precision,
        device=classifier.device,
        provider=engine.provider,
        hardware=engine.hardware,
        calibrated=classifier.calibrated,
        target_error=calibration.target_error,
        review=calibration.review[depth],
        cleaning=manifest.cleaning,
        flags_unfamiliar=calibration.novelty_threshold is not None,
        sensitive=calibration.sensitive.labels if calibration.sensitive else [],
        checks=engine.variant.checks,
        limits=Limits(texts=MAX_TEXTS, body_bytes=MAX_BODY_BYTES, tokens=manifest.max_tokens, windows=manifest.windows),
        rights=[right for right in RIGHTS if right in held],
    )
