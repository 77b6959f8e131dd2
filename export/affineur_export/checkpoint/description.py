"""What a checkpoint says about its task, as a bundle's manifest and tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from affineur.bundle import TOKENIZER, Manifest
from affineur.console import plural
from affineur.errors import InputError, ModelError
from affineur.tasks import Embedding, MultiLabel, SingleLabel, Task
from affineur.types import Columns
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.checkpoint.tokenizer import engine_tokenizer, moses_settings

BINARY_LABELS = ("negative", "positive")


def describe(
    checkpoint: Checkpoint, route: Literal["packed", "padded"], labels: Sequence[str] | None, headless: bool
) -> Manifest:
    """Return a manifest with no variant yet. `labels` renames the classes, and `headless` leaves the head out."""
    config = checkpoint.config
    names = [label.strip() for label in labels or ()]
    task: Task
    if headless:
        _require_distinct(names)
        task = Embedding(names)
    else:
        task = _classification_task(config, names)
    return Manifest(
        route=route,
        family=config.model_type,
        task=task.name,
        labels=task.labels,
        label_thresholds=task.thresholds if isinstance(task, MultiLabel) else [],
        max_tokens=checkpoint.max_tokens,
        truncation_side=checkpoint.tokenizer.truncation_side,
        pad_id=checkpoint.tokenizer.pad_token_id or 0,
        position_offset=checkpoint.position_offset,
        moses=moses_settings(checkpoint.tokenizer),
        columns=saved_columns(config),
        variants={},
    )


def saved_columns(config: Any) -> Columns:
    """Return the columns that `train` read, which it saves in the config. They are empty for other checkpoints."""
    columns = getattr(config, "affineur_columns", {})
    return Columns(tuple(columns.get("text", ())), columns.get("pair"), columns.get("label"))


def write_tokenizer(checkpoint: Checkpoint, folder: Path) -> None:
    """Write a bundle's tokenizer. Raise a `ModelError` if it gives ids that the model has no embedding for."""
    loaded = checkpoint.tokenizer
    plain = checkpoint.plain_tokens
    tokenizer = engine_tokenizer(loaded, plain)
    # Plain tokens are never matched in a text, so only the others can index past the embeddings.
    highest = max(number for piece, number in loaded.get_vocab().items() if piece not in plain)
    if highest >= checkpoint.config.vocab_size:
        raise ModelError(
            f"The tokenizer gives ids up to {highest}, but the model has {checkpoint.config.vocab_size} embeddings. "
            "Save the tokenizer that it was trained with into its folder."
        )
    tokenizer.save(str(folder / TOKENIZER), pretty=False)


def _classification_task(config: Any, given_names: list[str]) -> Task:
    # transformers calls any one-output model that it trains a regression, unless it is told otherwise.
    if config.problem_type == "regression":
        raise ModelError(
            "This is a regression model (problem_type in config.json), and has no classes to give probabilities for. "
            'If its one output is the logit of a yes or no, set problem_type to "multi_label_classification".'
        )
    names = _class_names(config, given_names)
    if config.problem_type == "multi_label_classification" and config.num_labels > 1:
        return MultiLabel(names, _saved_thresholds(config))
    return SingleLabel(names)


def _class_names(config: Any, given: list[str]) -> list[str]:
    own = _own_labels(config)
    names = given or own
    if len(names) != len(own):
        raise InputError(
            f"--labels gives {plural(len(names), 'name')}, but the model has {len(own)} classes. "
            "Give one name for each, in order."
        )
    _require_distinct(names)
    if names != own and sorted(names) == sorted(own):
        raise InputError(f"--labels would swap the model's classes, which are, in order: {','.join(own)}.")
    return names


def _require_distinct(names: list[str]) -> None:
    if len({name.casefold() for name in names if name}) != len(names):
        raise InputError(f"The labels must be distinct and not empty: {names}. Name them with --labels.")


def _own_labels(config: Any) -> list[str]:
    """Return the checkpoint's names for its classes. A model with one logit has two classes."""
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    if len(names) == 1:
        return list(BINARY_LABELS) if names == ["LABEL_0"] else [f"not {names[0]}", names[0]]
    return names


def _saved_thresholds(config: Any) -> list[float]:
    """Return the label thresholds that the model's authors tuned and saved in its config, if they did."""
    saved = getattr(config, "thresholds", None)
    if saved is None:
        return []
    one_for_each_label = isinstance(saved, list) and len(saved) == config.num_labels
    if not (one_for_each_label and all(isinstance(value, float) and 0 < value < 1 for value in saved)):
        raise ModelError(f"`thresholds` in config.json must be {config.num_labels} numbers between 0 and 1: {saved}.")
    return list(saved)
