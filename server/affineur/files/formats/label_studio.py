"""Label Studio's exports. Its CSV and JSON-MIN are plain tables; its full JSON is flattened here to look like them.

In Label Studio, a task is one text to label, and a control is one question about it.
"""

from typing import Any

from affineur.files.table import Cells, as_text


def is_task(record: Cells) -> bool:
    """Tell whether a record is a task of the full JSON export."""
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def choices(task: Cells) -> dict[str, Any]:
    """Return the answers of a task's annotation, by the name of their control. Predictions are never labels."""
    results = _annotation(task).get("result")
    if not isinstance(results, list):
        return {}
    answers = {}
    for result in results:
        value = result.get("value") if isinstance(result, dict) else None
        chosen = value.get("choices") if isinstance(value, dict) else None
        if isinstance(chosen, list):
            answers[str(result.get("from_name"))] = chosen[0] if len(chosen) == 1 else chosen
    return answers


def flatten(task: Cells, controls: tuple[str, ...]) -> Cells:
    """Return a task as one row. An imported field named like a control is no annotation, so it moves to `data.NAME`."""
    annotation = _annotation(task)
    data = {f"data.{name}" if name in controls else name: value for name, value in task["data"].items()}
    return {
        "id": task.get("id"),
        **data,
        **dict.fromkeys(controls),
        **choices(task),
        "annotator": annotation.get("completed_by"),
        "annotation_id": annotation.get("id", 0) if annotation else None,
    }


def was_annotated(cells: Cells) -> bool | None:
    """Tell a task that nobody has seen from one to which no label applies. None: this is not a Label Studio row."""
    if "annotation_id" not in cells or "annotator" not in cells:
        return None
    return bool(as_text(cells["annotation_id"]))


def _annotation(task: Cells) -> Cells:
    """Return the one that counts: the ground truth, or else the latest. A skip is not an annotation."""
    done = [each for each in task["annotations"] if isinstance(each, dict) and not each.get("was_cancelled")]
    return max(reversed(done), key=_precedence, default={})


def _precedence(annotation: Cells) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), str(annotation.get("updated_at"))
