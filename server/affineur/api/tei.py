"""Text Embeddings Inference's `/predict`: its inputs, its answers and its errors."""

import asyncio
import bisect
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError
from starlette.requests import ClientDisconnect

from affineur.api.exchange import read_json, takes
from affineur.api.predictions import LabelScore, label_scores
from affineur.api.problems import documented, explain
from affineur.api.rights import needs
from affineur.api.schemas import EXAMPLES
from affineur.api.service import service_of
from affineur.api.settings import MAX_TEXTS
from affineur.classifier import Classifier
from affineur.errors import AffineurError, InputError, OverloadedError
from affineur.texts import Text, characters, halves, text_fault

ErrorType = Literal["Empty", "Validation", "Tokenizer", "Backend", "Overloaded"]
STATUSES: dict[ErrorType, int] = {"Empty": 400, "Validation": 422, "Tokenizer": 422, "Backend": 424, "Overloaded": 429}
TOKENS_PER_CHARACTER = 5  # at most: four bytes, and a word's mark
CHARACTERS_PER_TOKEN = 64  # more than any text worth reading has
FIRST_WORD_IN_PART = re.compile(r"^\S{0,30}\s")
LAST_WORD_IN_PART = re.compile(r"\s\S{0,30}\Z")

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
        if fault := text_fault(text):
            return _refusal("Empty", f"Text {at} of `inputs` {fault}.")
        if any("\0" in half for half in halves(text)):
            return _refusal("Tokenizer", f"Text {at} of `inputs` holds a NUL character.")
    loaded, truncate = service_of(request).loaded, body.truncate is not False
    own_side = loaded.classifier.manifest.truncation_side
    side = (body.truncation_direction or own_side).lower()
    if truncate and side != own_side:
        for at, text in enumerate(texts):
            if (characters(text) + 1) * TOKENS_PER_CHARACTER > loaded.classifier.manifest.max_tokens:
                texts[at] = await asyncio.to_thread(_truncated, loaded.classifier, text, side)
                if await request.is_disconnected():
                    raise ClientDisconnect
    function: Literal["none"] | None = "none" if body.raw_scores else None
    return await label_scores(request, loaded, texts, function, nested=batch, truncate=truncate)


def _truncated(classifier: Classifier, text: Text, side: str) -> Text:
    """Cut whole words from one side until the model can read the rest. The longer half of a pair is cut first."""

    def cut(half: str, size: int) -> str:
        if len(half) <= size:
            return half
        return FIRST_WORD_IN_PART.sub("", half[-size:]) if side == "left" else LAST_WORD_IN_PART.sub("", half[:size])

    def kept(size: int) -> Text:
        return cut(text, size) if isinstance(text, str) else (cut(text[0], size), cut(text[1], size))

    def overflows(size: int) -> bool:
        return bool(classifier.model.tokenizer.encode([kept(size)])[1][0])

    longest = min(characters(text), classifier.manifest.max_tokens * CHARACTERS_PER_TOKEN)
    return kept(bisect.bisect(range(1, longest), False, key=overflows) if overflows(longest) else longest)


def _refusal(kind: ErrorType, detail: str, status: int | None = None) -> Response:
    headers = {"Retry-After": "1"} if kind == "Overloaded" else None
    return JSONResponse({"error": detail, "error_type": kind}, status or STATUSES[kind], headers)
