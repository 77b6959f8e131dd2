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
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from affineur.bundle.replacing import replacing_file, replacing_folder
from affineur.console import note
from affineur.errors import ModelError
from affineur.files import read_texts
from affineur.types import Floats, Text
from affineur_bench.speed.hardware import cpu_features
from affineur_bench.speed.peers import interpreter
from affineur_bench.speed.processes import EngineProcess


class Conversion(NamedTuple):
    """How one artefact is made from another."""

    source: str
    module: str  # in `engines`; it runs in the environment of the same name
    function: str


CONVERSIONS = {
    "onnx": Conversion("checkpoint", "optimum", "export"),
    "onnx-O2": Conversion("onnx", "optimum", "optimise"),
    "onnx-O2-int8": Conversion("onnx-O2", "optimum", "quantise"),
    "onnx-fp16": Conversion("onnx", "optimum", "to_fp16"),
    "openvino": Conversion("checkpoint", "openvino", "export"),
    "openvino-int8": Conversion("openvino", "openvino", "quantise"),
}
COPIED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")  # from each artefact to the next
CACHE_FORMAT = 2  # raise it when the same checkpoint must give other artefacts or answers
CALIBRATION_TEXTS = 300  # NNCF's default


def cache_root() -> Path:
    """Return the benchmark's folder in the user's cache. It may not exist yet."""
    return user_cache_path("affineur") / "bench"


class CheckpointCache:
    """One checkpoint, in the form that each peer needs, with each peer's answers to `texts`.

    Args:
        source: The checkpoint's folder. It is only read.
        texts: The texts of the benchmark.
        environments: The folder that holds the peers' environments, in which conversions run.
        threads: For each conversion.
    """

    def __init__(self, source: Path, texts: Sequence[Text], environments: Path, threads: int) -> None:
        if not (source / "config.json").is_file():
            raise ModelError(f"{source} has no config.json. --checkpoint takes the folder that a bundle came from.")
        self._source = source
        self._texts = texts
        self._environments = environments
        self._threads = threads
        self._folder = cache_root() / _content_hash(source)

    def artefact(self, name: str) -> Path:
        """Return the folder of "checkpoint" or of one of `CONVERSIONS`, making it and its sources if need be."""
        with ExitStack() as stack:

            @cache  # importing a converter takes as long as some conversions
            def converter(module: str) -> EngineProcess:
                python = interpreter(module, self._environments)
                return stack.enter_context(EngineProcess(f"The conversion for {module}", python, self._threads))

            return self._make(name, converter)

    def _make(self, name: str, converter: Callable[[str], EngineProcess]) -> Path:
        options: dict[str, Any] = {}
        if name == "openvino-int8":
            options = {"texts": self._calibration_texts()}
        elif name == "onnx-O2-int8":
            options = {"vnni": any("vnni" in feature for feature in cpu_features())}
        target = self._folder / (f"{name}-{_hash(options)}" if options else name)
        if target.exists():
            return target
        source = self._source if name == "checkpoint" else self._make(CONVERSIONS[name].source, converter)
        note(f"Converting {self._source.name}: {name}")
        with replacing_folder(target) as draft:
            if name == "checkpoint":
                _save_portable(self._checkpoint, draft)
            else:
                _, module, function = CONVERSIONS[name]
                arguments = {"source": source, "out": draft, **options}
                converter(module).ask("convert", module, function, arguments)
                for file in COPIED_FILES:
                    shutil.copyfile(source / file, draft / file)
        return target

    def reference(self) -> Floats:
        """Return the logits of transformers in fp32, with its own tokenising."""
        return self.answers("reference", lambda: self._checkpoint.predict(self._texts))

    def answers(self, engine: str, compute: Callable[[], Floats]) -> Floats:
        """Return an engine's logits. `compute` is called unless they were stored for these texts on such a CPU."""
        file = self._folder / f"{engine}-{_hash([self._texts, cpu_features()])}.npy"
        if not file.exists():
            note(f"Recording answers on {self._source.name}: {engine}")
            computed = compute()
            with replacing_file(file) as draft:
                np.save(draft, computed)
        logits: Floats = np.load(file)
        if logits.shape[1] == 1:  # a bundle makes two classes of one output, and the first one's logit is 0
            return np.pad(logits, ((0, 0), (1, 0)))
        return logits

    @cached_property
    def _checkpoint(self) -> Any:
        from affineur_export.checkpoint.loading import load_classifier

        return load_classifier(str(self._source))

    def _calibration_texts(self) -> list[Text]:
        """Use the training texts where `affineur train` left them, as a bundle does. Others can only help the peer."""
        trained = self._source / "train.jsonl"
        texts = read_texts(trained) if trained.is_file() else self._texts
        return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:CALIBRATION_TEXTS].tolist()]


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
        "truncation_side": checkpoint.tokenizer.truncation_side,
        "pad_token": checkpoint.tokenizer.pad_token,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))


def _content_hash(folder: Path) -> str:
    digests = {}
    for file in sorted(folder.iterdir()):
        if file.suffix in (".json", ".safetensors", ".bin", ".model", ".txt"):
            with file.open("rb") as stream:
                digests[file.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return _hash([CACHE_FORMAT, digests])


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
