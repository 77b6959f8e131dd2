"""Which of an encoder's weights a build trains."""

import re

import pytest

from affineur_export.build.encoder import freeze, trainable_weights
from affineur_export.checkpoint.loading import load_encoder
from tests import support


@pytest.mark.parametrize("family", ["camembert", "distilbert", "deberta-v2"])
@pytest.mark.parametrize(("upper_layers", "trained"), [(None, {0, 1, 2}), (2, {1, 2}), (6, {0, 1, 2})])
def test_the_upper_layers_are_trained_and_never_the_word_embeddings(family, upper_layers, trained, tmp_path):
    encoder = load_encoder(str(support.save_random_model(tmp_path, family, head=False, num_hidden_layers=3)))
    freeze(encoder, upper_layers)
    names = [name for name, weight in encoder.model.named_parameters() if weight.requires_grad]
    assert len(names) == len(trainable_weights(encoder))
    assert set(map(int, re.findall(r"layer\.(\d+)", " ".join(names)))) == trained
    assert not any("word_embeddings" in name for name in names)
