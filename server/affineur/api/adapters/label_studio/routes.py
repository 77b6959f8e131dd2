"""Label Studio's ML backend protocol. Its requests carry API tokens, which are neither read nor logged."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from affineur.api.adapters.label_studio.config import Control, find_control
from affineur.api.adapters.label_studio.events import MIRRORED, Config, Event, StudioTask, mirror
from affineur.api.bodies import JsonRoute
from affineur.api.errors import BODY_ERRORS, MODEL_ERRORS, documented
from affineur.api.limits import MAX_TEXTS
from affineur.api.request_io import json_response, queue_of, service_of, wait_for_scores
from affineur.api.rights import needs
from affineur.classifier import Classifier
from affineur.types import Result

router = APIRouter(prefix="/label-studio", tags=["label studio"], route_class=JsonRoute)


class Setup(BaseModel):
    """What Label Studio sends when a project connects."""

    config: Config = Field(alias="schema")


class PredictRequest(BaseModel):
    """Tasks to classify, with their project's labelling configuration."""

    tasks: list[StudioTask] = Field(max_length=MAX_TEXTS, fail_fast=True)
    label_config: Config


class Status(BaseModel):
    """The backend is up, and serves this version."""

    status: str = "UP"
    model_version: str


class Prediction(BaseModel):
    """The model's choices for one task, in the shape of an annotation."""

    model_version: str
    score: float = Field(description="The margin, so that uncertainty sampling starts with the most ambiguous text.")
    result: list[dict[str, Any]]


class Predictions(BaseModel):
    """A prediction for each task, in order."""

    results: list[Prediction]


class WebhookResponse(BaseModel):
    """How many labels the event stored or withdrew."""

    recorded: int


@router.get("/health")
@needs("annotate")
async def health(request: Request) -> Status:
    """Give the model's version."""
    return Status(model_version=service_of(request).classifier.version)


@router.post("/setup", responses=BODY_ERRORS | documented(409))
@needs("annotate")
async def setup(request: Request, body: Setup) -> Status:
    """Check that the project's configuration offers the model's labels."""
    classifier = service_of(request).classifier
    await _control(body.config, classifier)
    return Status(model_version=classifier.version)


@router.post("/predict", response_model=Predictions, responses=MODEL_ERRORS)
@needs("annotate")
async def predict(request: Request, body: PredictRequest) -> Response:
    """Give each task a prediction, at full depth. One without a text gets an empty result, and comes last."""
    classifier = service_of(request).classifier
    classifier.task.require_head()
    control = await _control(body.label_config, classifier)
    texts = [control.text(task.data) for task in body.tasks]
    scores = await wait_for_scores(request, classifier.submit([text for text in texts if text]))

    def build() -> object:
        # Somebody chose these tasks, so they are not live traffic: they are neither counted nor collected.
        results = iter(classifier.postprocessor.results(scores, top_k=1))
        predictions = [_prediction(control, next(results) if text else None) for text in texts]
        return {"results": [{"model_version": classifier.version, **prediction} for prediction in predictions]}

    return await json_response(scores, build)


@router.post("/webhook", responses=BODY_ERRORS | documented(409, 503))
@needs("annotate")
def webhook(request: Request, event: Event) -> WebhookResponse:
    """Mirror in the queue the annotations that are made, changed or deleted, alone or with their task."""
    if event.action not in MIRRORED:
        return WebhookResponse(recorded=0)
    columns = service_of(request).classifier.manifest.columns
    return WebhookResponse(recorded=mirror(queue_of(request), event, columns))


async def _control(config: str, classifier: Classifier) -> Control:
    return await asyncio.to_thread(find_control, config, classifier.labels, classifier.manifest.columns)


def _prediction(control: Control, result: Result | None) -> dict[str, Any]:
    if result is None:
        return {"score": 1.0, "result": []}
    labels = [result.label] if result.labels is None else result.labels
    choices = [control.choices[label] for label in labels if label in control.choices]
    region = {"from_name": control.name, "to_name": control.to_name, "type": "choices", "value": {"choices": choices}}
    return {"score": result.margin, "result": [region] if choices else []}
