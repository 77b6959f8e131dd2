"""What is slow to make and is never timed: a checkpoint's conversions, and the peers' answers.

It is kept in the user's cache folder, under a hash of the checkpoint's content. It holds no text.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from affineur.bundle.replacing import replacing_folder
from affineur.console import note
from affineur.errors import ModelError
from affineur.files import read_texts
from affineur.types import Floats, Text
from affineur_bench.speed.hardware import cpu_features
from affineur_bench.speed.peers import interpreter
from affineur_bench.speed.processes import Worker

CONVERSIONS = {
    # artefact: its source, and the module and function that make it, in the environment of the module's name
    "onnx": ("checkpoint", "optimum", "export"),
    "onnx-O2": ("onnx", "optimum", "optimise"),
    "onnx-O2-int8": ("onnx-O2", "optimum", "quantise"),
    "onnx-fp16": ("onnx", "optimum", "halve"),
    "openvino": ("checkpoint", "openvino", "export"),
    "openvino-int8": ("openvino", "openvino", "quantise"),
}
DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json")
CALIBRATION_TEXTS = 300  # NNCF's default


def cache_root() -> Path:
    return user_cache_path("affineur") / "bench"


class Converted:
    """One checkpoint, in the form that each peer needs, with each peer's answers to `texts`."""

    def __init__(self, source: Path, texts: Sequence[Text], environments: Path, threads: int) -> None:
        if not (source / "config.json").is_file():
            raise ModelError(f"{source} has no config.json. --checkpoint takes the folder that a bundle came from.")
        self._source, self._texts, self._environments, self._threads = source, texts, environments, threads
        self._folder = cache_root() / _content_hash(source)

    def artefact(self, name: str) -> Path:
        """Return a converted model's folder, making it and its sources if they are absent."""
        with ExitStack() as stack:

            @cache  # importing a converter takes as long as some conversions
            def converter(module: str) -> Worker:
                python = interpreter(module, self._environments)
                return stack.enter_context(Worker(f"The conversion for {module}", python, self._threads))

            return self._make(name, converter)

    def _make(self, name: str, converter: Callable[[str], Worker]) -> Path:
        options: dict[str, Any] = {}
        if name == "openvino-int8":
            options = {"texts": self._calibration_texts()}
        elif name == "onnx-O2-int8":
            options = {"vnni": any("vnni" in feature for feature in cpu_features())}
        target = self._folder / (f"{name}-{_hash(options)}" if options else name)
        if target.exists():
            return target
        source = self._source if name == "checkpoint" else self._make(CONVERSIONS[name][0], converter)
        note(f"Converting {self._source.name}: {name}")
        with replacing_folder(target) as draft:
            if name == "checkpoint":
                _save_portable(self._checkpoint, draft)
            else:
                _, module, function = CONVERSIONS[name]
                converter(module).ask("convert", module, function, {"source": source, "out": draft, **options})
                for file in DESCRIPTION:
                    shutil.copyfile(source / file, draft / file)
        return target

    def reference(self) -> Floats:
        """Return the logits of transformers in fp32, with its own tokenising."""
        return self.answers("reference", lambda: self._checkpoint.predict(self._texts))

    def answers(self, engine: str, compute: Callable[[], Floats]) -> Floats:
        file = self._folder / f"{engine}-{_hash([self._texts, cpu_features()])}.npy"
        if not file.exists():
            note(f"Recording answers on {self._source.name}: {engine}")
            logits = compute()
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(draft := file.with_suffix(".draft.npy"), logits)
            draft.replace(file)
        logits = np.load(file)
        return np.pad(logits, ((0, 0), (1, 0))) if logits.shape[1] == 1 else logits  # a bundle has two classes

    @cached_property
    def _checkpoint(self) -> Any:
        from affineur_export.checkpoint.loading import load_classifier

        return load_classifier(str(self._source))

    def _calibration_texts(self) -> list[Text]:
        """Use the training texts where `affineur train` left them, as a bundle does. Others can only help the peer."""
        trained = self._source / "train.jsonl"
        texts = read_texts(trained) if trained.is_file() else self._texts
        return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:CALIBRATION_TEXTS]]


def _save_portable(checkpoint: Any, folder: Path) -> None:
    """Save a checkpoint that transformers 4 reads as transformers 5 does, with each class named by its number."""
    from affineur_export.checkpoint.description import write_tokenizer

    config = checkpoint.model.config
    config.id2label = {index: str(index) for index in range(config.num_labels)}
    config.label2id = {name: index for index, name in config.id2label.items()}
    checkpoint.model.save_pretrained(folder)
    write_tokenizer(checkpoint, folder)
    tokenizer = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": list(checkpoint.encode(["a"])[0]),
        "model_max_length": checkpoint.max_tokens,
        "pad_token": checkpoint.tokenizer.pad_token,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))


def _content_hash(folder: Path) -> str:
    digests = {}
    for file in sorted(folder.iterdir()):
        if file.suffix in (".json", ".safetensors", ".bin", ".model", ".txt"):
            with file.open("rb") as stream:
                digests[file.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return _hash(digests)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
