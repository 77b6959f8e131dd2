import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders
from affineur_bench.speed.workload import Workload, spread_by_length
from tests import support
from tests.mail import as_mail


@pytest.fixture(scope="module")
def workload(bundle, checkpoint, unseen):
    return Workload("tiny", ModelFolders(bundle, checkpoint), BenchmarkPlan((), 1, data=unseen, limit=60))


@given(st.lists(st.integers(3, 512), min_size=1, max_size=200))
def test_the_order_holds_every_text_once(lengths):
    assert sorted(spread_by_length(np.array(lengths))) == list(range(len(lengths)))


@pytest.mark.parametrize("count", [30, 100, 700])
def test_a_small_sample_has_the_files_mix_of_lengths(count):
    lengths = np.random.default_rng(1).integers(3, 512, 2000)
    assert lengths[spread_by_length(lengths)[:count]].mean() == pytest.approx(lengths.mean(), rel=0.03)


@pytest.mark.parametrize("tokens", [4, 16, 512])
def test_made_up_texts_have_the_length_asked(workload, classifier, tokens):
    batch, truncated, _ = classifier.model.tokenizer.encode(workload.of_length(tokens, 8))
    assert np.abs(batch.lengths - tokens).max() <= 1
    assert not truncated.any()


def test_wrong_answers_lower_agreement_and_accuracy(workload):
    right = workload.judge(workload.reference)
    wrong = workload.judge(-workload.reference)
    assert (right.texts, right.agreement, right.raw_agreement, wrong.raw_agreement) == (60, 1, 1, 0)
    assert wrong.accuracy < right.accuracy


@pytest.mark.parametrize(("side", "keeps"), [("right", str.startswith), ("left", str.endswith)])
def test_a_truncated_text_fits_and_keeps_the_end_that_the_model_reads(workload, classifier, side, keeps):
    texts = support.texts(100)
    cut = workload.truncate(texts, 12, side)
    assert all(map(keeps, texts, cut, strict=True))
    lengths = classifier.model.tokenizer.encode(cut).batch.lengths
    assert lengths.max() == 12
    assert np.median(lengths) == 12
    assert workload.truncate(["merci"], 12, side) == ["merci"]


def test_every_engine_gets_cleaned_texts_of_one_window(workload, classifier):
    long = "colis " * 600
    texts = workload._as_peers_read([as_mail("Mon colis est perdu."), long, ("Objet", long)])
    assert texts[0] == "Mon colis est perdu."
    assert len(classifier.model.tokenizer.encode(texts).batch) == 3
