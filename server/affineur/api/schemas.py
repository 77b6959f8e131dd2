"""The bodies of /v1's requests and responses."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag

from affineur.active.strategies import Strategy
from affineur.api.limits import MAX_TEXTS
from affineur.api.rights import Right
from affineur.bundle import Checks
from affineur.engine.guard import GuardStatus
from affineur.stats.thresholds import Review
from affineur.text.validation import text_problem
from affineur.types import DEFAULT_TOP_K, Columns, Depth, Device, Precision, Ranked, Result, TaskName, Text

EXAMPLES: list[Any] = ["Mon colis devait arriver mardi, toujours rien.", "Bonjour, il y a un souci avec ma commande."]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("The text holds a NUL character")
    return text


def _readable(text: str) -> str:
    if fault := text_problem(text):
        raise ValueError(f"The text {fault}")
    return _without_nul(text)


Readable = Annotated[str, AfterValidator(_readable), Field(json_schema_extra={"minLength": 1, "pattern": r"\S"})]


class Body(BaseModel):
    """A misspelt option is an error, not a default."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Pair(Body):
    text: Readable
    text_pair: Annotated[str, AfterValidator(_without_nul)] | None = None

    def as_text(self) -> Text:
        return (self.text, self.text_pair) if self.text_pair else self.text


def _kind(item: Any) -> str:
    return "<pair>" if isinstance(item, dict | Pair) else "<text>"


Item = Annotated[Annotated[Readable, Tag("<text>")] | Annotated[Pair, Tag("<pair>")], Discriminator(_kind)]
TopK = Annotated[int, Field(ge=1, description="How many of the likeliest labels to list in `top`.")]


class TextsRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": EXAMPLES}]})

    texts: list[Item] = Field(max_length=MAX_TEXTS, fail_fast=True)

    def plain_texts(self) -> list[Text]:
        return [item if isinstance(item, str) else item.as_text() for item in self.texts]


class ClassifyRequest(TextsRequest):
    top_k: TopK = DEFAULT_TOP_K
    depth: Depth = Field("adaptive", description="`full` bypasses the early exits.")


class UncertaintyRequest(TextsRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": EXAMPLES, "k": 1, "strategy": "margin"}]})

    k: int | None = Field(None, ge=1, description="Default: all. Strategies that compare texts need 1,000 at most.")
    strategy: Strategy = "margin"
    top_k: TopK = DEFAULT_TOP_K
    depth: Depth = Field("full", description="An early exit can hide an ambiguous text.")
    seed: int | None = Field(None, ge=0, description="Makes a strategy's random draws repeatable.")


class ClassifyResponse(BaseModel):
    model: str
    calibrated: bool
    results: list[Result]


class UncertaintyResponse(BaseModel):
    model: str
    strategy: Strategy
    ranked: list[Ranked]


class EmbedResponse(BaseModel):
    model: str
    vectors: list[list[float]]
    truncated: list[bool]


class Limits(BaseModel):
    texts: int
    body_bytes: int
    tokens: int


class ModelResponse(BaseModel):
    model: str
    family: str
    task: TaskName
    labels: list[str]
    columns: Columns
    layers: int
    exits: list[int]
    depth: Depth = Field(description="What `adaptive` requests get: `full` with no exit, or once the guard trips.")
    guard: GuardStatus | None
    precision: Precision
    device: Device
    provider: str
    hardware: str
    calibrated: bool
    target_error: float
    review: Review
    checks: Checks | None
    limits: Limits
    rights: list[Right] = Field(description="What the caller's key opens. A server without keys gives all three.")
