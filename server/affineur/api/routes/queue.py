"""The annotation queue. Each route stands under the bodies that it takes and gives."""

import itertools
from typing import Any, Self

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from affineur.annotation.options import MAX_LEASE, MAX_METADATA
from affineur.annotation.records import Answer, Item, Lease, Origin, PastAnswer, Renewal, Stats, storage_problem
from affineur.api.bodies import JsonRoute, StrictRequest
from affineur.api.errors import BODY_ERRORS, documented
from affineur.api.fields import EXAMPLES, GivenText, Name, TextFields, TextsRequest, TopK, plain_texts
from affineur.api.limits import MAX_ANSWERS, MAX_TEXTS
from affineur.api.request_io import queue_of, service_of
from affineur.api.rights import needs
from affineur.files.subject import ARRANGEMENTS
from affineur.files.table import as_json
from affineur.types import DEFAULT_TOP_K, Columns

JSON_LINES = "application/x-ndjson"

router = APIRouter(prefix="/v1/queue", tags=["queue"], responses=documented(409, 503), route_class=JsonRoute)


class NewItem(TextFields):
    """A text for the queue."""

    id: Name | None = Field(None, description="Default: made from the text.")
    metadata: dict[str, Any] | None = Field(None, description="Comes back with the lease and with the label.")

    @model_validator(mode="after")
    def _storable(self) -> Self:
        if problem := storage_problem(self.as_text(Columns())):
            raise ValueError(f"The text {problem}")
        if self.metadata and len(as_json(self.metadata)) > MAX_METADATA:
            raise ValueError(f"The metadata is over {MAX_METADATA:,} characters of JSON")
        return self

    def as_item(self, trained_on: Columns) -> Item:
        """Return it as the queue of a model that was trained on these columns takes it."""
        return Item(self.as_text(trained_on), self.id or "", self.metadata)


class ItemsRequest(StrictRequest):
    """Texts to add to the queue."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"items": [{"id": "T-1", "text": EXAMPLES[0]}]}]})

    items: list[NewItem] = Field(max_length=MAX_TEXTS, fail_fast=True)


class ItemsResponse(BaseModel):
    """The id of each item, in order, and what became of the items."""

    ids: list[str]
    added: int = Field(description="New texts.")
    copies: int = Field(description="New ids of a text that was already there.")
    known: int = Field(description="Ids that were already there.")


@router.post("/items", responses=BODY_ERRORS | documented(429))
@needs("annotate")
def add_items(request: Request, body: ItemsRequest) -> ItemsResponse:
    """Add texts to the pool: all of them, or none. Sending them again changes nothing."""
    trained_on = service_of(request).classifier.manifest.columns
    ids, intake = queue_of(request).add([item.as_item(trained_on) for item in body.items])
    return ItemsResponse(ids=ids, added=intake.added, copies=intake.copies, known=intake.known)


class LeasesRequest(StrictRequest):
    """Who wants texts, and how many."""

    annotator: Name
    k: int = Field(10, ge=1, le=MAX_LEASE)
    top_k: TopK = DEFAULT_TOP_K


class LeasesResponse(BaseModel):
    """The leased texts. There may be fewer than were asked for, or none."""

    items: list[Lease]


@router.post("/leases", responses=BODY_ERRORS | documented(429))
@needs("annotate")
async def lease(request: Request, body: LeasesRequest) -> LeasesResponse:
    """Take the texts most worth labelling. Nobody else gets them until they expire."""
    queue = await run_in_threadpool(queue_of, request)
    leased = await run_in_threadpool(queue.lease, body.annotator, body.k, body.top_k)
    if await request.is_disconnected():  # nobody would know of these leases, so they would last until they expire
        await run_in_threadpool(queue.release, body.annotator, [each.id for each in leased])
        raise ClientDisconnect
    return LeasesResponse(items=leased)


class ReleasesRequest(StrictRequest):
    """Texts that an annotator holds."""

    annotator: Name
    ids: list[Name] = Field(max_length=MAX_ANSWERS, fail_fast=True)


class RenewalsRequest(ReleasesRequest):
    """Texts that an annotator wants to keep."""

    top_k: TopK = DEFAULT_TOP_K


class ReleasesResponse(BaseModel):
    """How many texts were given back."""

    released: int


@router.post("/renewals", responses=BODY_ERRORS)
@needs("annotate")
def renew(request: Request, body: RenewalsRequest) -> Renewal:
    """Keep texts for longer. A lease that has run out starts again, unless its text has gone to somebody else."""
    return queue_of(request).renew(body.annotator, body.ids, body.top_k)


@router.post("/releases", responses=BODY_ERRORS)
@needs("annotate")
def release(request: Request, body: ReleasesRequest) -> ReleasesResponse:
    """Give texts back before their leases expire."""
    return ReleasesResponse(released=queue_of(request).release(body.annotator, body.ids))


class GivenLabel(StrictRequest):
    """Exactly one of `label`, `none` and `undo`."""

    id: Name
    label: str | list[str] | None = Field(None, description="A list in a multi-label task. Null skips the text.")
    none: bool = Field(False, description="None of the labels fits.")
    undo: bool = Field(False, description="Withdraw this annotator's answers about the text, and lease it to them.")
    replace: bool = Field(False, description="Replace even a label that somebody gave while the text was in hand.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        given = [self.label is not None, self.none, self.undo].count(True)
        skips = not given and "label" in self.model_fields_set
        if given != 1 and not skips:
            raise ValueError('Give one of "label", "label": null to skip, "none": true, or "undo": true')
        return self

    def as_answer(self) -> Answer:
        """Return it as the queue takes it. An empty list of labels means "none of these"."""
        if self.undo:
            return Answer(self.id, "undo", replace=self.replace)
        if self.none or self.label == []:
            return Answer(self.id, "none", replace=self.replace)
        if self.label is None:
            return Answer(self.id, "skip", replace=self.replace)
        labels = (self.label,) if isinstance(self.label, str) else tuple(self.label)
        return Answer(self.id, "label", labels, replace=self.replace)


class LabelsRequest(StrictRequest):
    """One annotator's answers."""

    annotator: Name
    labels: list[GivenLabel] = Field(max_length=MAX_ANSWERS, fail_fast=True)


