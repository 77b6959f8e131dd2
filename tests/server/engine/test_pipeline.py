"""Scheduling, on a real model whose steps the test can watch, hold and spoil."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from affineur import Classifier
from affineur.engine import cpu
from affineur.engine.tokenizer import Segments
from affineur.errors import InferenceError, OverloadedError
from tests import support


@pytest.fixture
def held(plain_bundle):
    """A classifier whose one worker is busy until `release()`. `steps` lists the batches that it then runs."""
    with Classifier(plain_bundle, threads=1, max_queue=50_000) as classifier:
        real, entered, gate = classifier.model.step, threading.Event(), threading.Event()
        classifier.steps, classifier.release, classifier.spoil = [], gate.set, lambda batch, stage: batch

        def step(batch, stage, *options):
            entered.set()
            gate.wait(60)
            classifier.steps.append((stage, batch.lengths.tolist()))
            return real(classifier.spoil(batch, stage), stage, *options)

        classifier.model.step = step
        classifier.submit(["first"])
        entered.wait(60)
        yield classifier
        gate.set()


def test_waiting_requests_share_a_batch_and_get_their_own_answers(held, plain_bundle):
    texts = support.texts(8)
    futures = [held.submit([text]) for text in texts]
    held.release()
    logits = np.vstack([future.result().logits for future in futures])
    assert [len(lengths) for stage, lengths in held.steps if stage == 1] == [1, 8]
    np.testing.assert_allclose(logits, Classifier(plain_bundle).score(texts).logits, atol=1e-5)


def test_batches_stay_within_the_token_budget(held):
    future = held.submit([*support.texts(400), "colis " * 600])
    held.release()
    future.result()
    assert max(len(lengths) * max(lengths) for _, lengths in held.steps) <= held.model.token_budget


def test_a_single_ticket_overtakes_a_large_job(held):
    finished = []
    large = held.submit(support.texts() * 2)
    large.add_done_callback(lambda _: finished.append("large"))

    def send_a_ticket_midway(batch, stage):
        if len(held.steps) == 10:
            held.submit(["urgent"]).add_done_callback(lambda _: finished.append("ticket"))
        return batch

    held.spoil = send_a_ticket_midway
    held.release()
    large.result()
    assert finished[0] == "ticket"


def test_cancelled_work_is_not_run(held):
    held.submit(support.texts(500)).cancel()
    held.release()
    held.classify(["after"])
    assert {len(lengths) for _, lengths in held.steps} == {1}


def test_a_full_queue_refuses_large_jobs_but_not_single_tickets_and_recovers(held):
    accepted = held.submit(support.texts() * 2)
    with pytest.raises(OverloadedError):
        held.submit(support.texts())
    ticket = held.submit(["urgent"])
    held.release()
    assert (len(ticket.result().logits), len(accepted.result().logits)) == (1, 2 * len(support.texts()))
    held.classify(["the worker has moved on"])
    assert len(held.classify(support.texts())) == len(support.texts())


@pytest.mark.parametrize("failure", ["exception", "not finite"])
def test_a_failure_in_a_shared_batch_harms_only_its_own_request(held, failure):
    def spoil(batch, stage):
        poisoned = np.repeat(batch.lengths == 32, batch.lengths)
        if stage == 2 and poisoned.any():
            if failure == "exception":
                raise RuntimeError("the secret text")
            batch.hidden[poisoned] = np.nan
        return batch

    held.spoil = spoil
    bad, *good = (held.submit([text]) for text in ("colis " * 30, "mon colis", "ma facture"))
    held.release()
    assert all(np.isfinite(future.result().logits).all() for future in good)
    with pytest.raises(InferenceError) as raised:
        bad.result()
    assert "secret" not in str(raised.value)


def test_a_failure_of_the_scheduler_leaves_nobody_waiting(plain_bundle, monkeypatch):
    with Classifier(plain_bundle, threads=1) as classifier:
        with monkeypatch.context() as patch:
            patch.setattr("affineur.engine.pipeline.InFlightBatch.split", lambda *_: np.empty(2**60))
            with pytest.raises(InferenceError):
                classifier.classify(["a"])
        assert len(classifier.classify(["a"])) == 1


def test_a_panic_in_the_tokenizer_fails_one_request_and_loses_no_worker(held):
    encode = held.model.tokenizer.encode

    def panic_on_one_text(texts, side):
        if "panique" in texts:
            raise BaseException("as the tokenizer's Rust code does")
        return encode(texts, side)

    held.model.tokenizer.encode = panic_on_one_text
    bad, good = held.submit(["panique"]), held.submit(["mon colis"])
    held.release()
    assert len(good.result(60).logits) == 1
    assert isinstance(bad.exception(60), InferenceError)
    assert held.pipeline.scheduler.alive


def test_the_kernels_for_cpus_without_vnni_give_the_same_answers(bundle, classifier, monkeypatch):
    monkeypatch.setattr(cpu, "saturates", lambda: True)
    texts = support.texts(50)
    np.testing.assert_allclose(Classifier(bundle).score(texts).logits, classifier.score(texts).logits, atol=1e-5)


def test_many_threads_get_their_own_answers(classifier):
    texts = support.texts(300)
    expected = [result.probability for result in classifier.classify(texts)]
    with ThreadPoolExecutor(16) as pool:
        parts = pool.map(classifier.classify, [texts[at : at + 3] for at in range(0, 300, 3)])
        assert [result.probability for part in parts for result in part] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("depth", ["adaptive", "full"])
def test_a_text_that_is_cut_into_segments_gets_one_answer(depth, bundle, classifier):
    """The tokenizer is made to cut texts at each bar. Their segments then spread over batches and exits."""
    tickets = support.texts(900)
    groups = [tickets[start : start + 1 + start % 3] for start in range(0, 900, 3)]
    with Classifier(bundle, guard_share=0) as cutting:
        encode = cutting.model.tokenizer.encode

        def cut_at_bars(texts, side):
            numbers = np.repeat(np.arange(len(texts)), [text.count("|") + 1 for text in texts])
            return Segments(encode("|".join(texts).split("|"), side).batch, np.zeros(len(texts), bool), numbers)

        cutting.model.tokenizer.encode = cut_at_bars
        futures = [cutting.submit(map("|".join, groups[start : start + 100]), depth) for start in (0, 100, 200)]
        found = [future.result() for future in futures]
    apart = [classifier.score(group, depth, guarded=False) for group in groups]
    means = [each.logits.mean(0) for each in apart]
    np.testing.assert_allclose(np.vstack([each.logits for each in found]), means, atol=1e-4)
    assert np.hstack([each.layers for each in found]).tolist() == [each.layers.max() for each in apart]


def test_two_models_on_one_scheduler_never_share_a_batch(held, multi_label_bundle):
    other = Classifier(multi_label_bundle, threads=1, scheduler=held.pipeline.scheduler)
    futures = [model.submit([text]) for text in support.texts(4) for model in (held, other)]
    held.release()
    for model, own in ((held, futures[::2]), (other, futures[1::2])):
        logits = np.vstack([future.result().logits for future in own])
        np.testing.assert_allclose(logits, model.score(support.texts(4)).logits, atol=1e-5)
    other.close()
    assert len(held.classify(["the threads are still there"])) == 1


def test_the_students_answers_do_not_hide_a_failing_encoder(bundle):
    with Classifier(bundle, guard_share=0) as classifier:
        easy = next(text for text in support.texts() if classifier.classify([text])[0].layers == 0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(classifier.model.graphs[-1], "run", lambda *_: 1 / 0)
            with pytest.raises(InferenceError):
                classifier.classify([easy], "full")
            classifier.classify([easy])
            assert classifier.pipeline.failing
        classifier.classify([easy], "full")
        assert not classifier.pipeline.failing
