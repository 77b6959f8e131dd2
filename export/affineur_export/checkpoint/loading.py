"""Loading transformers checkpoints safely, and running them as the reference for a bundle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from affineur.console import progress_bar
from affineur.engine.tokenizer import TextEncoder
from affineur.errors import ModelError
from affineur.types import Floats, Text
from affineur_export.checkpoint import diagnosis
from affineur_export.checkpoint.diagnosis import explained
from affineur_export.checkpoint.reference import ReferenceTokenizer
from affineur_export.checkpoint.reference import Row as Row
from affineur_export.checkpoint.tokenizer import (
    engine_tokenizer,
    load_tokenizer,
    moses_settings,
    own_tokens,
    structural_tokens,
)

MAX_TOKENS = 512
TOKENS_PER_PASS = 4096
OFFSET_POSITIONS = ("camembert", "roberta", "xlm-roberta")  # their positions start after the padding id

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Checkpoint:
    """A model in fp32 with its tokenizer."""

    config: Any
    tokenizer: Any
    model: Any

    @property
    def device(self) -> Any:
        return self.model.device

    @property
    def position_offset(self) -> int:
        return int(self.config.pad_token_id) + 1 if self.config.model_type in OFFSET_POSITIONS else 0

    @property
    def positions(self) -> int:
        return int(min(MAX_TOKENS, self.config.max_position_embeddings - self.position_offset))

    @property
    def max_tokens(self) -> int:
        return int(min(self.positions, self.tokenizer.model_max_length))

    @cached_property
    def plain_tokens(self) -> set[str]:
        """The special tokens that are plain text in a ticket: the structural ones, and any with no embedding."""
        added = self.tokenizer.added_tokens_decoder
        unlearnt = {token.content for at, token in added.items() if token.special and at >= self.config.vocab_size}
        return structural_tokens(self.tokenizer) | unlearnt

    @cached_property
    def reference(self) -> ReferenceTokenizer:
        own = [token for token in own_tokens(self.tokenizer) if token not in self.plain_tokens]
        return ReferenceTokenizer(self.tokenizer, self.positions, self.plain_tokens, own)

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        backend = engine_tokenizer(self.tokenizer, self.plain_tokens)
        return TextEncoder(backend, self.max_tokens, self.tokenizer.truncation_side, moses_settings(self.tokenizer))

    def encode(self, texts: Sequence[Text]) -> list[Row]:
        """Tokenise as a bundle of this checkpoint does."""
        if not (self.tokenizer.is_fast or moses_settings(self.tokenizer)):  # it can be trained, though not exported
            return self.reference.encode(texts)
        encoded = self._text_encoder.encode(texts)
        rows = [{"input_ids": ids, "attention_mask": [1] * len(ids)} for ids in encoded.ids]
        if "token_type_ids" in self.tokenizer.model_input_names:
            for row, types in zip(rows, encoded.types, strict=True):
                row["token_type_ids"] = types
        return rows

    def pad(self, rows: list[Row]) -> Any:
        return self.tokenizer.pad(rows, padding_side="right", return_tensors="pt").to(self.device)

    def predict(self, texts: Sequence[Text]) -> Floats:
        """Return the logits [texts, classes] that transformers alone gives, or its mean token vectors with no head."""
        rows = self.reference.encode(texts)
        lengths = [len(row["input_ids"]) for row in rows]
        order = np.argsort(lengths, kind="stable").tolist()
        with torch.inference_mode(), progress_bar() as progress:
            batches = progress.track(list(passes(order, lengths, 1024)), description="Reference answers")
            outputs = [self._forward(self.pad([rows[row] for row in batch])) for batch in batches]
        answers: Floats = torch.cat(outputs).cpu().numpy()[np.argsort(order)]
        return answers

    def _forward(self, batch: Any) -> Any:
        output = self.model(**batch)
        return output.logits if "logits" in output else mean_tokens(output.last_hidden_state, batch["attention_mask"])


def mean_tokens(hidden: Any, mask: Any) -> Any:
    """[B, L, H] and [B, L] -> [B, H]"""
    return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def passes(rows: list[int], lengths: list[int], tokens: int = TOKENS_PER_PASS) -> Iterator[list[int]]:
    """Cut rows, sorted by length, into runs of at most `tokens` padded tokens."""
    run: list[int] = []
    for row in rows:
        if run and (len(run) + 1) * lengths[row] > tokens:
            yield run
            run = []
        run.append(row)
    yield run


def load_classifier(source: str) -> Checkpoint:
    """Load a fine-tuned classifier, refusing one that transformers would complete with random weights."""
    config, tokenizer = load_config_and_tokenizer(source)
    diagnosis.require_classifier(source, config)
    diagnosis.require_labels(source, config)
    model, loading = _load_model(source, AutoModelForSequenceClassification)
    if missing := sorted(loading["missing_keys"]):
        raise diagnosis.no_head(source, f"it lacks {', '.join(missing[:4])}")
    diagnosis.require_whole_head(source, model, config.architectures, sorted(loading["unexpected_keys"]))
    return Checkpoint(model.config, tokenizer, model)


def load_encoder(source: str) -> Checkpoint:
    """Load the encoder alone, whether or not the checkpoint has a head."""
    _, tokenizer = load_config_and_tokenizer(source)
    model, loading = _load_model(source, AutoModel)
    if absent := sorted(name for name in loading["missing_keys"] if not name.startswith("pooler")):
        raise ModelError(f"{source} lacks {len(absent)} of its encoder's weights, such as {absent[0]}.")
    return Checkpoint(model.config, tokenizer, model)


def load_base(source: str, labels: Sequence[str], multi_label: bool) -> Checkpoint:
    """Load an encoder under a new, random head. A head that it already has was trained for other labels."""
    encoder = load_encoder(source)
    config = encoder.config
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "multi_label_classification" if multi_label else "single_label_classification"
    with explained(source):
        model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    model.base_model.load_state_dict(encoder.model.state_dict(), strict=False)
    return Checkpoint(model.config, encoder.tokenizer, model.to(encoder.model.device))


def load_config_and_tokenizer(source: str) -> tuple[Any, Any]:
    with explained(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = load_tokenizer(source)
    # Without its files, transformers builds a tokenizer that knows only the special tokens, and says nothing.
    if tokenizer.vocab_size <= len(tokenizer.all_special_ids) + 2:
        raise diagnosis.no_tokenizer(source)
    limit = tokenizer.model_max_length
    if not (isinstance(limit, int | float) and limit >= tokenizer.num_special_tokens_to_add(pair=True) + 2):
        raise ModelError(
            f"`model_max_length` is {limit!r} in the tokenizer_config.json of {source}, which leaves no room for a "
            "text. Set it to the number of tokens that the model was trained with, such as 512."
        )
    return config, tokenizer


def head_layers(model: Any) -> list[Any]:
    """Return the modules of the head in order, from the dense one that reads the last layer's [CLS] vector."""
    family = model.config.model_type
    if family in OFFSET_POSITIONS:
        return [model.classifier.dense, torch.nn.Tanh(), model.classifier.out_proj]
    if family == "bert":
        return [model.bert.pooler.dense, torch.nn.Tanh(), model.classifier]
    if family == "distilbert":
        return [model.pre_classifier, torch.nn.ReLU(), model.classifier]
    if family == "deberta-v2":
        return [model.pooler.dense, torch.nn.GELU(), model.classifier]
    if family == "flaubert":
        return [model.sequence_summary.summary, model.sequence_summary.activation]
    raise ModelError(f"The head of a {family} model cannot be trained alone. Leave out --freeze.")


def _load_model(source: str, kind: Any) -> tuple[Any, dict[str, Any]]:
    """Return the model, and transformers' account of the weights that it lacks or leaves unused."""
    with explained(source):
        model, loading = kind.from_pretrained(
            source,
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below, with their cause
        )
    diagnosis.require_shapes(source, model.config, sorted(loading["mismatched_keys"]))
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), loading
