"""The fields that several routes' requests share: texts, pairs and names."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Discriminator, Field, Tag

from affineur.annotation.options import MAX_NAME
from affineur.annotation.records import name_problem
from affineur.api.bodies import StrictRequest
from affineur.api.limits import MAX_TEXTS
from affineur.text.validation import text_problem
from affineur.types import Text

EXAMPLES: list[Any] = ["Mon colis devait arriver mardi, toujours rien.", "Bonjour, il y a un souci avec ma commande."]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("The text holds a NUL character")
    return text


def _readable(text: str) -> str:
    if problem := text_problem(text):
        raise ValueError(f"The text {problem}")
    return _without_nul(text)


def _valid_name(name: str) -> str:
    if problem := name_problem(name):
        raise ValueError(f"It {problem}")
    return name


Readable = Annotated[str, AfterValidator(_readable), Field(json_schema_extra={"minLength": 1, "pattern": r"\S"})]
Name = Annotated[str, AfterValidator(_valid_name), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_NAME})]
"""An id, an annotator or a label."""
TopK = Annotated[int, Field(ge=1, description="How many of the likeliest labels to list in `top`.")]


class Pair(StrictRequest):
    """A text, with a second one if the model was trained on pairs."""

    text: Readable
    text_pair: Annotated[str, AfterValidator(_without_nul)] | None = None

    def as_text(self) -> Text:
        """Return it as the classifier takes it."""
        return (self.text, self.text_pair) if self.text_pair else self.text


def _text_or_pair(value: Any) -> str:
    return "<pair>" if isinstance(value, dict | Pair) else "<text>"


TextOrPair = Annotated[
    Annotated[Readable, Tag("<text>")] | Annotated[Pair, Tag("<pair>")], Discriminator(_text_or_pair)
]


class TextsRequest(StrictRequest):
    """Texts for the model: strings, or pairs."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": EXAMPLES}]})

    texts: list[TextOrPair] = Field(max_length=MAX_TEXTS, fail_fast=True)


def plain_texts(texts: Iterable[str | Pair]) -> list[Text]:
    """Return a request's texts as the classifier takes them."""
    return [text if isinstance(text, str) else text.as_text() for text in texts]
