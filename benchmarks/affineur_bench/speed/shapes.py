"""Models of CamemBERT's sizes with random weights: they time like the real ones, and need no download."""

from pathlib import Path

from affineur.bundle.replacing import replacing_folder
from affineur.console import note
from affineur.errors import InputError
from affineur.files import read_texts
from affineur.types import Device
from affineur_bench.speed.cache import cache_root
from affineur_bench.speed.plan import ModelFolders
from affineur_export.demo import SAMPLE_TICKETS

BASE = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "vocab_size": 32_005}
SHAPES = {"camembert": BASE | {"num_hidden_layers": 12}, "distilcamembert": BASE | {"num_hidden_layers": 6}}


def random_model(shape: str, device: Device, scratch: Path) -> ModelFolders:
    """Return a bundle, exported into `scratch` as a user would for this device, and its checkpoint."""
    if shape not in SHAPES:
        raise InputError(f"There is no shape {shape!r}. Choose among {', '.join(SHAPES)}.")
    from affineur_export.export import Options, export

    checkpoint = cache_root() / f"random-{shape}"
    bundle = scratch / f"random-{shape}"
    if not checkpoint.exists():
        with replacing_folder(checkpoint) as draft:
            _save_checkpoint(shape, draft)
    note(f"Exporting {bundle.name}")
    options = Options(precision="fp16") if device == "cuda" else Options(texts=SAMPLE_TICKETS, exits=False, gpu=False)
    export(str(checkpoint), bundle, options)
    return ModelFolders(bundle, checkpoint)


def _save_checkpoint(shape: str, folder: Path) -> None:
    """Save seeded weights, with a tokenizer of CamemBERT's kind that is trained on the sample tickets."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
    from transformers import CamembertConfig, CamembertForSequenceClassification, PreTrainedTokenizerFast

    special = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(special_tokens=list(special.values()), unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator(read_texts(SAMPLE_TICKETS), trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=False)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    torch.manual_seed(0)
    config = CamembertConfig(**SHAPES[shape], max_position_embeddings=514, type_vocab_size=1, num_labels=8)
    CamembertForSequenceClassification(config).save_pretrained(folder)
