"""A bundle with its texts: fair samples of them, texts of a given length, and the judging of answers."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from affineur.bundle import TOKENIZER, read_bundle
from affineur.errors import ModelError
from affineur.evaluation.held_out import read_labelled
from affineur.files import read_texts
from affineur.types import Flags, Floats, Ints, Text, halves
from affineur_bench.speed.cache import Converted
from affineur_bench.speed.plan import Plan
from affineur_bench.speed.results import Fidelity, ModelFacts
from affineur_export.demo import SAMPLE_TICKETS
from affineur_export.verify.budget import Reference

GOLDEN = (5**0.5 - 1) / 2


class Workload:
    def __init__(self, name: str, bundle: Path, checkpoint: Path | None, plan: Plan) -> None:
        self.name, self.bundle = name, read_bundle(bundle)
        self.manifest, self.variant = self.bundle.manifest, self.bundle.variant(plan.device)
        if self.manifest.task == "embedding":
            raise ModelError(f"{bundle} has no trained head, and cannot classify. Export a fine-tuned checkpoint.")
        self.task = self.bundle.task
        self.texts, self.truth = self._read(plan)
        self._tokenizer = Tokenizer.from_file(str(self.bundle.path / TOKENIZER))
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.enable_truncation(self.manifest.max_tokens)
        self.lengths = np.array([len(encoding) for encoding in self._tokenizer.encode_batch_fast(self.texts)])
        self.order = spread(self.lengths)
        self.converted = Converted(checkpoint, self.texts, plan.environments, plan.threads) if checkpoint else None
        self.reference = self.converted.reference() if self.converted else None
        if self.reference is not None and self.reference.shape[1] != len(self.manifest.labels):
            raise ModelError(
                f"{checkpoint} has {self.reference.shape[1]} classes, and {bundle} has {len(self.manifest.labels)}. "
                "Give each bundle its own --checkpoint, in the same order."
            )

    def facts(self) -> ModelFacts:
        stages = self.variant.stages
        exits = [stage.layers for stage in stages if stage.exit]
        figures = (stages[-1].layers, exits, len(self.texts), float(self.lengths.mean()))
        return ModelFacts(self.name, self.bundle.version, self.variant.precision, *figures)

    def sample(self, count: int) -> list[Text]:
        """Return up to `count` texts in the file's order, with the file's mix of lengths."""
        return [self.texts[row] for row in np.sort(self.order[: max(1, count)])]

    def stream(self, count: int) -> list[Text]:
        """Return `count` texts, going round the file if need be. Any first few have the file's mix of lengths."""
        return [self.texts[row] for row in np.resize(self.order, count)]

    def of_length(self, tokens: int, count: int) -> list[Text]:
        """Return texts of `tokens` tokens, made by joining the file's and cutting the result."""
        source = cycle(zip(self.stream(len(self.texts)), self.lengths[self.order].tolist(), strict=True))
        joined = []
        for _ in range(count):
            parts: list[str] = []
            size = 0
            while size < 2 * tokens:
                text, length = next(source)
                parts += halves(text)
                size += max(1, length - 4)  # less its special tokens
            joined.append(" ".join(parts))
        return list(self.clipped(joined, tokens))

    def clipped(self, texts: Sequence[str], tokens: int) -> list[str]:
        """Cut texts after `tokens` tokens, special ones included."""
        room = tokens - self._tokenizer.num_special_tokens_to_add(False)
        encodings = self._tokenizer.encode_batch(list(texts), add_special_tokens=False)
        cuts = [next(islice(each.offsets, room - 1, None), (0, None))[1] for each in encodings]
        return [text[:cut] for text, cut in zip(texts, cuts, strict=True)]

    def right(self, logits: Floats, rows: Ints | slice = slice(None)) -> Flags | None:
        return None if self.truth is None else self.task.correct(logits, self.truth[rows])

    def judge(self, logits: Floats, rows: Ints | slice = slice(None)) -> Fidelity:
        """Compare answers to these rows with PyTorch's and with the labels, where there are any."""
        right = self.right(logits, rows)
        accuracy = None if right is None else float(right.mean())
        if self.reference is None:
            return Fidelity(len(logits), accuracy=accuracy)
        checks = Reference(self.task, self.reference[rows], np.empty(0, np.int64)).compare(logits)
        return Fidelity(len(logits), checks.agreement, checks.raw_agreement, accuracy)

    def _read(self, plan: Plan) -> tuple[list[Text], Ints | None]:
        truth = None
        if plan.data:
            examples = read_labelled(plan.data, plan.columns, self.manifest)
            texts = examples.texts
            truth = self.task.encode(examples.labels)
        elif plan.texts:
            texts = read_texts(plan.texts, plan.columns, remembered=self.manifest.columns)
        else:
            texts = read_texts(SAMPLE_TICKETS)
        rows = np.sort(np.random.default_rng(0).permutation(len(texts))[: plan.limit])
        return [texts[row] for row in rows], None if truth is None else truth[rows]


def spread(lengths: Ints) -> Ints:
    """Order the rows so that every prefix covers short and long texts in the proportions of the whole.

    A slow engine gets through few texts in its turn, and a plain random draw of a few would be luck.
    """
    shuffled = np.random.default_rng(0).permutation(len(lengths))
    by_length = shuffled[lengths[shuffled].argsort(kind="stable")]
    quantiles = (0.5 + GOLDEN * np.arange(len(lengths))) % 1
    rows: Ints = by_length[quantiles.argsort().argsort()]
    return rows
