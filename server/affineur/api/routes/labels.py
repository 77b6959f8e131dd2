"""Changing the queue's labels. Served answers keep the model's own until `affineur retrain` promotes another."""

from fastapi import APIRouter, Request
from pydantic import Field

from affineur.annotation.label_list import LabelList
from affineur.api.bodies import JsonRoute, StrictRequest
from affineur.api.errors import BODY_ERRORS, documented
from affineur.api.fields import Name
from affineur.api.request_io import queue_of
from affineur.api.rights import needs

ERRORS = BODY_ERRORS | documented(404)

router = APIRouter(prefix="/v1/admin/labels", tags=["admin"], responses=documented(409, 503), route_class=JsonRoute)


class NewLabel(StrictRequest):
    """A label to offer."""

    label: Name
    restore: bool = Field(False, description="Bring back a former label with its answers, which undoes a merge.")


class Renaming(StrictRequest):
    """A label, and its new name."""

    label: Name
    to: Name


class Merger(StrictRequest):
    """A label to remove, and the one that takes its answers."""

    label: Name
    into: Name


class TaskChoice(StrictRequest):
    """The kind of task."""

    multi_label: bool = Field(description="Whether a text may have several labels.")


@router.get("")
@needs("admin")
def label_list(request: Request) -> LabelList:
    """List the labels, what each former name stands for, and whether a text may have several."""
    return queue_of(request).label_list()


@router.post("", responses=ERRORS)
@needs("admin")
def add_label(request: Request, body: NewLabel) -> LabelList:
    """Offer annotators one more label."""
    change = LabelList.restore if body.restore else LabelList.add
    return queue_of(request).relabel(lambda labels: change(labels, body.label))


@router.post("/renames", responses=ERRORS)
@needs("admin")
def rename_label(request: Request, body: Renaming) -> LabelList:
    """Give a label another name. The former one is still understood."""
    return queue_of(request).relabel(lambda labels: labels.rename(body.label, body.to))


@router.post("/merges", responses=ERRORS)
@needs("admin")
def merge_label(request: Request, body: Merger) -> LabelList:
    """Count a label's answers, past and to come, as another's."""
    return queue_of(request).relabel(lambda labels: labels.merge(body.label, body.into))


@router.post("/task", responses=BODY_ERRORS)
@needs("admin")
def choose_task(request: Request, body: TaskChoice) -> LabelList:
    """Say whether a text may have several labels. Once the queue has had a trained model, that model decides."""
    return queue_of(request).relabel(lambda labels: labels.with_task(multi_label=body.multi_label))
