import gc
import pickle
import shutil
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur import Classifier
from affineur.active.strategies import STRATEGIES
from affineur.bundle import Bundle, read_bundle, write_manifest
from affineur.errors import AffineurError, InferenceError, InputError, ModelError
from tests import support

readable = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=300).filter(str.strip)


def test_results_are_in_order_and_consistent(classifier):
    rows = support.tickets()[900:]
    results = classifier.classify([text for text, _ in rows], top_k=8)
    assert np.mean([result.label == label for result, (_, label) in zip(results, rows, strict=True)]) > 0.8
    for result in results:
        first, second, *_ = result.top
        assert (result.label, result.probability) == (first.label, first.probability)
        assert result.margin == pytest.approx(first.probability - second.probability)
        assert sum(candidate.probability for candidate in result.top) == pytest.approx(1)


@given(st.lists(readable | st.sampled_from(support.texts(50)) | st.tuples(readable, readable), min_size=1, max_size=25))
def test_a_text_does_not_depend_on_its_batch_mates(classifier, texts):
    for depth in ("adaptive", "full"):
        for text, together in zip(texts, classifier.classify(texts, depth), strict=True):
            (alone,) = classifier.classify([text], depth)
            assert (alone.label, alone.layers) == (together.label, together.layers)
            assert alone.probability == pytest.approx(together.probability, abs=1e-5)


def test_only_texts_past_the_limit_are_flagged_as_truncated(classifier):
    results = classifier.classify(["colis " * count for count in (510, 511, 4 * 510, 4 * 510 + 1, 1_000_000)], "full")
    assert [result.truncated for result in results] == [False, False, False, True, True]
    assert [result.probability for result in results] == pytest.approx([results[0].probability] * 5)


def test_a_long_text_gets_the_mean_of_its_windows_unless_an_end_is_to_be_cut(classifier):
    start, end = "colis " * 510, "facture " * 510
    apart = classifier.score([start, end])
    together = classifier.score(["court", start + end], vectors=True)
    assert together.logits[1] == pytest.approx(apart.logits.mean(0), abs=1e-4)
    assert together.novelty[1] == pytest.approx(apart.novelty.mean(), abs=1e-3)
    cut = classifier.submit([start + end], truncation_side="left").result()
    assert (cut.logits[0], cut.truncated[0]) == (pytest.approx(apart.logits[1], abs=1e-4), True)


def test_words_after_a_long_blank_are_still_read(classifier):
    padded, plain = classifier.classify([" " * 300_000 + "mon colis est en retard", "mon colis est en retard"])
    assert (padded.probability, padded.truncated) == (pytest.approx(plain.probability), False)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one string", "list of texts"),
        (["a", " \n"], r"texts\[1\] is empty"),
        ([None], "NoneType"),
        (["a", "b", "\ud800"], r"texts\[2\].*surrogate"),
    ],
)
def test_unreadable_texts_are_named(classifier, texts, message):
    with pytest.raises(InputError, match=message):
        classifier.classify(texts)


class Frame:
    """Like pandas' DataFrame, which is no dependency, it has two dimensions and iterates over its column names."""

    shape = (2, 1)

    def __iter__(self):
        return iter(["corps"])


@pytest.mark.parametrize(
    ("texts", "remedy"),
    [
        (Frame(), "one column"),
        (pa.table({"corps": ["a", "b"]}), "one column"),
        (np.array([["a"], ["b"]]), "one column"),
        ({"T-1": "colis perdu"}, "its values"),
        ({"T-1": "colis perdu"}.items(), "its values"),
        ({"a", "b"}, "no order"),
        (frozenset(), "no order"),
        (b"", "decode"),
        (bytearray(b"colis"), "decode"),
        (np.array("colis"), "list of texts"),
        (None, "list of texts"),
    ],
)
def test_a_container_that_does_not_iterate_over_its_texts_is_refused(classifier, texts, remedy):
    for method in (classifier.classify, classifier.rank, classifier.embed, classifier.score):
        with pytest.raises(InputError, match=remedy):
            method(texts)


def test_any_other_iterable_of_texts_is_read_in_order(classifier):
    texts = support.texts(5)
    by_id, without_copies = dict(enumerate(texts)), dict.fromkeys(texts)
    for given_as in (tuple(texts), iter(texts), np.array(texts), by_id.values(), without_copies.keys()):
        assert classifier.classify(given_as) == classifier.classify(texts)


