"""Labelled texts -> an ordinary transformers checkpoint, with rows held out for calibration."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig

from affineur.errors import InputError
from affineur.files import read_texts, write_examples
from affineur.folders import replacing_folder
from affineur.progress import note
from affineur.targets import encode_labels
from affineur.texts import Examples, Text, duplicate_key
from affineur_export.checkpoint import load_base
from affineur_export.description import saved_columns
from affineur_export.fitting import FROZEN_EPOCHS, FULL_EPOCHS, Epoch, Split, fine_tune, fit_head

HELD_OUT_SHARE = 0.15
HELD_OUT_FILE = "held_out.jsonl"
TRAIN_FILE = "train.jsonl"
MIN_ROWS = 10


def train(
    examples: Examples,
    base: str,
    out: Path,
    *,
    freeze: bool = False,
    epochs: int | None = None,
    multi_label: bool = False,
    seed: int = 0,
) -> Epoch:
    """Fine-tune `base`, write it to `out` beside the rows it did and did not see, and return its best epoch."""
    labels = sorted({label for row in examples.labels for label in row})
    if len(labels) < 2:
        raise InputError(f"Training needs at least two different labels, and the file has {labels}.")
    split = hold_out(examples, seed, trained_texts(base))
    if len(examples.texts) < MIN_ROWS or not split.held_out:
        raise InputError(
            f"Training needs at least {MIN_ROWS} different texts, and several for a label that --base has not "
            f"learnt; the file has {len(examples.texts)} rows and {len(labels)} labels. Is --label-column right?"
        )
    with replacing_folder(out, "config.json", sign="affineur_columns") as folder:
        torch.manual_seed(seed)
        checkpoint = load_base(base, labels, multi_label)
        device = checkpoint.model.device
        note(
            f"Training on {len(split.train):,} rows, {len(split.held_out):,} held out, {len(labels)} labels ({device})"
        )
        targets = torch.from_numpy(encode_labels(examples.labels, labels, multi_label)).to(device)
        fit, default_epochs = (fit_head, FROZEN_EPOCHS) if freeze else (fine_tune, FULL_EPOCHS)
        rows = checkpoint.encode(examples.texts)
        best = fit(checkpoint, rows, targets.float() if multi_label else targets, split, epochs or default_epochs, seed)
        checkpoint.config.affineur_columns = asdict(examples.columns)
        checkpoint.model.save_pretrained(folder)
        checkpoint.tokenizer.save_pretrained(folder)
        write_examples(folder / TRAIN_FILE, examples.subset(split.train))
        write_examples(folder / HELD_OUT_FILE, examples.subset(split.held_out))
    return best


def trained_texts(checkpoint: str) -> list[Text]:
    """Return the texts that a checkpoint has learnt, if `train` wrote it."""
    file = Path(checkpoint) / TRAIN_FILE
    if not file.is_file():
        return []
    return read_texts(file, remembered=saved_columns(AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)))


def hold_out(examples: Examples, seed: int, known: Iterable[Text] = ()) -> Split:
    """Split at random within each label. Copies of a text stay together, and each label keeps a training row.

    Texts `known` to the base model are never held out: they would flatter its calibration.
    """
    copies: dict[str, list[int]] = defaultdict(list)
    for row, text in enumerate(examples.texts):
        copies[duplicate_key(text)].append(row)
    by_label: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for key in map(duplicate_key, known):
        copies.pop(key, None)
    for rows in copies.values():
        by_label[examples.labels[rows[0]][:1]].append(rows)
    rng = np.random.default_rng(seed)
    held_out: list[int] = []
    quota = 0.0  # carried from label to label, so that rounding does not add up
    for groups in by_label.values():
        quota += HELD_OUT_SHARE * sum(map(len, groups))
        for at in rng.permutation(len(groups))[1:]:
            if len(held_out) + len(groups[at]) <= round(quota):
                held_out += groups[at]
    return Split(sorted(set(range(len(examples.texts))) - set(held_out)), sorted(held_out))
