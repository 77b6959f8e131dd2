"""Label Studio's webhook events, and what each does to the queue.

An answer's source is `label-studio/PROJECT/CREATED_AT/ANNOTATION/TASK`, since a deletion names only one of the last
two. Sources that version 0.1.0 stored end at the annotation.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, model_validator

from affineur.annotation.records import Answer, Item, Kind, digest, storage_problem
from affineur.api.adapters.label_studio.config import Control, find_control
from affineur.api.fields import Name
from affineur.console import plural
from affineur.errors import InputError
from affineur.types import Columns, Text

if TYPE_CHECKING:
    from affineur.annotation.service import QueueService

Config = Annotated[str, Field(max_length=200_000, description="The project's labelling configuration, in XML.")]
Number = Annotated[int, Field(ge=0, lt=2**63)]

MIRRORED = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_DELETED", "TASKS_DELETED")


class StudioTask(BaseModel):
    """A task of Label Studio's. Its text is in `data`."""

    id: Number = 0
    data: dict[str, Any] = {}


class RegionValue(BaseModel):
    """The choices that were made in one tag."""

    choices: list[str | list[str]] = []


class Region(BaseModel):
    """The part of an annotation that answers the tag named `from_name`."""

    from_name: str = ""
    value: RegionValue = RegionValue()


class Annotation(BaseModel):
    """One user's answer about a task. It `was_cancelled` if they skipped the task."""

    id: Number
    completed_by: Number | None = None
    was_cancelled: bool = False
    result: list[Region] | None = None


class Project(BaseModel):
    """The project in which an event took place."""

    id: Number
    created_at: Name = ""  # tells apart two installations' projects of the same number
    label_config: Config = ""

    @property
    def prefix(self) -> str:
        """The start of the sources of this project's answers."""
        return f"label-studio/{self.id}/{self.created_at}/"


class Event(BaseModel):
    """What a webhook sends. Which fields it has depends on `action`."""

    action: str
    project: Project | None = None
    annotation: Annotation | list[Annotation] = Field([], description="Made or changed.")
    task: StudioTask | list[StudioTask] = Field([], description="That of each annotation, in the same order.")
    annotations: list[Annotation] = Field([], description="Deleted.")
    tasks: list[StudioTask] = Field([], description="Deleted.")

    @model_validator(mode="before")
    @classmethod
    def _ignore_other_payloads(cls, body: Any) -> Any:
        """Other events use the same keys for other shapes, which must not get them refused."""
        if isinstance(body, dict) and "action" in body and body["action"] not in MIRRORED:
            return {"action": body["action"]}
        return body


def mirror(queue: QueueService, event: Event, columns: Columns) -> int:
    """Apply an event of `MIRRORED`, and return how many labels it stored or withdrew."""
    annotations = event.annotation if isinstance(event.annotation, list) else [event.annotation]
    tasks = event.task if isinstance(event.task, list) else [event.task]
    if project := event.project:
        if event.action == "TASKS_DELETED" and event.tasks:
            return _withdraw(queue, project, _annotations_of(queue, project, {task.id for task in event.tasks}))
        if event.action == "ANNOTATIONS_DELETED" and event.annotations:
            return _withdraw(queue, project, {str(annotation.id) for annotation in event.annotations})
        if annotations and len(annotations) == len(tasks):
            return _record_all(queue, project, list(zip(tasks, annotations, strict=True)), columns)
    raise InputError(
        f'{event.action} came without its project or its data. Use a project\'s webhook, with "Send payload" turned on.'
    )


def _record_all(
    queue: QueueService, project: Project, annotated: list[tuple[StudioTask, Annotation]], columns: Columns
) -> int:
    """Label Studio sends nothing twice, so a task that cannot be stored does not stop the others."""
    names = queue.label_list()
    control = find_control(project.label_config, names.names, columns)
    recorded = 0
    problems = []
    for task, annotation in annotated:
        text = control.text(task.data)
        if text is None:
            problems.append(f"The text of task {task.id} is missing")
        elif problem := storage_problem(text):
            problems.append(f"The text of task {task.id} {problem}")
        else:
            labels = _labels(control, annotation, names.multi_label)
            recorded += _record(queue, project, task, annotation, text=text, labels=labels)
    if problems:
        refused = f"Refused {len(problems)} of {plural(len(annotated), 'annotation')}."
        raise InputError(f"{problems[0]}, so its annotation cannot be stored. {refused}")
    return recorded


def _labels(control: Control, annotation: Annotation, multi_label: bool) -> tuple[str, ...] | None:
    """Return the queue's labels that an annotation chose, or None if it gives no answer."""
    regions = [region for region in annotation.result or () if region.from_name == control.name]
    chosen = [choice for region in regions for choice in region.value.choices]
    if annotation.was_cancelled or not (chosen or multi_label):
        return None
    return tuple(label for label, choice in control.choices.items() if choice in chosen)


def _record(
    queue: QueueService,
    project: Project,
    task: StudioTask,
    annotation: Annotation,
    *,
    text: Text,
    labels: tuple[str, ...] | None,
) -> int:
    from affineur.annotation.store import sources

    source = f"{project.prefix}{annotation.id}/{task.id}"
    spellings = [source, f"{project.prefix}{annotation.id}"]  # with and without the task
    if labels is None:  # it may have had a label before
        return queue.withdraw(spellings)
    if sources.label_another_text(queue.queue, spellings, digest(text)):  # the task has been edited since
        queue.withdraw(spellings)
    kind: Kind = "label" if labels else "none"
    item = Item(text, digest(text).hex(), {"label_studio": {"project": project.id, "task": task.id}})
    return queue.mirror(f"label-studio:{annotation.completed_by}", item, Answer(item.id, kind, labels, source))


def _mirrored(queue: QueueService, project: Project) -> dict[str, tuple[str, str]]:
    """Return the ids of the annotation and of the task in each of a project's sources. The task's may be empty."""
    from affineur.annotation.store import sources

    ids = {}
    for source in sources.under(queue.queue, project.prefix):
        annotation_id, _, task_id = source.removeprefix(project.prefix).partition("/")
        ids[source] = (annotation_id, task_id)
    return ids


def _annotations_of(queue: QueueService, project: Project, task_ids: Collection[int]) -> set[str]:
    from affineur.annotation.store import sources

    mirrored = _mirrored(queue, project)
    wanted = set(map(str, task_ids))
    found = {annotation_id for annotation_id, task_id in mirrored.values() if task_id in wanted}
    # Where the source names no task, the text's metadata names the one that brought it.
    without_task = [source for source, (_, task_id) in mirrored.items() if not task_id]
    for source, metadata in sources.with_metadata(queue.queue, without_task):
        origin = metadata.get("label_studio")
        if isinstance(origin, dict) and origin.get("project") == project.id and str(origin.get("task")) in wanted:
            found.add(mirrored[source][0])
    return found


def _withdraw(queue: QueueService, project: Project, annotation_ids: Collection[str]) -> int:
    mirrored = _mirrored(queue, project)
    return queue.withdraw([source for source, (id_, _) in mirrored.items() if id_ in annotation_ids])
