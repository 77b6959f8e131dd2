"""What a checkpoint says about its task, as a bundle's manifest and tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from affineur.bundle import TOKENIZER, Manifest
from affineur.errors import InputError, ModelError
from affineur.types import Columns, TaskName
from affineur_export.checkpoint.loading import Checkpoint
from affineur_export.checkpoint.tokenizer import engine_tokenizer, moses_settings

BINARY_LABELS = ("negative", "positive")


def describe(
    checkpoint: Checkpoint, route: Literal["packed", "padded"], labels: Sequence[str] | None, headless: bool
) -> Manifest:
    """Return a manifest with no variant yet."""
    config = checkpoint.config
    task: TaskName = "embedding" if headless else _task(config)
    names = [label.strip() for label in labels] if labels else [] if headless else _own_labels(config)
    if not headless and len(names) != (classes := max(2, config.num_labels)):
        raise InputError(f"--labels gives {len(names)} names, but the model has {classes} classes.")
    if len({name.casefold() for name in names if name}) != len(names):
        raise InputError(f"The labels must be distinct and not empty: {names}. Name them with --labels.")
    own = [] if headless else _own_labels(config)
    if names != own and sorted(names) == sorted(own):
        raise InputError(f"--labels would swap the model's classes, which are, in order: {','.join(own)}.")
    return Manifest(
        route=route,
        family=config.model_type,
        task=task,
        labels=names,
        label_thresholds=_label_thresholds(config) if task == "multi-label" else [],
        max_tokens=checkpoint.max_tokens,
        truncation_side=checkpoint.tokenizer.truncation_side,
        pad_id=checkpoint.tokenizer.pad_token_id or 0,
        position_offset=checkpoint.position_offset,
        moses=moses_settings(checkpoint.tokenizer),
        columns=saved_columns(config),
        variants={},
    )


def saved_columns(config: Any) -> Columns:
    columns = getattr(config, "affineur_columns", {})
    return Columns(tuple(columns.get("text", ())), columns.get("pair"), columns.get("label"))


def write_tokenizer(checkpoint: Checkpoint, folder: Path) -> None:
    loaded, plain = checkpoint.tokenizer, checkpoint.plain_tokens
    tokenizer = engine_tokenizer(loaded, plain)
    # Plain tokens are never matched in a text, so only the others can index past the table.
    highest = max(number for piece, number in loaded.get_vocab().items() if piece not in plain)
    if highest >= checkpoint.config.vocab_size:
        raise ModelError(
            f"The tokenizer gives ids up to {highest}, but the model has {checkpoint.config.vocab_size} embeddings. "
            "Save the tokenizer that it was trained with into its folder."
        )
    tokenizer.save(str(folder / TOKENIZER), pretty=False)


def _task(config: Any) -> TaskName:
    # transformers calls any one-output model that it trains a regression, unless it is told otherwise.
    if config.problem_type == "regression":
        raise ModelError(
            "This is a regression model (problem_type in config.json), and has no classes to give probabilities for. "
            'If its one output is the logit of a yes or no, set problem_type to "multi_label_classification".'
        )
    multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
    return "multi-label" if multi_label else "single-label"


def _own_labels(config: Any) -> list[str]:
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    if len(names) == 1:
        return list(BINARY_LABELS) if names == ["LABEL_0"] else [f"not {names[0]}", names[0]]
    return names


def _label_thresholds(config: Any) -> list[float]:
    """Use the thresholds that the model's authors tuned and saved in its config, if they did."""
    saved = getattr(config, "thresholds", None)
    if saved is None:
        return [0.5] * int(config.num_labels)
    if not (isinstance(saved, list) and len(saved) == config.num_labels and all(0 < value < 1 for value in saved)):
        raise ModelError(f"`thresholds` in config.json must be {config.num_labels} numbers between 0 and 1: {saved}.")
    return [float(value) for value in saved]
