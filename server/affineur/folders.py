"""Writing a whole folder so that readers never see half of it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from affineur.errors import InputError

MODEL_SUFFIXES = (".onnx", ".weights", ".data", ".safetensors")


@contextmanager
def replacing_folder(target: Path, marker: str, sign: str = "") -> Iterator[Path]:
    """Yield an empty folder beside `target`, and rename it into place if the block succeeds.

    An existing target is replaced only if it is empty, or was written by the same command: its file `marker` then
    contains `sign`.
    """
    target = target.resolve()
    ours = (target / marker).is_file() and sign.encode() in (target / marker).read_bytes()
    if target.exists() and not ours and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists and was not written by this command. Choose another --out, or remove it.")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
    draft.mkdir(parents=True)
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft)
        raise
    if not target.exists():
        draft.rename(target)
        return
    previous = target.rename(draft.with_name(f"{draft.name}.previous"))
    draft.rename(target)
    carry_over(previous, target)
    shutil.rmtree(previous)


def carry_over(previous: Path, target: Path) -> None:
    """Move what a user keeps beside a model, such as a report, into the folder that replaces it."""
    for entry in previous.iterdir():
        if not (target / entry.name).exists() and entry.suffix not in MODEL_SUFFIXES:
            entry.rename(target / entry.name)
