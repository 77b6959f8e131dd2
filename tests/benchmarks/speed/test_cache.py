import json
import shutil

import numpy as np
import pytest

from affineur.bundle import read_bundle
from affineur.engine.tokenizer import Tokenizer
from affineur_bench.speed.cache import CheckpointCache
from affineur_bench.speed.engines.padded import Padder
from tests import support


@pytest.mark.parametrize("side", ["right", "left"])
def test_peers_read_the_bundles_tokens_in_sorted_batches(checkpoint, plain_bundle, tmp_path, side):
    source = shutil.copytree(checkpoint, tmp_path / "checkpoint")
    config = source / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"truncation_side": side}))
    texts = [*support.texts(40), ("Le colis <s>", "est ouvert"), " ".join(support.texts(100))]
    converted = CheckpointCache(source, texts, tmp_path, threads=1).artefact("checkpoint")

    batches, order = Padder(converted).batches(texts, {"tokens": 128})

    rows = [ids[mask > 0] for feeds in batches for ids, mask in zip(*feeds.values(), strict=True)]
    ours = Tokenizer(read_bundle(plain_bundle)).encode([texts[row] for row in order], side)
    assert ours.truncated[0]
    assert np.array_equal(np.concatenate(rows), ours.batch.tokens[:, 0])
    assert list(map(len, rows)) == sorted(map(len, rows), reverse=True)
    assert all(feeds["input_ids"].size <= 128 for feeds in batches[1:])


def test_answers_are_kept_until_the_checkpoint_or_the_texts_change(tmp_path):
    def answer(texts, value):
        cache = CheckpointCache(tmp_path, texts, tmp_path, threads=1)
        return cache.answers("peer", lambda: np.full((1, 2), value))[0, 0]

    (tmp_path / "config.json").write_text("{}")
    assert [answer(["a"], 1), answer(["a"], 2), answer(["b"], 3)] == [1, 1, 3]
    (tmp_path / "model.safetensors").write_text("new weights")
    assert answer(["a"], 4) == 4
