"""What `train` and `build` record beside a checkpoint, and where an exported bundle comes from."""

import hashlib
from pathlib import Path

import torch
from pydantic import ValidationError

from affineur.bundle import Bundle, Provenance, read_manifest
from affineur.bundle.digests import TextSet
from affineur.bundle.record import Record
from affineur.errors import ModelError
from affineur.files import read_texts
from affineur.tasks import Task
from affineur_export.checkpoint.description import saved_columns
from affineur_export.checkpoint.loading import Checkpoint, load_config_and_tokenizer
from affineur_export.checkpoint.onnx_folder import OnnxCheckpoint

HELD_OUT_FILE = "held_out.jsonl"
TRAIN_FILE = "train.jsonl"
RECORD_FILE = "affineur.json"
USUAL_FILES = (
    *("config.json", "model.safetensors", TRAIN_FILE, HELD_OUT_FILE),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spm.model"),
)
"""What `train` writes, for a folder of its making that has no record."""


class TrainingRecord(Record):
    """The content of `affineur.json`: what was trained, on which texts and how, and the files written."""

    base: str | None = None
    learnt: TextSet = TextSet()  # by this training, or by the base's
    unlabelled: TextSet = TextSet()  # that it read too
    clean: bool = True  # False if it was told to learn from e-mails as they came
    windows: int | None = None  # through which its folds read a long text
    none_label: str | None = None  # of the off-topic rows
    files: tuple[str, ...] = ()


def write_record(folder: Path, record: TrainingRecord) -> None:
    """Write a checkpoint's record. Call it last, as it lists the folder's files."""
    files = (*sorted(file.name for file in folder.iterdir()), RECORD_FILE)
    record = record.model_copy(update={"files": files})
    (folder / RECORD_FILE).write_text(record.model_dump_json(indent=1), encoding="utf-8")


def read_record(checkpoint: str) -> TrainingRecord:
    """Return what is known of a checkpoint's training. That is nothing, unless Affineur wrote it."""
    folder = Path(checkpoint)
    if (folder / RECORD_FILE).is_file():
        try:
            return TrainingRecord.model_validate_json((folder / RECORD_FILE).read_bytes())
        except ValidationError as error:
            raise ModelError(f"{folder / RECORD_FILE} is damaged. Copy the checkpoint again.") from error
    if (folder / TRAIN_FILE).is_file():
        config, _ = load_config_and_tokenizer(checkpoint)
        return TrainingRecord(learnt=TextSet.of(read_texts(folder / TRAIN_FILE, remembered=saved_columns(config))))
    return TrainingRecord()


def checkpoint_files(folder: Path) -> tuple[str, ...] | None:
    """Return the files that `train` wrote in a folder, or None if it did not write it."""
    if (folder / RECORD_FILE).is_file():
        return read_record(str(folder)).files
    config = folder / "config.json"
    written_by_train = config.is_file() and b"affineur_columns" in config.read_bytes()
    return USUAL_FILES if written_by_train else None


def located(source: str) -> str:
    """Return a Hub id as it is, and a folder by a path that holds from any working directory."""
    return str(Path(source).resolve()) if Path(source).exists() else source


def provenance(source: str, checkpoint: Checkpoint, task: Task, inherited: list[str]) -> Provenance:
    """Describe a bundle that is exported from `source`, and that inherits the lineage of one that it replaces."""
    record = read_record(source)
    if not task.has_head:  # a pretrained encoder serves many tasks, so it relates no two bundles
        return Provenance(ancestors=inherited, base=located(source), learnt=record.learnt)
    ancestors = [_checkpoint_id(checkpoint, task), *inherited]
    return Provenance(ancestors=list(dict.fromkeys(ancestors)), base=record.base, learnt=record.learnt)


def replaced_lineage(new: Bundle) -> list[str]:
    """Return the lineage of the bundle that is at the new one's path, if the new one descends from it.

    It does if the task is the same, and it has only gained labels or only lost some.
    """
    try:
        old = Bundle(new.path, read_manifest(new.path))
    except ModelError:
        return []
    new_labels = set(new.task.labels)
    old_labels = set(old.task.labels)
    same_task = new.task.multi_label == old.task.multi_label
    related_labels = new_labels <= old_labels or new_labels >= old_labels
    return old.lineage if same_task and related_labels else []


def _checkpoint_id(checkpoint: Checkpoint, task: Task) -> str:
    """Hash the weights and the labels: every export of one classifier shares them, whatever its precision."""
    hashed = hashlib.sha256("\0".join(task.labels).encode())
    if isinstance(checkpoint, OnnxCheckpoint):
        hashed.update(checkpoint.file.read_bytes())
    else:
        for weight in checkpoint.model.parameters():
            hashed.update(weight.detach().to("cpu", torch.float32).contiguous().numpy())
    return hashed.hexdigest()[:16]
