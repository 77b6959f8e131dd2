"""Label Studio's ML backend protocol. Its requests carry API tokens, which are neither read nor logged."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from affineur.annotation.records import Answer, Item, Kind, digest, storage_fault
from affineur.api.exchange import answer, read_json, scored, takes
from affineur.api.label_config import Control, find_control
from affineur.api.problems import documented
from affineur.api.queue import on_queue
from affineur.api.queue_schemas import Name
from affineur.api.rights import needs
from affineur.api.service import service_of
from affineur.api.settings import MAX_TEXTS
from affineur.classifier import Classifier
from affineur.errors import InputError
from affineur.results import Result
from affineur.texts import Columns

if TYPE_CHECKING:
    from affineur.annotation.served import ServedQueue

Config = Annotated[str, Field(max_length=200_000, description="The project's labelling configuration, in XML.")]
Number = Annotated[int, Field(ge=0, lt=2**63)]

FAILURES = documented(409, 413, 415, 422)
router = APIRouter(prefix="/label-studio", tags=["label studio"])


class Setup(BaseModel):
    config: Config = Field(alias="schema")


class StudioTask(BaseModel):
    id: Number = 0
    data: dict[str, Any] = {}


class PredictRequest(BaseModel):
    tasks: list[StudioTask] = Field(max_length=MAX_TEXTS, fail_fast=True)
    label_config: Config


class RegionValue(BaseModel):
    choices: list[str | list[str]] = []


class Region(BaseModel):
    from_name: str = ""
    value: RegionValue = RegionValue()


class Annotation(BaseModel):
    id: Number
    completed_by: Number | None = None
    was_cancelled: bool = False
    result: list[Region] = []


class Project(BaseModel):
    id: Number
    created_at: Name = ""  # tells apart two installations' projects of the same number
    label_config: Config = ""

    def source(self, annotation: Annotation) -> str:
        return f"label-studio/{self.id}/{self.created_at}/{annotation.id}"


class Event(BaseModel):
    action: str
    project: Project | None = None
    task: StudioTask | None = None
    annotation: Annotation | None = None
    annotations: list[Annotation] = []


class Status(BaseModel):
    status: str = "UP"
    model_version: str


class Prediction(BaseModel):
    model_version: str
    score: float = Field(description="The margin, so that uncertainty sampling starts with the most ambiguous text.")
    result: list[dict[str, Any]]


class Predictions(BaseModel):
    results: list[Prediction]


class Receipt(BaseModel):
    recorded: int


@router.get("/health")
@needs("annotate")
async def health(request: Request) -> Status:
    return Status(model_version=service_of(request).classifier.version)


@router.post("/setup", responses=FAILURES, openapi_extra=takes(Setup))
@needs("annotate")
async def setup(request: Request) -> Status:
    """Check that the project's configuration offers the model's labels."""
    body, classifier = await read_json(request, Setup), service_of(request).classifier
    await _control(body.config, classifier)
    return Status(model_version=classifier.version)


@router.post(
    "/predict", response_model=Predictions, responses=FAILURES | documented(429), openapi_extra=takes(PredictRequest)
)
@needs("annotate")
async def predict(request: Request) -> Response:
    """Give each task a prediction, at full depth. One without a text gets an empty result, and comes last."""
    body, classifier = await read_json(request, PredictRequest), service_of(request).classifier
    classifier.require_head()
    control = await _control(body.label_config, classifier)
    texts = [control.text(task.data) for task in body.tasks]
    scores = await scored(request, classifier.submit(filter(None, texts)))

    def build() -> object:
        results, version = iter(classifier.results(scores)), {"model_version": classifier.version}
        return {"results": [version | _prediction(control, next(results) if text else None) for text in texts]}

    return await answer(scores, build)


@router.post("/webhook", responses=FAILURES | documented(503), openapi_extra=takes(Event))
@needs("annotate")
async def webhook(request: Request) -> Receipt:
    """Mirror the creation, change or deletion of annotations in the queue. Other events are ignored."""
    event, columns = await read_json(request, Event), service_of(request).classifier.manifest.columns
    project, task, annotation = event.project, event.task, event.annotation
    if event.action not in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED"):
        return Receipt(recorded=0)
    if project and event.annotations:
        sources = [project.source(each) for each in event.annotations]
        return Receipt(recorded=await on_queue(request, lambda queue: queue.withdraw(sources)))
    if project and task and annotation:
        return Receipt(recorded=await on_queue(request, lambda q: _mirror(q, columns, project, task, annotation)))
    raise InputError(f'{event.action} came without its data. Turn on "Send payload" in the webhook\'s settings.')


async def _control(config: str, classifier: Classifier) -> Control:
    return await asyncio.to_thread(find_control, config, classifier.labels, classifier.manifest.columns)


def _prediction(control: Control, result: Result | None) -> dict[str, Any]:
    if result is None:
        return {"score": 1.0, "result": []}
    labels = [result.label] if result.labels is None else result.labels
    choices = [control.choices[label] for label in labels if label in control.choices]
    region = {"from_name": control.name, "to_name": control.to_name, "type": "choices", "value": {"choices": choices}}
    return {"score": result.margin, "result": [region] if choices else []}


def _mirror(queue: "ServedQueue", columns: Columns, project: Project, task: StudioTask, annotation: Annotation) -> int:
    names, multi_label = queue.label_list()
    control = find_control(project.label_config, names.names, columns)
    text = control.text(task.data)
    if fault := "is missing" if text is None else storage_fault(text):
        raise InputError(f"The text of task {task.id} {fault}, so its annotation cannot be stored.")
    assert text is not None
    chosen = [each for region in annotation.result if region.from_name == control.name for each in region.value.choices]
    if annotation.was_cancelled or not (chosen or multi_label):  # it may have had a label before
        return queue.withdraw([project.source(annotation)])
    labels = tuple(label for label, choice in control.choices.items() if choice in chosen)
    kind: Kind = "label" if labels else "none"
    item = Item(text, digest(text).hex(), {"label_studio": {"project": project.id, "task": task.id}})
    given = Answer(item.id, kind, labels, project.source(annotation))
    return queue.mirror(f"label-studio:{annotation.completed_by}", item, given)
