"""Ranking texts by how much a label would teach."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from affineur.active.strategies import Strategy
from affineur.api.bodies import JsonRoute
from affineur.api.encoding import check_scores
from affineur.api.errors import MODEL_ERRORS
from affineur.api.fields import EXAMPLES, TextsRequest, TopK, plain_texts
from affineur.api.request_io import json_response, service_of, wait_for_scores
from affineur.api.rights import needs
from affineur.types import DEFAULT_TOP_K, Depth, Ranked

router = APIRouter(prefix="/v1", tags=["model"], route_class=JsonRoute)


class UncertaintyRequest(TextsRequest):
    """Unlabelled texts, and how to choose among them."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": EXAMPLES, "k": 1, "strategy": "margin"}]})

    k: int | None = Field(None, ge=1, description="Default: all. Strategies that compare texts need 1,000 at most.")
    strategy: Strategy = "margin"
    top_k: TopK = DEFAULT_TOP_K
    depth: Depth = Field("full", description="An early exit can hide an ambiguous text.")
    seed: int | None = Field(None, ge=0, description="Makes a strategy's random draws repeatable.")


class UncertaintyResponse(BaseModel):
    """The chosen texts' results, from the one most worth labelling."""

    model: str
    strategy: Strategy
    ranked: list[Ranked]


@router.post("/uncertainty", response_model=UncertaintyResponse, responses=MODEL_ERRORS)
@needs("classify")
async def uncertainty(request: Request, body: UncertaintyRequest) -> Response:
    """Rank texts, starting with the one most worth labelling."""
    classifier = service_of(request).classifier
    texts = plain_texts(body.texts, classifier.manifest.columns)
    listed = min(len(texts), body.k or len(texts))
    check_scores(listed, body.top_k, len(classifier.labels))
    scores = await wait_for_scores(request, classifier.submit_ranking(texts, body.k, body.strategy, body.depth))

    def build() -> object:
        ranked = classifier.ranked(scores, k=body.k, strategy=body.strategy, top_k=body.top_k, seed=body.seed)
        return {"model": classifier.version, "strategy": body.strategy, "ranked": ranked}

    return await json_response(scores, build)