@pytest.mark.parametrize("wrong", [-1, 2.0, "3", True, [1], np.array([1, 2])], ids=repr)
def test_a_wrong_argument_is_named_before_any_work(classifier, bundle, wrong):
    batches = classifier.pipeline.batch_sizes()
    calls = {
        partial(classifier.classify, ["a"]): ("top_k", "depth"),
        partial(classifier.rank, ["a"]): ("top_k", "depth", "k", "strategy", "seed"),
        partial(Classifier, bundle=bundle): ("bundle", "device", "threads", "max_queue"),
    }
    for call, names in calls.items():
        for name in names:
            with pytest.raises(AffineurError, match=rf"\b{name}\b"):
                call(**{name: wrong})
    assert classifier.pipeline.batch_sizes() == batches


def test_top_k_is_any_kind_of_integer_but_not_none(classifier):
    assert len(classifier.classify(["a"], top_k=np.int64(2))[0].top) == 2
    with pytest.raises(InputError, match="top_k must be an integer of at least 1, not None"):
        classifier.classify(["a"], top_k=None)


def test_no_text_gives_no_result(classifier):
    assert classifier.classify([]) == classifier.rank([], 3, "diversity") == []


def test_ranking_starts_with_the_narrowest_margin_at_full_depth(classifier):
    texts = support.texts(200)
    ranked, results = classifier.rank(texts), classifier.classify(texts, "full")
    assert [item.index for item in ranked] == np.argsort([result.margin for result in results]).tolist()
    assert {item.layers for item in ranked} == {3}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_gives_k_different_texts(classifier, strategy):
    assert len({item.index for item in classifier.rank(support.texts(100), 10, strategy)}) == 10


def test_a_bundle_with_no_head_only_embeds(headless_bundle):
    with Classifier(headless_bundle) as encoder:
        assert encoder.embed(["a", "b"]).shape == (2, 64)
        with pytest.raises(ModelError, match="no trained head"):
            encoder.classify(["a"])


def test_multi_label_results_list_every_label_over_its_threshold(multi_label_bundle):
    for result in Classifier(multi_label_bundle).classify(support.texts(30)):
        assert result.labels == [candidate.label for candidate in result.top if candidate.probability >= 0.5]


def test_a_classifier_pickles_by_reference(classifier):
    pickled = pickle.dumps(classifier)
    assert len(pickled) < 500
    assert pickle.loads(pickled).classify(["colis perdu"]) == classifier.classify(["colis perdu"])


def promote(folder):
    """Give the bundle another version, with the same graphs."""
    manifest = read_bundle(folder).manifest
    write_manifest(Bundle(folder, manifest.model_copy(update={"labels": manifest.labels[::-1]})))


def test_a_pickle_never_loads_another_version(plain_bundle, tmp_path):
    folder = shutil.copytree(plain_bundle, tmp_path / "b")
    with Classifier(folder) as classifier:
        pickled = pickle.dumps(classifier)
    promote(folder)
    with pytest.raises(ModelError, match=f"{classifier.version}.*{read_bundle(folder).version}"):
        pickle.loads(pickled)


def test_a_bundle_that_is_replaced_while_it_loads_is_refused(plain_bundle, tmp_path, monkeypatch):
    folder = shutil.copytree(plain_bundle, tmp_path / "b")
    monkeypatch.setattr("affineur.engine.model.Model._check_probes", lambda _: promote(folder))
    with pytest.raises(ModelError, match="changed while"):
        Classifier(folder)


def test_threads_end_with_the_classifier(plain_bundle):
    before = set(threading.enumerate())
    classifier = Classifier(plain_bundle, threads=3)
    workers = set(threading.enumerate()) - before
    del classifier
    gc.collect()
    assert len(workers) == 3
    assert not any(worker.is_alive() for worker in workers)


def test_a_closed_classifier_says_so(plain_bundle):
    with Classifier(plain_bundle) as classifier:
        pass
    with pytest.raises(InferenceError, match="closed"):
        classifier.classify(["a"])


def test_classifying_imports_nothing_heavy(bundle):
    script = f"import sys, affineur; affineur.Classifier({str(bundle)!r}).classify(['a']); print(*sys.modules)"
    modules = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "onnxruntime" in modules
    assert not modules & {"torch", "transformers", "scipy", "sklearn", "sqlalchemy", "fastapi"}
