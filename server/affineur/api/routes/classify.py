"""Classifying texts."""

from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from affineur.api.bodies import JsonRoute
from affineur.api.encoding import check_scores, in_parts
from affineur.api.errors import MODEL_ERRORS
from affineur.api.fields import TextsRequest, TopK, plain_texts
from affineur.api.request_io import json_response, service_of, wait_for_scores
from affineur.api.rights import needs
from affineur.types import DEFAULT_TOP_K, Depth, Result

router = APIRouter(prefix="/v1", tags=["model"], route_class=JsonRoute)


class ClassifyRequest(TextsRequest):
    """Texts to classify."""

    top_k: TopK = DEFAULT_TOP_K
    depth: Depth = Field("adaptive", description="`full` bypasses the early exits.")


class ClassifyResponse(BaseModel):
    """A result for each text, in order, and the version of the model that gave them."""

    model: str
    calibrated: bool
    results: list[Result]


@router.post("/classify", response_model=ClassifyResponse, responses=MODEL_ERRORS)
@needs("classify")
async def classify(request: Request, body: ClassifyRequest) -> Response:
    """Give each text a label, calibrated probabilities, and whether a person should look at it."""
    classifier = service_of(request).classifier
    classifier.task.require_head()
    check_scores(len(body.texts), body.top_k, len(classifier.labels))
    texts = plain_texts(body.texts, classifier.manifest.columns)
    scores = await wait_for_scores(request, classifier.submit(texts, body.depth))

    def build() -> object:
        results = in_parts(partial(classifier.results, top_k=body.top_k), scores)
        return {"model": classifier.version, "calibrated": classifier.calibrated, "results": results}

    return await json_response(scores, build)
