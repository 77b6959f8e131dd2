"""Loading transformers checkpoints safely, and running them as the reference for a bundle."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from affineur.arrays import Floats
from affineur.errors import ModelError
from affineur.progress import progress_bar
from affineur.texts import Text, halves

MAX_TOKENS = 512
MAX_CHARACTERS = 100_000
TOKENS_PER_PASS = 4096
OFFSET_POSITIONS = ("camembert", "roberta", "xlm-roberta")  # their positions start after the padding id

Row = dict[str, list[int]]
"""One tokenised text: `input_ids`, `attention_mask`, and `token_type_ids` where the model reads them."""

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
    def max_tokens(self) -> int:
        return int(min(MAX_TOKENS, self.config.max_position_embeddings - self.position_offset))

    def encode(self, texts: Sequence[Text]) -> list[Row]:
        """Tokenise as transformers does, reading `<s>` and the like in a text as plain characters."""
        options = {"truncation": True, "max_length": self.max_tokens, "split_special_tokens": True}
        # Tokenizers do not stop at the limit, and nothing this far into a text can be kept.
        clipped = [[half[:MAX_CHARACTERS] for half in halves(text)] for text in texts]
        return [dict(self.tokenizer(*text, **options)) for text in clipped]

    def pad(self, rows: list[Row]) -> Any:
        return self.tokenizer.pad(rows, padding_side="right", return_tensors="pt").to(self.device)

    def predict(self, texts: Sequence[Text]) -> Floats:
        """Return the model's own logits [texts, classes], or its mean token vectors when it has no head."""
        rows = self.encode(texts)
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
    checkpoint, missing = _load(source, AutoModelForSequenceClassification)
    if missing:
        raise ModelError(
            f"{source} has no trained classification head (it lacks {', '.join(missing[:4])}). "
            f"Fine-tune it first: affineur train FILE --base {source} --out DIR"
        )
    return checkpoint


def load_encoder(source: str) -> Checkpoint:
    """Load the encoder alone, whether or not the checkpoint has a head."""
    checkpoint, missing = _load(source, AutoModel)
    _require_encoder(source, missing)
    return checkpoint


def load_base(source: str, labels: Sequence[str], multi_label: bool) -> Checkpoint:
    """Load an encoder under a new, random head. A head that it already has was trained for other labels."""
    encoder = load_encoder(source)
    config = encoder.config
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "multi_label_classification" if multi_label else "single_label_classification"
    with _explained(source):
        model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    model.base_model.load_state_dict(encoder.model.state_dict(), strict=False)
    return Checkpoint(model.config, encoder.tokenizer, model.to(encoder.model.device))


def load_config_and_tokenizer(source: str) -> tuple[Any, Any]:
    with _explained(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    # Without its files, transformers builds a tokenizer that knows only the special tokens, and says nothing.
    if tokenizer.vocab_size <= len(tokenizer.all_special_ids) + 2:
        raise ModelError(
            f"{source} has no tokenizer files. Save the tokenizer that it was trained with into the same folder: "
            "AutoTokenizer.from_pretrained(BASE).save_pretrained(FOLDER)"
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


def _load(source: str, kind: Any) -> tuple[Checkpoint, list[str]]:
    _, tokenizer = load_config_and_tokenizer(source)
    with _explained(source):
        model, loading = kind.from_pretrained(
            source, dtype=torch.float32, trust_remote_code=False, weights_only=True, output_loading_info=True
        )
    model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
    return Checkpoint(model.config, tokenizer, model), sorted(loading["missing_keys"])


def _require_encoder(source: str, missing: list[str]) -> None:
    if absent := [name for name in missing if not name.startswith("pooler")]:
        raise ModelError(f"{source} lacks {len(absent)} of its encoder's weights, such as {absent[0]}.")


@contextmanager
def _explained(source: str) -> Iterator[None]:
    """Turn the many ways in which loading fails into one error that names the checkpoint."""
    try:
        yield
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"The weights of {source} hold pickled objects other than tensors, which are never run. "
            "Save the model again with save_pretrained()."
        ) from error
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise ModelError(
                f"{source} needs its own Python code, which is never run. Use an architecture that transformers ships."
            ) from error
        cause = " ".join(str(error).split())[:400]
        raise ModelError(
            f"Cannot load {source}, which must be a folder written by save_pretrained() or a Hub id: {cause}"
        ) from error
