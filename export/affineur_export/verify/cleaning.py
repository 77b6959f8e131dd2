"""Checking that cleaning costs no accuracy: a model may have learnt from signatures, or from quoted history."""

from affineur.console import plural
from affineur.stats.intervals import significantly_worse
from affineur.tasks import Task
from affineur.text.cleaning import RULES_VERSION, cleaned
from affineur.types import Examples, Flags, Text
from affineur_export.checkpoint.loading import Checkpoint

MAX_TEXTS = 1000


def cleaning_harms(checkpoint: Checkpoint, task: Task, labelled: Examples, decisions: list[str]) -> bool:
    """Say whether the checkpoint is significantly less accurate on cleaned texts, by McNemar's exact test.

    What was found is appended to `decisions`, unless cleaning changes none of the texts.
    """
    changed_rows = [row for row, text in enumerate(labelled.texts) if cleaned(text, RULES_VERSION) != text]
    if not changed_rows:
        return False
    changed = labelled.subset(changed_rows[:: len(changed_rows) // MAX_TEXTS + 1])

    def correct(texts: list[Text]) -> Flags:
        return task.correct(checkpoint.class_logits(texts), task.encode(changed.labels))

    before = correct(changed.texts)
    after = correct([cleaned(text, RULES_VERSION) for text in changed.texts])
    harms = significantly_worse(losses=int((before & ~after).sum()), wins=int((after & ~before).sum()))
    decisions.append(
        f"{'Turned off' if harms else 'Kept'} cleaning: on {plural(len(before), 'text')} of --data that it changes, "
        f"accuracy is {after.mean():.1%} with it and {before.mean():.1%} without."
    )
    return harms
