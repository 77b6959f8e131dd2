"""Which of an encoder's weights a build trains."""

import re

import pytest

from affineur_export.build.encoder import trainable_weights
from affineur_export.checkpoint.loading import load_encoder
from tests import support


@pytest.mark.parametrize("family", ["camembert", "distilbert", "deberta-v2"])
@pytest.mark.parametrize(("layers", "trained"), [(2, range(2)), (8, range(2, 8)), (14, range(7, 14))])
def test_the_upper_half_of_the_layers_is_trained_and_at_least_six(family, layers, trained, tmp_path):
    encoder = load_encoder(str(support.save_random_model(tmp_path, family, head=False, num_hidden_layers=layers)))
    weights = trainable_weights(encoder)
    names = [name for name, weight in encoder.model.named_parameters() if weight.requires_grad]
    assert len(names) == len(weights)
    assert {int(re.search(r"layer\.(\d+)", name)[1]) for name in names} == set(trained)
