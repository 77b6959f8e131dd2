"""The vectors of texts."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from affineur.api.bodies import JsonRoute
from affineur.api.errors import MODEL_ERRORS
from affineur.api.fields import TextsRequest, plain_texts
from affineur.api.request_io import json_response, service_of, wait_for_scores
from affineur.api.rights import needs

router = APIRouter(prefix="/v1", tags=["model"], route_class=JsonRoute)


class EmbedResponse(BaseModel):
    """A vector for each text, in order, and whether the text was longer than the model reads."""

    model: str
    vectors: list[list[float]]
    truncated: list[bool]


@router.post("/embed", response_model=EmbedResponse, responses=MODEL_ERRORS)
@needs("classify")
async def embed(request: Request, body: TextsRequest) -> Response:
    """Return the last layer's [CLS] vector of each text."""
    classifier = service_of(request).classifier
    texts = plain_texts(body.texts, classifier.manifest.columns)
    scores = await wait_for_scores(request, classifier.submit(texts, vectors=True))
    vectors: object = [] if scores.vectors is None else scores.vectors  # None if there was no text
    answer = {"model": classifier.version, "vectors": vectors, "truncated": scores.truncated}
    return await json_response(scores, lambda: answer)
