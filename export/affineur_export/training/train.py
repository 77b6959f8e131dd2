"""Labelled texts -> an ordinary transformers checkpoint, with rows held out for calibration."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from affineur.bundle.digests import TextSet
from affineur.bundle.replacing import replacing_folder
from affineur.console import listing, note, plural
from affineur.errors import InputError
from affineur.evaluation.held_out import among, copies_by_text
from affineur.files import write_examples
from affineur.files.class_order import class_names
from affineur.files.labels import model_spellings
from affineur.tasks import MultiLabel, SingleLabel, Task, on_topic
from affineur.text.cleaning import RULES_VERSION, cleaned
from affineur.types import Examples
from affineur_export.checkpoint.history import (
    HELD_OUT_FILE,
    TRAIN_FILE,
    TrainingRecord,
    checkpoint_files,
    located,
    read_record,
    write_record,
)
from affineur_export.checkpoint.loading import load_base
from affineur_export.training.dressing import dress
from affineur_export.training.fitting import FROZEN_EPOCHS, FULL_EPOCHS, Epoch, Split, TrainingSet, fine_tune, fit_head

HELD_OUT_SHARE = 0.15
DRESSED_SHARE = 0.5  # of the training rows get a copy that is dressed as an e-mail
MIN_ROWS = 10
NO_TEXTS = TextSet()


def train(
    examples: Examples,
    base: str,
    out: Path,
    *,
    freeze: bool = False,
    epochs: int | None = None,
    multi_label: bool = False,
    seed: int = 0,
    clean: bool = True,
    none_label: str | None = None,
) -> Epoch:
    """Fine-tune `base`, write it to `out` beside the rows it did and did not see, and return its best epoch.

    With `clean`, it learns from cleaned texts, and learns to ignore the dressing that cleaning misses. Rows that have
    `none_label` are off topic: it learns to favour no label on them.
    """
    none_label = spelling_in(examples, none_label)
    task = new_task(examples, none_label, multi_label)
    labels = task.labels
    known = read_record(base).learnt
    cleaning = RULES_VERSION if clean else 0
    split = hold_out(examples, seed, known, cleaning)
    truth = task.encode(examples.labels, none_label)
    if len(examples.texts) < MIN_ROWS or not on_topic(truth[split.held_out]).any():
        raise InputError(
            f"The file has {plural(len(examples.texts), 'row')} and {plural(len(labels), 'label')}. Training needs at "
            f"least {MIN_ROWS} rows, and a label with several different texts that --base was not trained on, so that "
            "some can be held out. Add rows, or check --label-column."
        )
    with replacing_folder(out, checkpoint_files) as folder:
        torch.manual_seed(seed)
        checkpoint = load_base(base, labels, multi_label)
        note(
            f"Training on {plural(len(split.train), 'row')} with {plural(len(labels), 'label')}, and holding out "
            f"{plural(len(split.held_out), 'row')}. Device: {checkpoint.device}."
        )
        texts = [cleaned(text, cleaning) for text in examples.texts]
        rng = np.random.default_rng(seed)
        to_dress = rng.permutation(split.train)[: round(DRESSED_SHARE * len(split.train)) if clean else 0].tolist()
        data = TrainingSet(
            task=task,
            texts=checkpoint.encode(texts + dress([texts[row] for row in to_dress], rng)),
            truth=np.concatenate([truth, truth[to_dress]]),
            split=split,
            dressed={row: copy for copy, row in enumerate(to_dress, len(texts))},
        )
        if freeze:
            best = fit_head(checkpoint, data, epochs or FROZEN_EPOCHS, seed)
        else:
            best = fine_tune(checkpoint, data, epochs or FULL_EPOCHS, seed)
        checkpoint.config.affineur_columns = asdict(examples.columns)
        checkpoint.model.save_pretrained(folder)
        checkpoint.tokenizer.save_pretrained(folder)
        learnt = examples.subset(split.train)
        write_examples(folder / TRAIN_FILE, learnt)
        write_examples(folder / HELD_OUT_FILE, examples.subset(split.held_out))
        digests = known | TextSet.of(learnt.texts) | TextSet.of(texts[row] for row in split.train)
        write_record(folder, TrainingRecord(base=located(base), learnt=digests, clean=clean, none_label=none_label))
    return best


def new_task(examples: Examples, none_label: str | None, multi_label: bool) -> Task:
    """Return the task that these examples teach."""
    labels = [label for label in class_names(examples) if label != none_label]
    if len(labels) < 2:
        raise InputError(
            f"Training needs at least two different labels, and the file has {labels}. Check --label-column."
        )
    return MultiLabel(labels) if multi_label else SingleLabel(labels)


def spelling_in(examples: Examples, none_label: str | None) -> str | None:
    """Return `none_label`, if there is one, as the examples spell it."""
    if not none_label:
        return None
    labels = class_names(examples)
    if spelling := model_spellings([none_label], labels).get(none_label):
        return spelling
    raise InputError(f"--none-label is {none_label!r}, but no row has it. The file's labels are {listing(labels)}.")


def hold_out(examples: Examples, seed: int, known: TextSet = NO_TEXTS, cleaning: int = 0) -> Split:
    """Split at random within each label. Copies of a text stay together, and each label keeps a training row.

    Texts are compared as this version of `cleaning` leaves them.

    Texts `known` to the base model are never held out: they would flatter its calibration.
    """
    rng = np.random.default_rng(seed)
    held_out: list[int] = []
    quota = 0.0  # carried from label to label, so that rounding does not add up
    for groups in _copies_by_label(examples, known, cleaning):
        quota += HELD_OUT_SHARE * sum(map(len, groups))
        _, *candidates = [groups[index] for index in rng.permutation(len(groups))]  # the first one trains
        for rows in candidates:
            if len(held_out) + len(rows) <= round(quota):
                held_out += rows
    training = set(range(len(examples.texts))) - set(held_out)
    return Split(train=sorted(training), held_out=sorted(held_out))


def _copies_by_label(examples: Examples, known: TextSet, cleaning: int) -> list[list[list[int]]]:
    """Return, for each label, the row numbers of each of its texts. The `known` texts are left out."""
    is_known = among(known, examples.texts, cleaning)
    by_label: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for rows in copies_by_text(examples.texts, cleaning):
        if unknown := [row for row in rows if not is_known[row]]:
            first_label = examples.labels[unknown[0]][:1]
            by_label[first_label].append(unknown)
    return list(by_label.values())
