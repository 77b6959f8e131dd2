"""Classification, ranking and vectors."""

from functools import partial

from fastapi import APIRouter, Request, Response

from affineur.api import schemas
from affineur.api.encoding import check_scores, in_parts
from affineur.api.errors import documented
from affineur.api.limits import MAX_BODY_BYTES, MAX_TEXTS
from affineur.api.request_io import answer, read_json, scored, service_of, takes
from affineur.api.rights import RIGHTS, needs

router = APIRouter(prefix="/v1", tags=["model"])
FAILURES = documented(409, 413, 415, 422, 429)


@router.post(
    "/classify",
    response_model=schemas.ClassifyResponse,
    responses=FAILURES,
    openapi_extra=takes(schemas.ClassifyRequest),
)
@needs("classify")
async def classify(request: Request) -> Response:
    """Give each text a label, calibrated probabilities, and whether a person should look at it."""
    body = await read_json(request, schemas.ClassifyRequest)
    classifier = service_of(request).classifier
    texts = body.plain_texts()
    classifier.task.require_head()
    check_scores(len(texts), body.top_k, len(classifier.labels))
    scores = await scored(request, classifier.submit(texts, body.depth))

    def build() -> object:
        results = in_parts(partial(classifier.results, top_k=body.top_k), scores)
        return {"model": classifier.version, "calibrated": classifier.calibrated, "results": results}

    return await answer(scores, build)


@router.post(
    "/uncertainty",
    response_model=schemas.UncertaintyResponse,
    responses=FAILURES,
    openapi_extra=takes(schemas.UncertaintyRequest),
)
@needs("classify")
async def uncertainty(request: Request) -> Response:
    """Rank texts, starting with the one most worth labelling."""
    body = await read_json(request, schemas.UncertaintyRequest)
    classifier = service_of(request).classifier
    texts = body.plain_texts()
    check_scores(min(len(texts), body.k or len(texts)), body.top_k, len(classifier.labels))
    scores = await scored(request, classifier.submit_ranking(texts, body.k, body.strategy, body.depth))
    head = {"model": classifier.version, "strategy": body.strategy}
    return await answer(
        scores, lambda: head | {"ranked": classifier.ranked(scores, body.k, body.strategy, body.top_k, body.seed)}
    )


@router.post(
    "/embed", response_model=schemas.EmbedResponse, responses=FAILURES, openapi_extra=takes(schemas.TextsRequest)
)
@needs("classify")
async def embed(request: Request) -> Response:
    """Return the last layer's [CLS] vector of each text."""
    body = await read_json(request, schemas.TextsRequest)
    classifier = service_of(request).classifier
    scores = await scored(request, classifier.submit(body.plain_texts(), vectors=True))
    vectors: object = [] if scores.vectors is None else scores.vectors
    return await answer(
        scores, lambda: {"model": classifier.version, "vectors": vectors, "truncated": scores.truncated}
    )


@router.get("/model")
@needs("any key")
async def model(request: Request) -> schemas.ModelResponse:
    """Describe the model, what runs it, and what it promises."""
    classifier = service_of(request).classifier
    held = request.app.state.access.rights(dict(request.headers.raw))
    manifest, engine = classifier.manifest, classifier.model
    depth = classifier.guard.depth("adaptive")
    return schemas.ModelResponse(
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
        target_error=classifier.calibration.target_error,
        review=classifier.calibration.review[depth],
        checks=engine.variant.checks,
        limits=schemas.Limits(texts=MAX_TEXTS, body_bytes=MAX_BODY_BYTES, tokens=manifest.max_tokens),
        rights=[right for right in RIGHTS if right in held],
    )
