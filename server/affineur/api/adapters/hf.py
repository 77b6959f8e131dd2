"""The text-classification task of Hugging Face's Inference API, as `huggingface_hub.InferenceClient` calls it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from affineur.api.adapters.label_scores import LabelScore, label_scores
from affineur.api.bodies import JsonRoute
from affineur.api.errors import MODEL_ERRORS
from affineur.api.fields import EXAMPLES, GivenText, plain_texts
from affineur.api.limits import MAX_TEXTS
from affineur.api.request_io import service_of
from affineur.api.rights import needs

router = APIRouter(tags=["adapters"], route_class=JsonRoute)


class Parameters(BaseModel):
    """A function other than the task's own is applied to the logits of full depth."""

    model_config = ConfigDict(strict=True)

    top_k: int | None = Field(default=None, ge=1, description="Default: every label.")
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None


class InferenceRequest(BaseModel):
    """One text or pair, or a list of them."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": EXAMPLES[0]}]})

    inputs: Annotated[
        Annotated[GivenText, Tag("<one>")]
        | Annotated[list[GivenText], Field(max_length=MAX_TEXTS, fail_fast=True), Tag("<list>")],
        Discriminator(lambda inputs: "<list>" if isinstance(inputs, list) else "<one>"),
    ]
    parameters: Parameters | None = None


@router.post("/hf", response_model=list[list[LabelScore]], responses=MODEL_ERRORS)
@needs("classify")
async def text_classification(request: Request, body: InferenceRequest) -> Response:
    """For each text, list the labels from the likeliest."""
    inputs = body.inputs if isinstance(body.inputs, list) else [body.inputs]
    texts = plain_texts(inputs, service_of(request).classifier.manifest.columns)
    parameters = body.parameters or Parameters()
    return await label_scores(request, texts, function=parameters.function_to_apply, top_k=parameters.top_k)
