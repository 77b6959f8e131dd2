"""Text Embeddings Inference's `/predict`: its inputs, its answers and its errors."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError

from affineur.api.adapters.label_scores import LabelScore, label_scores
from affineur.api.errors import documented, explain
from affineur.api.limits import MAX_TEXTS
from affineur.api.request_io import read_json, service_of, takes
from affineur.api.rights import needs
from affineur.api.schemas import EXAMPLES
from affineur.errors import AffineurError, InputError, OverloadedError
from affineur.text.validation import text_problem
from affineur.types import Text, TruncationSide, halves

ErrorType = Literal["Empty", "Validation", "Tokenizer", "Backend", "Overloaded"]
STATUSES: dict[ErrorType, int] = {"Empty": 400, "Validation": 422, "Tokenizer": 422, "Backend": 424, "Overloaded": 429}

router = APIRouter(tags=["adapters"])

Halves = Annotated[list[str], Field(min_length=1, max_length=2, fail_fast=True)]


def _shape(inputs: Any) -> str:
    if not isinstance(inputs, list):
        return "<text>"
    return "<batch>" if inputs and isinstance(inputs[0], list) else "<pair>"


class TeiRequest(BaseModel):
    model_config = ConfigDict(strict=True, json_schema_extra={"examples": [{"inputs": EXAMPLES[0]}]})

    inputs: Annotated[
        Annotated[str, Tag("<text>")]
        | Annotated[Halves, Tag("<pair>")]
        | Annotated[list[Halves], Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True), Tag("<batch>")],
        Discriminator(_shape),
    ] = Field(description="A text, one pair `[a, b]`, or a batch `[[a], [b, c]]`.")
    truncate: bool | None = Field(None, description="Default: true.")
    truncation_direction: Literal["Left", "Right", "left", "right"] | None = Field(
        None, description="Default: the bundle's own."
    )
    raw_scores: bool = False


class TeiError(BaseModel):
    error: str
    error_type: ErrorType


@router.post(
    "/predict",
    response_model=list[LabelScore] | list[list[LabelScore]],
    responses={status: {"model": TeiError} for status in (*STATUSES.values(), 413)} | documented(415),
    openapi_extra=takes(TeiRequest),
)
@needs("classify")
async def predict(request: Request) -> Response:
    """List every label from the likeliest: one list for a text or a pair, a list of lists for a batch."""
    try:
        return await _predict(request)
    except ValidationError as error:
        malformed = error.errors()[0]["type"] == "json_invalid"
        return _refusal("Validation", explain(error).detail, 400 if malformed else None)
    except InputError as error:  # a 413 if the body or the answer is too large
        return _refusal("Validation", str(error), explain(error).status)
    except AffineurError as error:
        return _refusal("Overloaded" if isinstance(error, OverloadedError) else "Backend", explain(error).detail)


async def _predict(request: Request) -> Response:
    body = await read_json(request, TeiRequest)
    batch = _shape(body.inputs) == "<batch>"
    entries: list[Any] = list(body.inputs) if batch else [body.inputs]
    texts: list[Text] = [each if isinstance(each, str) else tuple(each) if each[1:] else each[0] for each in entries]
    for at, text in enumerate(texts):
        if fault := text_problem(text):
            return _refusal("Empty", f"Text {at} of `inputs` {fault}.")
        if any("\0" in half for half in halves(text)):
            return _refusal("Tokenizer", f"Text {at} of `inputs` holds a NUL character.")
    side: TruncationSide | None = None
    if body.truncation_direction:
        side = "left" if body.truncation_direction.lower() == "left" else "right"
    function: Literal["none"] | None = "none" if body.raw_scores else None
    classifier = service_of(request).classifier
    truncate = body.truncate is not False
    return await label_scores(
        request, classifier, texts, function, nested=batch, truncate=truncate, truncation_side=side
    )


def _refusal(kind: ErrorType, detail: str, status: int | None = None) -> Response:
    headers = {"Retry-After": "1"} if kind == "Overloaded" else None
    return JSONResponse({"error": detail, "error_type": kind}, status or STATUSES[kind], headers)
