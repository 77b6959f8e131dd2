"""The text-classification task of Hugging Face's Inference API, as `huggingface_hub.InferenceClient` calls it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from affineur.api.adapters.label_scores import LabelScore, label_scores
from affineur.api.errors import documented
from affineur.api.limits import MAX_TEXTS
from affineur.api.request_io import read_json, service_of, takes
from affineur.api.rights import needs
from affineur.api.schemas import EXAMPLES, Item

router = APIRouter(tags=["adapters"])


class Parameters(BaseModel):
    model_config = ConfigDict(strict=True)

    top_k: int | None = Field(default=None, ge=1, description="Default: every label.")
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class InferenceRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": EXAMPLES[0]}]})

    inputs: Annotated[
        Annotated[Item, Tag("<one>")]
        | Annotated[list[Item], Field(max_length=MAX_TEXTS, fail_fast=True), Tag("<list>")],
        Discriminator(lambda inputs: "<list>" if isinstance(inputs, list) else "<one>"),
    ]
    parameters: Parameters | None = None


@router.post(
    "/hf",
    response_model=list[list[LabelScore]],
    responses=documented(409, 413, 415, 422, 429),
    openapi_extra=takes(InferenceRequest),
)
@needs("classify")
async def text_classification(request: Request) -> Response:
    """For each text, list the labels from the likeliest."""
    body = await read_json(request, InferenceRequest)
    items, parameters = body.inputs if isinstance(body.inputs, list) else [body.inputs], body.parameters or Parameters()
    texts = [item if isinstance(item, str) else item.as_text() for item in items]
    classifier = service_of(request).classifier
    return await label_scores(request, classifier, texts, parameters.function_to_apply, parameters.top_k)
