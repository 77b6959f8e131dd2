"""Writing a whole folder so that readers never see half of it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from affineur.errors import InputError


@contextmanager
def replacing_folder(target: Path, marker: str) -> Iterator[Path]:
    """Yield an empty folder beside `target`, and rename it into place if the block succeeds.

    An existing target is replaced only if it is empty, or holds `marker`: a sign that the same command wrote it.
    Files in it that the new folder has no namesake for are kept, unless they are graphs or weights.
    """
    target = target.resolve()
    if target.exists() and not (target.is_dir() and ((target / marker).exists() or not any(target.iterdir()))):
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
    for entry in previous.iterdir():
        if not (target / entry.name).exists() and entry.suffix not in (".onnx", ".weights", ".data", ".safetensors"):
            entry.rename(target / entry.name)
    shutil.rmtree(previous)
