"""Changing the queue's labels. Served answers keep the model's own until `affineur retrain` promotes another."""

from fastapi import APIRouter, Request
from pydantic import Field

from affineur.annotation.label_list import LabelList
from affineur.api.errors import documented
from affineur.api.request_io import read_json, takes
from affineur.api.rights import needs
from affineur.api.routes.queue import BODY_FAILURES, on_queue
from affineur.api.routes.queue_schemas import Name
from affineur.api.schemas import Body

FAILURES = BODY_FAILURES | documented(404)
router = APIRouter(prefix="/v1/admin/labels", tags=["admin"], responses=documented(409, 503))


class NewLabel(Body):
    label: Name
    restore: bool = Field(False, description="Bring back a former label with its answers, which undoes a merge.")


class Renaming(Body):
    label: Name
    to: Name


class Merger(Body):
    label: Name
    into: Name


@router.get("")
@needs("admin")
async def label_list(request: Request) -> LabelList:
    """List the labels, and what each former name stands for."""
    return await on_queue(request, lambda queue: queue.label_list()[0])


@router.post("", responses=FAILURES, openapi_extra=takes(NewLabel))
@needs("admin")
async def add_label(request: Request) -> LabelList:
    """Offer annotators one more label."""
    body = await read_json(request, NewLabel)
    change = LabelList.restore if body.restore else LabelList.add
    return await on_queue(request, lambda queue: queue.relabel(lambda labels: change(labels, body.label)))


@router.post("/renames", responses=FAILURES, openapi_extra=takes(Renaming))
@needs("admin")
async def rename_label(request: Request) -> LabelList:
    """Give a label another name. The former one is still understood."""
    body = await read_json(request, Renaming)
    return await on_queue(request, lambda queue: queue.relabel(lambda labels: labels.rename(body.label, body.to)))


@router.post("/merges", responses=FAILURES, openapi_extra=takes(Merger))
@needs("admin")
async def merge_label(request: Request) -> LabelList:
    """Count a label's answers, past and to come, as another's."""
    body = await read_json(request, Merger)
    return await on_queue(request, lambda queue: queue.relabel(lambda labels: labels.merge(body.label, body.into)))
