"""The annotation queue."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from affineur.annotation.records import Origin, Renewal, Stats
from affineur.api.errors import documented
from affineur.api.request_io import read_json, service_of, takes
from affineur.api.rights import needs
from affineur.api.routes import queue_schemas as schemas

if TYPE_CHECKING:
    from affineur.annotation.service import QueueService

Outcome = TypeVar("Outcome")

JSON_LINES = "application/x-ndjson"
BODY_FAILURES = documented(413, 415, 422)
router = APIRouter(prefix="/v1/queue", tags=["queue"], responses=documented(409, 503))


async def on_queue(request: Request, work: Callable[["QueueService"], Outcome], *, needs_model: bool = True) -> Outcome:
    """Work on the queue in a thread. Classification uses other threads, so a slow database leaves it alone."""
    attendant = service_of(request).queue_worker
    open_queue = attendant.open if needs_model else attendant.open_last
    return await run_in_threadpool(lambda: work(open_queue()))


@router.post("/items", responses=BODY_FAILURES | documented(429), openapi_extra=takes(schemas.ItemsRequest))
@needs("annotate")
async def add_items(request: Request) -> schemas.ItemsResponse:
    """Add texts to the pool: all of them, or none. Sending them again changes nothing."""
    body = await read_json(request, schemas.ItemsRequest)
    ids, intake = await on_queue(request, lambda queue: queue.add([item.as_item() for item in body.items]))
    return schemas.ItemsResponse(ids=ids, added=intake.added, copies=intake.copies, known=intake.known)


@router.post("/leases", responses=BODY_FAILURES | documented(429), openapi_extra=takes(schemas.LeasesRequest))
@needs("annotate")
async def lease(request: Request) -> schemas.LeasesResponse:
    """Take the texts most worth labelling. Nobody else gets them until they expire."""
    body = await read_json(request, schemas.LeasesRequest)
    leases = await on_queue(request, lambda queue: queue.lease(body.annotator, body.k, body.top_k))
    return schemas.LeasesResponse(items=leases)


@router.post("/renewals", responses=BODY_FAILURES, openapi_extra=takes(schemas.RenewalsRequest))
@needs("annotate")
async def renew(request: Request) -> Renewal:
    """Keep texts for longer. A lease that has run out starts again, unless its text has gone to somebody else."""
    body = await read_json(request, schemas.RenewalsRequest)
    return await on_queue(request, lambda queue: queue.renew(body.annotator, body.ids, body.top_k))


@router.post("/releases", responses=BODY_FAILURES, openapi_extra=takes(schemas.ReleasesRequest))
@needs("annotate")
async def release(request: Request) -> schemas.ReleasesResponse:
    """Give texts back before their leases expire."""
    body = await read_json(request, schemas.ReleasesRequest)
    return schemas.ReleasesResponse(released=await on_queue(request, lambda q: q.release(body.annotator, body.ids)))


@router.post("/labels", responses=BODY_FAILURES | documented(404), openapi_extra=takes(schemas.LabelsRequest))
@needs("annotate")
async def label(request: Request) -> schemas.LabelsResponse:
    """Label, correct, skip or undo: all of them, or none. Sending them again changes nothing."""
    body = await read_json(request, schemas.LabelsRequest)
    answers = [given.as_answer() for given in body.labels]
    receipt = await on_queue(request, lambda queue: queue.answer(body.annotator, answers), needs_model=False)
    return schemas.LabelsResponse(**vars(receipt), unchanged=len(answers) - receipt.recorded)


@router.get(
    "/labels", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}} | documented(422)
)
@needs("annotate")
async def labels(request: Request, origin: Origin | None = None) -> StreamingResponse:
    """List each labelled text once, as JSON Lines. Do not train on those whose origin is `audit`."""
    pages = await on_queue(request, lambda queue: queue.labelled(origin))
    first = await run_in_threadpool(lambda: next(pages, []))  # a failure here can still have its own status
    lines = (b"".join(to_json(row) + b"\n" for row in page) for page in itertools.chain([first], pages))
    return StreamingResponse(lines, media_type=JSON_LINES)


@router.get("/history", responses=documented(404, 422))
@needs("annotate")
async def history(request: Request, id: schemas.Name) -> schemas.HistoryResponse:
    """List every answer about a text, from the oldest."""
    return schemas.HistoryResponse(answers=await on_queue(request, lambda queue: queue.history(id)))


@router.post("/erasures", responses=BODY_FAILURES, openapi_extra=takes(schemas.ErasuresRequest))
@needs("admin")
async def erase(request: Request) -> schemas.ErasuresResponse:
    """Delete texts from every queue, with their copies, vectors, labels and history."""
    body = await read_json(request, schemas.ErasuresRequest)
    erased, remains = await on_queue(
        request, lambda queue: queue.erase(body.ids, body.plain_texts()), needs_model=False
    )
    return schemas.ErasuresResponse(erased=erased, remains=remains)


@router.get("/stats")
@needs("annotate")
async def stats(request: Request) -> Stats:
    """Show the progress of annotation, and the model's real accuracy and calibration according to the audit labels."""
    return await on_queue(request, lambda queue: queue.stats())
