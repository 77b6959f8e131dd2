"""The model that `build` trains: an encoder and a bag of character n-grams, whose logits are added."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers.modeling_outputs import SequenceClassifierOutput

from affineur.errors import ModelError
from affineur.types import Floats
from affineur_export.checkpoint.loading import Checkpoint, load_encoder, mean_tokens

BLEND_FILE = "blend.safetensors"


class Blend(torch.nn.Module):  # type: ignore[misc]
    """Logits from a linear head on the mean of an encoder's token vectors, plus those of the tokens' n-grams.

    It is called as a transformers classifier is.

    Attributes:
        base_model: The encoder.
        head: [hidden] -> [classes].
        token_logits: What each token's n-grams say, [vocabulary, classes] in fp16. A text gets the sum over its tokens,
            divided by the square root of their number.
    """

    def __init__(self, encoder: Any, weight: Floats, bias: Floats, token_logits: Floats) -> None:
        super().__init__()
        self.base_model = encoder
        self.config = encoder.config
        self.head = torch.nn.Linear(*weight.shape)
        self.head.load_state_dict({"weight": torch.as_tensor(weight.T), "bias": torch.as_tensor(bias)})
        self.register_buffer("token_logits", torch.as_tensor(token_logits).half())
        self.to(encoder.device)

    @property
    def device(self) -> Any:
        """The PyTorch device that takes the inputs."""
        return self.base_model.device

    def get_input_embeddings(self) -> Any:
        """Return the encoder's word embeddings."""
        return self.base_model.get_input_embeddings()

    def forward(self, input_ids: Any, attention_mask: Any, **others: Any) -> Any:
        """[B, L] -> an output with logits [B, classes]. The other arguments go to the encoder."""
        encoded = self.base_model(input_ids=input_ids, attention_mask=attention_mask, **others)
        from_encoder = self.head(mean_tokens(encoded.last_hidden_state, attention_mask))
        lengths = attention_mask.sum(1, keepdim=True).float()
        from_ngrams = mean_tokens(self.token_logits[input_ids].float(), attention_mask) * lengths.sqrt()
        return SequenceClassifierOutput(logits=from_encoder + from_ngrams, hidden_states=encoded.hidden_states)

    def save(self, folder: Path) -> None:
        """Write the encoder as transformers does, and the rest beside it."""
        self.base_model.save_pretrained(folder)
        own = {"weight": self.head.weight.T, "bias": self.head.bias, "token_logits": self.token_logits}
        save_file({name: values.detach().cpu().contiguous() for name, values in own.items()}, folder / BLEND_FILE)


def is_blend(source: str) -> bool:
    """Say whether a checkpoint was written by `Blend.save`."""
    return (Path(source) / BLEND_FILE).is_file()


def load_blend(source: str) -> Checkpoint:
    """Load what `Blend.save` wrote, with its tokenizer."""
    encoder = load_encoder(source)
    file = Path(source) / BLEND_FILE
    try:
        own = {name: values.numpy() for name, values in load_file(file).items()}
    except SafetensorError as error:
        raise ModelError(f"{file} is damaged. Copy the checkpoint again.") from error
    return Checkpoint(encoder.config, encoder.tokenizer, Blend(encoder.model, **own).eval())