class LabelsResponse(BaseModel):
    """What became of the answers. One is `unchanged` if the queue had it already."""

    recorded: int
    unchanged: int
    superseded: list[str] = Field(description="Kept in the history, but somebody else had labelled the text meanwhile.")
    lost: list[str] = Field(description="Undone, but not leased again: somebody else holds or has labelled the text.")


@router.post("/labels", responses=BODY_ERRORS | documented(404))
@needs("annotate")
def label(request: Request, body: LabelsRequest) -> LabelsResponse:
    """Label, correct, skip or undo: all of them, or none. Sending them again changes nothing."""
    answers = [given.as_answer() for given in body.labels]
    queue = service_of(request).queue_worker.open_or_previous()  # even if the served model can join no queue
    receipt = queue.answer(body.annotator, answers)
    return LabelsResponse(**vars(receipt), unchanged=len(answers) - receipt.recorded)


@router.get(
    "/labels", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}} | documented(422)
)
@needs("annotate")
def labels(request: Request, origin: Origin | None = None) -> StreamingResponse:
    """List each labelled text once, as JSON Lines. Do not train on those whose origin is `audit`."""
    pages = queue_of(request).labelled(origin)
    first = next(pages, [])  # a failure here can still have its own status
    lines = (b"".join(to_json(row) + b"\n" for row in page) for page in itertools.chain([first], pages))
    return StreamingResponse(lines, media_type=JSON_LINES)


class HistoryResponse(BaseModel):
    """The answers about one text, from the oldest."""

    answers: list[PastAnswer]


@router.get("/history", responses=documented(404, 422))
@needs("annotate")
def history(request: Request, id: Name) -> HistoryResponse:
    """List every answer about a text, from the oldest."""
    return HistoryResponse(answers=queue_of(request).history(id))


class ErasuresRequest(TextsRequest):
    """The texts to erase, by id or by content."""

    ids: list[Name] = Field([], max_length=MAX_TEXTS, fail_fast=True)
    texts: list[GivenText] = Field([], max_length=MAX_TEXTS, fail_fast=True, description="When their ids are unknown.")


class ErasuresResponse(BaseModel):
    """How many texts were erased."""

    erased: int
    remains: list[str] = Field(description="Where a text may still be, and what to do about it.")


@router.post("/erasures", responses=BODY_ERRORS)
@needs("admin")
def erase(request: Request, body: ErasuresRequest) -> ErasuresResponse:
    """Delete texts from every queue, with their copies, vectors, labels and history."""
    queue = service_of(request).queue_worker.open_or_previous()  # even if the served model can join no queue
    # Another model may have stored a subject in another way.
    texts = {text for columns in ARRANGEMENTS for text in plain_texts(body.texts, columns)}
    erased, remains = queue.erase(body.ids, list(texts))
    return ErasuresResponse(erased=erased, remains=remains)


@router.get("/stats")
@needs("annotate")
def stats(request: Request) -> Stats:
    """Show the progress of annotation, and the model's real accuracy and calibration according to the audit labels."""
    return queue_of(request).stats()
