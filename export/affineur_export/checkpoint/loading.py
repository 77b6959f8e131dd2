"""Loading transformers checkpoints safely, and running them as the reference for a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from affineur.console import plural, progress_bar
from affineur.engine.batch import split_by_budget
from affineur.engine.tokenizer import TextEncoder
from affineur.errors import ModelError
from affineur.types import Floats, Ints, Text
from affineur_export.checkpoint import diagnosis
from affineur_export.checkpoint.diagnosis import explained
from affineur_export.checkpoint.reference import ReferenceTokenizer, TokenisedText
from affineur_export.checkpoint.tokenizer import (
    engine_tokenizer,
    load_tokenizer,
    moses_settings,
    own_tokens,
    structural_tokens,
)

MAX_TOKENS = 512
CPU_TOKEN_BUDGET = 1024  # activations take most of training's memory, and a CPU gains little from larger passes
GPU_TOKEN_BUDGET = 4096
OFFSET_POSITIONS = ("camembert", "roberta", "xlm-roberta")  # their positions start after the padding id

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Checkpoint:
    """A transformers model in fp32, with its config and its tokenizer."""

    config: Any
    tokenizer: Any
    model: Any

    @property
    def device(self) -> Any:
        """The PyTorch device that takes the model's inputs."""
        return self.model.device

    @property
    def token_budget(self) -> int:
        """The padded tokens that one forward pass should hold at most."""
        return GPU_TOKEN_BUDGET if self.device.type == "cuda" else CPU_TOKEN_BUDGET

    @property
    def position_offset(self) -> int:
        """The position id of a text's first token."""
        return int(self.config.pad_token_id) + 1 if self.config.model_type in OFFSET_POSITIONS else 0

    @property
    def positions(self) -> int:
        """How many tokens the model can take, up to 512."""
        return int(min(MAX_TOKENS, self.config.max_position_embeddings - self.position_offset))

    @property
    def max_tokens(self) -> int:
        """Where a text is cut: at the model's positions, or at the tokenizer's own limit if that is lower."""
        return int(min(self.positions, self.tokenizer.model_max_length))

    @cached_property
    def plain_tokens(self) -> set[str]:
        """The special tokens that are plain text in a ticket: the structural ones, and any with no embedding."""
        without_embedding = {
            token.content
            for token_id, token in self.tokenizer.added_tokens_decoder.items()
            if token.special and token_id >= self.config.vocab_size
        }
        return structural_tokens(self.tokenizer) | without_embedding

    @cached_property
    def reference(self) -> ReferenceTokenizer:
        """The tokenizer as transformers alone runs it, which a bundle is checked against."""
        own = [token for token in own_tokens(self.tokenizer) if token not in self.plain_tokens]
        return ReferenceTokenizer(self.tokenizer, self.positions, self.plain_tokens, own)

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        backend = engine_tokenizer(self.tokenizer, self.plain_tokens)
        return TextEncoder(backend, self.max_tokens, self.tokenizer.truncation_side, moses_settings(self.tokenizer))

    def encode(self, texts: Sequence[Text]) -> list[TokenisedText]:
        """Tokenise as a bundle of this checkpoint does."""
        return self.encode_windows(texts, 1)[0]

    def encode_windows(self, texts: Sequence[Text], windows: int) -> tuple[list[TokenisedText], Ints]:
        """Do as `encode`, but cut a long text into this many `windows` at most. Also return each one's text number."""
        if not (self.tokenizer.is_fast or moses_settings(self.tokenizer)):  # it can be trained, though not exported
            return self.reference.encode(texts), np.arange(len(texts))
        encoded = self._text_encoder.encode(texts, windows=windows)
        tokenised = [{"input_ids": ids, "attention_mask": [1] * len(ids)} for ids in encoded.ids]
        if "token_type_ids" in self.tokenizer.model_input_names:
            for text, types in zip(tokenised, encoded.types, strict=True):
                text["token_type_ids"] = types
        return tokenised, np.array(encoded.text_numbers, np.int64)

    def pad(self, texts: list[TokenisedText]) -> Any:
        """Return the model's inputs for these texts: tensors [texts, longest], by name."""
        return self.tokenizer.pad(texts, padding_side="right", return_tensors="pt").to(self.device)

    def predict(self, texts: Sequence[Text]) -> Floats:
        """Return the logits [texts, classes] that transformers alone gives, or its mean token vectors with no head."""
        tokenised = self.reference.encode(texts)
        groups = split_by_budget(token_counts(tokenised), self.token_budget)
        outputs = []
        with torch.inference_mode(), progress_bar() as progress:
            for rows in progress.track(groups, description="Running the checkpoint"):
                outputs.append(self._forward(self.pad([tokenised[row] for row in rows])))
        in_order: Floats = torch.cat(outputs).cpu().numpy()[np.argsort(np.concatenate(groups))]
        return in_order

    def class_logits(self, texts: Sequence[Text]) -> Floats:
        """Do as `predict`, but make two classes of a single output, as a bundle does: 0 for a no, and it for a yes."""
        logits = self.predict(texts)
        return np.pad(logits, ((0, 0), (1, 0))) if logits.shape[1] == 1 else logits

    def _forward(self, inputs: Any) -> Any:
        output = self.model(**inputs)
        return output.logits if "logits" in output else mean_tokens(output.last_hidden_state, inputs["attention_mask"])


def mean_tokens(hidden: Any, mask: Any) -> Any:
    """Average each text's token vectors, padding apart: [B, L, H] and [B, L] -> [B, H]."""
    return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def token_counts(texts: Sequence[TokenisedText]) -> Ints:
    """Return each text's number of tokens."""
    return np.array([len(text["input_ids"]) for text in texts], np.int64)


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
        raise ModelError(
            f"{source} lacks {plural(len(absent), 'weight')} of its encoder, such as {absent[0]}. "
            "Save the whole model again with save_pretrained()."
        )
    return Checkpoint(model.config, tokenizer, model)


def load_base(source: str, labels: Sequence[str], multi_label: bool) -> Checkpoint:
    """Load an encoder under a new, random head. A head that it already has was trained for other labels."""
    encoder = load_encoder(source)
    config = encoder.config
    name_classes(config, labels, multi_label)
    with explained(source):
        model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    model.base_model.load_state_dict(encoder.model.state_dict(), strict=False)
    return Checkpoint(model.config, encoder.tokenizer, model.to(encoder.model.device))


def name_classes(config: Any, labels: Sequence[str], multi_label: bool) -> None:
    """Write a new task into a config, as transformers names it."""
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "multi_label_classification" if multi_label else "single_label_classification"


def load_config_and_tokenizer(source: str) -> tuple[Any, Any]:
    """Load a checkpoint but for its weights. Raise a `ModelError` if its tokenizer is absent or unusable."""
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


def _load_model(source: str, auto_class: Any) -> tuple[Any, dict[str, Any]]:
    """Return the model, and transformers' account of the weights that it lacks or leaves unused."""
    with explained(source):
        model, loading = auto_class.from_pretrained(
            source,
            dtype=torch.float32,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are refused below, with their cause
        )
    diagnosis.require_shapes(source, model.config, sorted(loading["mismatched_keys"]))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return model.to(device).eval(), loading
