"""The fields that several routes' requests share: texts, with their subjects and pairs, and names."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Discriminator, Field, Tag, ValidationInfo, field_validator

from affineur.annotation.options import MAX_NAME
from affineur.annotation.records import name_problem
from affineur.api.bodies import StrictRequest
from affineur.api.limits import MAX_TEXTS
from affineur.files.subject import BODY, SUBJECT, arrange, arrangement, join
from affineur.text.validation import text_problem
from affineur.types import Columns, Text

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
WithoutNul = Annotated[str, AfterValidator(_without_nul)]
Name = Annotated[str, AfterValidator(_valid_name), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_NAME})]
"""An id, an annotator or a label."""
TopK = Annotated[int, Field(ge=1, description="How many of the likeliest labels to list in `top`.")]


class TextFields(StrictRequest):
    """A text, with its subject if it has one, and a second text if the model was trained on pairs."""

    subject: WithoutNul | None = Field(None, description="An e-mail's subject, or a ticket's title.")
    text: WithoutNul = Field(description="It may be blank only if there is a subject.")
    text_pair: WithoutNul | None = None

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str, info: ValidationInfo) -> str:
        _readable(join([info.data.get("subject") or "", text]))
        return text

    def as_text(self, trained_on: Columns) -> Text:
        """Return it as a model that was trained on these columns takes it."""
        subject = self.subject or ""
        if self.text_pair:
            return join([subject, self.text]), self.text_pair
        return arrange({SUBJECT: subject, BODY: self.text}, arrangement(trained_on))


def _string_or_fields(value: Any) -> str:
    return "<fields>" if isinstance(value, dict | TextFields) else "<text>"


GivenText = Annotated[
    Annotated[Readable, Tag("<text>")] | Annotated[TextFields, Tag("<fields>")], Discriminator(_string_or_fields)
]


class TextsRequest(StrictRequest):
    """Texts for the model: strings, or objects that may add a subject or a second text."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": EXAMPLES}]})

    texts: list[GivenText] = Field(max_length=MAX_TEXTS, fail_fast=True)


def plain_texts(texts: Iterable[str | TextFields], trained_on: Columns) -> list[Text]:
    """Return a request's texts as a model that was trained on these columns takes them."""
    return [text if isinstance(text, str) else text.as_text(trained_on) for text in texts]
