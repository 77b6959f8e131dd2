import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur_bench.speed.cache import Converted
from affineur_bench.speed.engines.padded import Padder
from affineur_bench.speed.plan import Plan
from affineur_bench.speed.workload import Workload, spread
from tests import support


@pytest.fixture(scope="module")
def workload(bundle, checkpoint, unseen):
    return Workload("tiny", bundle, checkpoint, Plan((), 1, data=unseen, limit=60))


@given(st.lists(st.integers(3, 512), min_size=1, max_size=200))
def test_the_order_holds_every_text_once(lengths):
    assert sorted(spread(np.array(lengths))) == list(range(len(lengths)))


@pytest.mark.parametrize("count", [30, 100, 700])
def test_a_small_sample_has_the_files_mix_of_lengths(count):
    lengths = np.random.default_rng(1).integers(3, 512, 2000)
    assert lengths[spread(lengths)[:count]].mean() == pytest.approx(lengths.mean(), rel=0.03)


@pytest.mark.parametrize("tokens", [4, 16, 512])
def test_made_up_texts_have_the_length_asked(workload, classifier, tokens):
    batch, truncated, _ = classifier.model.tokenizer.encode(workload.of_length(tokens, 8))
    assert np.abs(batch.lengths - tokens).max() <= 1
    assert not truncated.any()


def test_wrong_answers_lower_agreement_and_accuracy(workload):
    right, wrong = workload.judge(workload.reference), workload.judge(-workload.reference)
    assert (right.texts, right.agreement, right.raw_agreement, wrong.raw_agreement) == (60, 1, 1, 0)
    assert wrong.accuracy < right.accuracy


def test_peers_read_the_bundles_tokens_in_sorted_batches(workload, classifier):
    texts = [*support.texts(40), ("Le colis <s>", "est ouvert"), "merci " * 900]
    batches, order = Padder(workload.converted.artefact("checkpoint")).batches(texts, {"tokens": 128})
    rows = [ids[mask > 0] for feeds in batches for ids, mask in zip(*feeds.values(), strict=True)]
    ours, *_ = classifier.model.tokenizer.encode([texts[row] for row in order])
    assert np.array_equal(np.concatenate(rows), ours.tokens[:, 0])
    assert list(map(len, rows)) == sorted(map(len, rows), reverse=True)
    assert all(feeds["input_ids"].size <= 128 for feeds in batches[1:])


def test_answers_are_kept_until_the_checkpoint_or_the_texts_change(tmp_path):
    def answer(texts, value):
        return Converted(tmp_path, texts, tmp_path, 1).answers("peer", lambda: np.full((1, 2), value))[0, 0]

    (tmp_path / "config.json").write_text("{}")
    assert [answer(["a"], 1), answer(["a"], 2), answer(["b"], 3)] == [1, 1, 3]
    (tmp_path / "model.safetensors").write_text("new weights")
    assert answer(["a"], 4) == 4
