"""Label Studio's ML backend protocol. Its requests carry API tokens, which are neither read nor logged."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from affineur.api.adapters.label_studio.config import Control, find_control
from affineur.api.adapters.label_studio.events import MIRRORED, Config, Event, StudioTask, mirror
from affineur.api.errors import documented
from affineur.api.limits import MAX_TEXTS
from affineur.api.request_io import answer, read_json, scored, service_of, takes
from affineur.api.rights import needs
from affineur.api.routes.queue import on_queue
from affineur.classifier import Classifier
from affineur.types import Result

FAILURES = documented(409, 413, 415, 422)
router = APIRouter(prefix="/label-studio", tags=["label studio"])


class Setup(BaseModel):
    config: Config = Field(alias="schema")


class PredictRequest(BaseModel):
    tasks: list[StudioTask] = Field(max_length=MAX_TEXTS, fail_fast=True)
    label_config: Config


class Status(BaseModel):
    status: str = "UP"
    model_version: str


class Prediction(BaseModel):
    model_version: str
    score: float = Field(description="The margin, so that uncertainty sampling starts with the most ambiguous text.")
    result: list[dict[str, Any]]


class Predictions(BaseModel):
    results: list[Prediction]


class Receipt(BaseModel):
    recorded: int


@router.get("/health")
@needs("annotate")
async def health(request: Request) -> Status:
    return Status(model_version=service_of(request).classifier.version)


@router.post("/setup", responses=FAILURES, openapi_extra=takes(Setup))
@needs("annotate")
async def setup(request: Request) -> Status:
    """Check that the project's configuration offers the model's labels."""
    body, classifier = await read_json(request, Setup), service_of(request).classifier
    await _control(body.config, classifier)
    return Status(model_version=classifier.version)


@router.post(
    "/predict", response_model=Predictions, responses=FAILURES | documented(429), openapi_extra=takes(PredictRequest)
)
@needs("annotate")
async def predict(request: Request) -> Response:
    """Give each task a prediction, at full depth. One without a text gets an empty result, and comes last."""
    body, classifier = await read_json(request, PredictRequest), service_of(request).classifier
    classifier.task.require_head()
    control = await _control(body.label_config, classifier)
    texts = [control.text(task.data) for task in body.tasks]
    scores = await scored(request, classifier.submit(filter(None, texts)))

    def build() -> object:
        results, version = iter(classifier.results(scores)), {"model_version": classifier.version}
        return {"results": [version | _prediction(control, next(results) if text else None) for text in texts]}

    return await answer(scores, build)


@router.post("/webhook", responses=FAILURES | documented(503), openapi_extra=takes(Event))
@needs("annotate")
async def webhook(request: Request) -> Receipt:
    """Mirror in the queue the annotations that are made, changed or deleted, alone or with their task."""
    event = await read_json(request, Event)
    if event.action not in MIRRORED:
        return Receipt(recorded=0)
    columns = service_of(request).classifier.manifest.columns
    return Receipt(recorded=await on_queue(request, lambda queue: mirror(queue, event, columns)))


async def _control(config: str, classifier: Classifier) -> Control:
    return await asyncio.to_thread(find_control, config, classifier.labels, classifier.manifest.columns)


def _prediction(control: Control, result: Result | None) -> dict[str, Any]:
    if result is None:
        return {"score": 1.0, "result": []}
    labels = [result.label] if result.labels is None else result.labels
    choices = [control.choices[label] for label in labels if label in control.choices]
    region = {"from_name": control.name, "to_name": control.to_name, "type": "choices", "value": {"choices": choices}}
    return {"score": result.margin, "result": [region] if choices else []}
