"""Text Embeddings Inference's `/predict`: its inputs, its answers and its errors."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError
from starlette.exceptions import HTTPException

from affineur.api.adapters.label_scores import LabelScore, label_scores
from affineur.api.bodies import Handler, JsonRoute
from affineur.api.errors import documented, explain
from affineur.api.fields import EXAMPLES
from affineur.api.limits import MAX_TEXTS
from affineur.api.rights import needs
from affineur.errors import AffineurError, InputError, OverloadedError
from affineur.text.validation import text_problem
from affineur.types import Text, TruncationSide, halves

ErrorType = Literal["Empty", "Validation", "Tokenizer", "Backend", "Overloaded"]
STATUSES: dict[ErrorType, int] = {"Empty": 400, "Validation": 422, "Tokenizer": 422, "Backend": 424, "Overloaded": 429}
SIDES: dict[str | None, TruncationSide] = {"Left": "left", "left": "left", "Right": "right", "right": "right"}

Halves = Annotated[list[str], Field(min_length=1, max_length=2, fail_fast=True)]


def _shape(inputs: Any) -> str:
    if not isinstance(inputs, list):
        return "<text>"
    return "<batch>" if inputs and isinstance(inputs[0], list) else "<pair>"


class TeiRequest(BaseModel):
    """A text, a pair or a batch, and how to score it."""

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
    """An error, in Text Embeddings Inference's shape."""

    error: str
    error_type: ErrorType


class _TeiRoute(JsonRoute):
    """A route that answers errors in Text Embeddings Inference's shape, those of its body included."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def translate_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except ValidationError as error:
                malformed = error.errors()[0]["type"] == "json_invalid"
                return _refusal("Validation", explain(error).detail, 400 if malformed else None)
            except HTTPException as error:
                if error.status_code != 413:
                    raise
                return _refusal("Validation", explain(error).detail, 413)
            except InputError as error:  # a 413 if the answer would be too large
                return _refusal("Validation", str(error), explain(error).status)
            except OverloadedError as error:
                return _refusal("Overloaded", str(error))
            except AffineurError as error:
                return _refusal("Backend", explain(error).detail)

        return translate_errors


router = APIRouter(tags=["adapters"], route_class=_TeiRoute)


@router.post(
    "/predict",
    response_model=list[LabelScore] | list[list[LabelScore]],
    responses={status: {"model": TeiError} for status in (*STATUSES.values(), 413)} | documented(415),
)
@needs("classify")
async def predict(request: Request, body: TeiRequest) -> Response:
    """List every label from the likeliest: one list for a text or a pair, a list of lists for a batch."""
    is_batch = _shape(body.inputs) == "<batch>"
    entries: list[Any] = list(body.inputs) if is_batch else [body.inputs]
    texts = [_as_text(entry) for entry in entries]
    for number, text in enumerate(texts):
        if problem := text_problem(text):
            return _refusal("Empty", f"Text {number} of `inputs` {problem}.")
        if any("\0" in half for half in halves(text)):
            return _refusal("Tokenizer", f"Text {number} of `inputs` holds a NUL character.")
    return await label_scores(
        request,
        texts,
        function="none" if body.raw_scores else None,
        nested=is_batch,
        truncate=body.truncate is not False,
        truncation_side=SIDES.get(body.truncation_direction),
    )


def _as_text(entry: str | list[str]) -> Text:
    if isinstance(entry, str):
        return entry
    return entry[0] if len(entry) == 1 else (entry[0], entry[1])


def _refusal(kind: ErrorType, detail: str, status: int | None = None) -> Response:
    headers = {"Retry-After": "1"} if kind == "Overloaded" else None
    return JSONResponse({"error": detail, "error_type": kind}, status or STATUSES[kind], headers)
