"""A bundle with its texts: fair samples of them, texts of a given length, and the judging of answers."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import tokenizers

from affineur.bundle import TOKENIZER, read_bundle
from affineur.engine.tokenizer import Tokenizer
from affineur.errors import ModelError
from affineur.evaluation.held_out import read_labelled
from affineur.files import read_texts
from affineur.text.cleaning import cleaned
from affineur.types import DEPTHS, Depth, Flags, Floats, Ints, Text, TruncationSide, halves
from affineur_bench.speed.cache import CheckpointCache
from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders
from affineur_bench.speed.results import Fidelity, ModelFacts
from affineur_export.demo import SAMPLE_TICKETS
from affineur_export.verify.budget import Reference

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fill the unit interval evenly, however few they are


class Workload:
    """One model and the texts on which every engine runs it.

    Attributes:
        texts: Those drawn from the plan's file, in the file's order.
        truth: Their labels, as the task encodes them, or None if the file has none.
        lengths: Their tokens, as the bundle reads them.
        order: Their rows, ordered so that any first few have the file's mix of lengths.
        cache: The checkpoint's conversions, or None with no checkpoint.
        reference: PyTorch's logits in fp32, or None with no checkpoint.
    """

    def __init__(self, name: str, folders: ModelFolders, plan: BenchmarkPlan) -> None:
        self.name = name
        self.bundle = read_bundle(folders.bundle)
        self.manifest = self.bundle.manifest
        self.variant = self.bundle.variant(plan.device)
        self.task = self.bundle.task
        if not self.task.has_head:
            raise ModelError(
                f"{folders.bundle} has no trained head, and cannot classify. Export a fine-tuned checkpoint."
            )
        # The bundle's own tokenizer does not say where in a text each token lies.
        self._offsets_tokenizer = tokenizers.Tokenizer.from_file(str(self.bundle.path / TOKENIZER))
        self._offsets_tokenizer.encode_special_tokens = True
        self._offsets_tokenizer.no_truncation()
        texts, self.truth = self._read(plan)
        self.texts = self._as_peers_read(texts)
        self.lengths = Tokenizer(self.bundle).encode(self.texts, self.manifest.truncation_side).batch.lengths
        self.order = spread_by_length(self.lengths)
        self.cache: CheckpointCache | None = None
        self.reference: Floats | None = None
        if folders.checkpoint:
            self.cache = CheckpointCache(folders.checkpoint, self.texts, plan.environments, plan.threads)
            self.reference = self.cache.reference()
            classes = self.reference.shape[1]
            if classes != len(self.task.labels):
                raise ModelError(
                    f"{folders.checkpoint} has {classes} classes, and {folders.bundle} has {len(self.task.labels)}. "
                    "Give each bundle its own --checkpoint, in the same order."
                )

    @property
    def depths(self) -> tuple[Depth, ...]:
        """The depths at which the bundle is timed: adaptive if it has an exit, and then full."""
        return DEPTHS if len(self.variant.answering_stages) > 1 else ("full",)

    def facts(self) -> ModelFacts:
        """Describe the model and its texts, for the results."""
        *exits, layers = self.variant.answering_stages.values()
        return ModelFacts(
            name=self.name,
            version=self.bundle.version,
            precision=self.variant.precision,
            layers=layers,
            exits=exits,
            texts=len(self.texts),
            mean_tokens=float(self.lengths.mean()),
        )

    def sample(self, count: int) -> list[Text]:
        """Return up to `count` texts, and at least one, in the file's order and with the file's mix of lengths."""
        return [self.texts[row] for row in np.sort(self.order[: max(1, count)])]

    def stream(self, count: int) -> list[Text]:
        """Return `count` texts, going round the file if need be. Any first few have the file's mix of lengths."""
        return [self.texts[row] for row in np.resize(self.order, count)]

    def of_length(self, tokens: int, count: int) -> list[Text]:
        """Return `count` texts of `tokens` tokens, made by joining the file's and cutting the result."""
        rows = cycle(self.order.tolist())
        joined = []
        for _ in range(count):
            parts: list[str] = []
            size = 0
            while size < 2 * tokens:
                row = next(rows)
                parts += halves(self.texts[row])
                size += max(1, int(self.lengths[row]) - 4)  # less its special tokens
            joined.append(" ".join(parts))
        return list(self.truncate(joined, tokens, "right"))

    def truncate(self, texts: Sequence[str], tokens: int, side: TruncationSide) -> list[str]:
        """Cut each text down to `tokens` tokens, special ones included. A long text loses its `side`."""
        room = tokens - self._offsets_tokenizer.num_special_tokens_to_add(False)
        return [self._truncate(text, room, side) for text in texts]

    def correct(self, logits: Floats, rows: Ints | slice = slice(None)) -> Flags | None:
        """Say which answers to these rows of `texts` are right, or return None if the file has no labels."""
        return None if self.truth is None else self.task.correct(logits, self.truth[rows])

    def judge(self, logits: Floats, rows: Ints | slice = slice(None)) -> Fidelity:
        """Compare answers to these rows of `texts` with PyTorch's and with the labels, where there are any."""
        correct = self.correct(logits, rows)
        accuracy = None if correct is None else float(correct.mean())
        if self.reference is None:
            return Fidelity(len(logits), accuracy=accuracy)
        checks = Reference(self.task, self.reference[rows], np.empty(0, np.int64)).compare(logits)
        return Fidelity(len(logits), checks.agreement, checks.raw_agreement, accuracy, checks.largest_gap)

    def _truncate(self, text: str, room: int, side: TruncationSide) -> str:
        """Cut until the text fits: what is left of a word may take more tokens on its own than it did in the word."""
        while True:
            offsets = self._offsets_tokenizer.encode(text, add_special_tokens=False).offsets
            if len(offsets) <= room or len(text) == 1:
                return text
            if side == "right":
                _, end = offsets[room - 1]
                text = text[: min(end, len(text) - 1)]
            else:
                start, _ = offsets[-room]
                text = text[max(start, 1) :]

    def _read(self, plan: BenchmarkPlan) -> tuple[list[Text], Ints | None]:
        truth = None
        if plan.data:
            none_label = next(iter(self.manifest.variants.values())).calibration.none_label
            examples = read_labelled(plan.data, plan.columns, self.manifest, none_label).on_topic(none_label)
            texts = examples.texts
            truth = self.task.encode(examples.labels)
        elif plan.texts:
            texts = read_texts(plan.texts, plan.columns, remembered=self.manifest.columns)
        else:
            texts = read_texts(SAMPLE_TICKETS)
        rows = np.sort(np.random.default_rng(0).permutation(len(texts))[: plan.limit])
        return [texts[row] for row in rows], None if truth is None else truth[rows]

    def _as_peers_read(self, texts: list[Text]) -> list[Text]:
        """Clean the texts, and cut each to one window. No peer cleans or has windows, and all must read the same."""
        texts = [cleaned(text, self.manifest.cleaning) for text in texts]
        text_numbers = Tokenizer(self.bundle).encode(texts).text_numbers
        if text_numbers is not None:
            for row in np.flatnonzero(np.bincount(text_numbers) > 1):
                parts = halves(texts[row])
                cut = self.truncate(parts, self.manifest.max_tokens // len(parts), self.manifest.truncation_side)
                texts[row] = cut[0] if len(cut) == 1 else (cut[0], cut[1])
        return texts


def spread_by_length(lengths: Ints) -> Ints:
    """Order the rows so that every prefix covers short and long texts in the proportions of the whole.

    A slow engine gets through few texts in its turn, and a plain random draw of a few would be luck.
    """
    shuffled = np.random.default_rng(0).permutation(len(lengths))
    by_length = shuffled[lengths[shuffled].argsort(kind="stable")]
    quantiles = (0.5 + GOLDEN_RATIO * np.arange(len(lengths))) % 1
    ranks = quantiles.argsort().argsort()
    rows: Ints = by_length[ranks]
    return rows
