"""Why a folder does not load as a classifier, and what to do about it."""

import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from transformers.utils import has_file

from affineur.console import plural
from affineur.errors import ModelError

LFS_POINTER = b"version https://git-lfs"
LOADED_FILES = re.compile(r"(model|pytorch_model).*\.(safetensors|bin)|.*\.(json|txt|model|onnx|onnx_data)")
HEADLESS = ("Model", "ForMaskedLM", "ForPreTraining", "ForCausalLM")  # how the names of pretrained classes end
PRETRAINING_WEIGHTS = ("cls.", "lm_head.", "lm_predictions.", "mask_predictions.", "pred_layer.", "vocab_", "pooler.")


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turn the many ways in which loading fails into one error that names the checkpoint."""
    try:
        yield
    except Exception as error:
        raise ModelError(_folder_problem(source) or _library_problem(source, error)) from error


def require_labels(source: str, config: Any) -> None:
    """Refuse a config whose labels are not numbered from 0, without gaps."""
    numbers = sorted(config.id2label)
    if numbers != list(range(len(numbers))):
        raise ModelError(
            f"`id2label` in the config.json of {source} numbers its labels {str(numbers)[:100]}, but the model's "
            f"classes are 0 to {len(numbers) - 1}. Number them from 0, in the order of the model's outputs."
        )


def require_classifier(source: str, config: Any) -> None:
    """Refuse a checkpoint that was saved as anything but a sequence classifier, even if its weights would fit one."""
    others = [name for name in config.architectures or [] if not name.endswith("ForSequenceClassification")]
    if others and others[0].endswith(HEADLESS):
        raise no_head(source, f"it was saved as {others[0]}")
    if others:
        raise ModelError(
            f"{source} was saved as {others[0]}, which does not classify whole texts. Export a model saved as "
            f"...ForSequenceClassification, or train one on this encoder: affineur train FILE --base {source} --out DIR"
        )


def require_shapes(source: str, config: Any, mismatched: list[tuple[str, Any, Any]]) -> None:
    """Refuse weights whose size is not the one that config.json gives. Each comes as (name, saved, expected)."""
    if not mismatched:
        return
    name, saved, expected = mismatched[0]
    if all(wanted[0] == config.num_labels and found[1:] == wanted[1:] for _, found, wanted in mismatched):
        raise ModelError(
            f"The head of {source} has {plural(saved[0], 'output')}, but `id2label` in its config.json names "
            f"{plural(config.num_labels, 'label')}. List there the labels that it was trained with."
        )
    raise ModelError(
        f"The weights of {source} do not fit its config.json: {name} is {list(saved)}, not {list(expected)}. "
        "Use the config.json that was saved with them."
    )


def require_whole_head(source: str, model: Any, declared: list[str], unused: list[str]) -> None:
    """Refuse a class of the author's own if its head has layers that the standard class would silently skip."""
    skipped = [name for name in unused if not name.startswith((model.base_model_prefix, *PRETRAINING_WEIGHTS))]
    if skipped and declared and type(model).__name__ not in declared:
        raise ModelError(
            f"{source} was saved as {declared[0]}, with weights that {type(model).__name__} lacks, such as "
            f"{skipped[0]}. Train a standard head on its encoder: affineur train FILE --base {source} --out DIR"
        )


def no_head(source: str, reason: str) -> ModelError:
    """Return the error for a checkpoint that cannot classify. `reason` says what shows it."""
    remedy = f"affineur train FILE --base {source} --out DIR"
    if _holds(source, "model_head.pkl"):
        return ModelError(
            f"{source} is a SetFit model, whose head is a pickled object (model_head.pkl), which is never run. "
            f"Train a head on its encoder: {remedy} --freeze"
        )
    return ModelError(f"{source} has no trained classification head ({reason}). Fine-tune it first: {remedy}")


def no_tokenizer(source: str) -> ModelError:
    """Return the error for a checkpoint whose tokenizer has no vocabulary."""
    return ModelError(
        _folder_problem(source)
        or f"{source} has no tokenizer files. Save the tokenizer that it was trained with into the same folder: "
        "AutoTokenizer.from_pretrained(BASE).save_pretrained(FOLDER)"
    )


def _folder_problem(source: str) -> str | None:
    """Say what is wrong with the files of a checkpoint that does not load, if a look at them shows it."""
    folder = Path(source)
    if folder.is_file():
        return f"{source} is a file. Give the folder that holds config.json, the weights and the tokenizer."
    if pointers := [file.name for file in sorted(folder.glob("*")) if _is_lfs_pointer(file)]:
        return (
            f"{folder / pointers[0]} is a Git LFS pointer, not the file itself. "
            f"Fetch the files: run `git lfs install` and `git lfs pull` in {source}."
        )
    inner = sorted((config.parent for config in folder.glob("*/config.json")), key=_step)
    if inner and not (folder / "config.json").exists():
        return f"{source} holds no model of its own, only folders that do. Give one of them, such as {inner[-1]}."
    if _holds(source, "adapter_config.json") or any(folder.glob("checkpoint-*/adapter_config.json")):
        return (
            f"{source} holds a LoRA or other PEFT adapter, not a whole model. Merge it into its base model with "
            "AutoPeftModelForSequenceClassification.from_pretrained(ADAPTER).merge_and_unload().save_pretrained(FOLDER)"
            ", and save the tokenizer there too."
        )
    return None


def _library_problem(source: str, error: Exception) -> str:
    if isinstance(error, pickle.UnpicklingError):
        return (
            f"The weights of {source} hold pickled objects other than tensors, which are never run. "
            "Save the model again with save_pretrained()."
        )
    if "trust_remote_code" in str(error):
        return f"{source} needs its own Python code, which is never run. Use an architecture that transformers ships."
    cause = " ".join(str(error).split())[:400]
    return f"Cannot load {source}, which must be a folder written by save_pretrained() or a Hub id: {cause}"


def _is_lfs_pointer(file: Path) -> bool:
    if not (file.is_file() and LOADED_FILES.fullmatch(file.name)):
        return False
    with file.open("rb") as stream:
        return stream.read(len(LFS_POINTER)) == LFS_POINTER


def _step(checkpoint: Path) -> tuple[int, str]:
    """Sort a Trainer's `checkpoint-N` folders by N."""
    return len(checkpoint.name), checkpoint.name


def _holds(source: str, name: str) -> bool:
    with suppress(Exception):  # asking the Hub can fail in many ways, and none may hide the first error
        return bool(has_file(source, name))
    return False
