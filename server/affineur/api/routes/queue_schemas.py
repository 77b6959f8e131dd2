"""The bodies of /v1/queue's requests and responses."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from affineur.annotation.options import MAX_LEASE, MAX_METADATA, MAX_NAME
from affineur.annotation.records import Answer, Item, Lease, PastAnswer, name_fault, storage_fault
from affineur.api.limits import MAX_TEXTS
from affineur.api.schemas import EXAMPLES, Body, Pair, TextsRequest, TopK
from affineur.api.schemas import Item as TextOrPair
from affineur.files.table import as_json
from affineur.types import DEFAULT_TOP_K

MAX_ANSWERS = 1000  # a request; each one is several statements, during which other annotators wait


def _name(name: str) -> str:
    if fault := name_fault(name):
        raise ValueError(f"It {fault}")
    return name


Name = Annotated[str, AfterValidator(_name), Field(json_schema_extra={"minLength": 1, "maxLength": MAX_NAME})]


class NewItem(Pair):
    id: Name | None = Field(None, description="Default: made from the text.")
    metadata: dict[str, Any] | None = Field(None, description="Comes back with the lease and with the label.")

    @model_validator(mode="after")
    def _storable(self) -> Self:
        if fault := storage_fault(self.as_text()):
            raise ValueError(f"The text {fault}")
        if self.metadata and len(as_json(self.metadata)) > MAX_METADATA:
            raise ValueError(f"The metadata is over {MAX_METADATA:,} characters of JSON")
        return self

    def as_item(self) -> Item:
        return Item(self.as_text(), self.id or "", self.metadata)


class ItemsRequest(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"items": [{"id": "T-1", "text": EXAMPLES[0]}]}]})

    items: list[NewItem] = Field(max_length=MAX_TEXTS, fail_fast=True)


class LeasesRequest(Body):
    annotator: Name
    k: int = Field(10, ge=1, le=MAX_LEASE)
    top_k: TopK = DEFAULT_TOP_K


class GivenLabel(Body):
    """Exactly one of `label`, `none` and `undo`."""

    id: Name
    label: str | list[str] | None = Field(None, description="A list in a multi-label task. Null skips the text.")
    none: bool = Field(False, description="None of the labels fits.")
    undo: bool = Field(False, description="Withdraw this annotator's answers about the text, and lease it to them.")
    replace: bool = Field(False, description="Replace even a label that somebody gave while the text was in hand.")

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        said = sum((self.label is not None, self.none, self.undo))
        if said > 1 or not (said or "label" in self.model_fields_set):
            raise ValueError('Give one of "label", "label": null to skip, "none": true, or "undo": true')
        return self

    def as_answer(self) -> Answer:
        if self.label is None:
            return Answer(self.id, "undo" if self.undo else "none" if self.none else "skip", replace=self.replace)
        labels = (self.label,) if isinstance(self.label, str) else tuple(self.label)
        return Answer(self.id, "label" if labels else "none", labels, replace=self.replace)


class LabelsRequest(Body):
    annotator: Name
    labels: list[GivenLabel] = Field(max_length=MAX_ANSWERS, fail_fast=True)


class ReleasesRequest(Body):
    annotator: Name
    ids: list[Name] = Field(max_length=MAX_ANSWERS, fail_fast=True)


class RenewalsRequest(ReleasesRequest):
    top_k: TopK = DEFAULT_TOP_K


class ErasuresRequest(TextsRequest):
    ids: list[Name] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    texts: list[TextOrPair] = Field([], max_length=MAX_TEXTS, fail_fast=True, description="When their ids are unknown.")


class ItemsResponse(BaseModel):
    ids: list[str]
    added: int = Field(description="New texts.")
    copies: int = Field(description="New ids of a text that was already there.")
    known: int = Field(description="Ids that were already there.")


class LeasesResponse(BaseModel):
    items: list[Lease]


class LabelsResponse(BaseModel):
    recorded: int
    unchanged: int
    superseded: list[str] = Field(description="Kept in the history, but somebody else had labelled the text meanwhile.")
    lost: list[str] = Field(description="Undone, but not leased again: somebody else holds or has labelled the text.")


class ReleasesResponse(BaseModel):
    released: int


class ErasuresResponse(BaseModel):
    erased: int
    remains: list[str] = Field(description="Where a text may still be, and what to do about it.")


class HistoryResponse(BaseModel):
    answers: list[PastAnswer]
