"""Scheduling, on a real model whose steps the test can watch, hold and spoil."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur import Classifier
from affineur.engine import cgroups, cpu
from affineur.engine.batch import split_by_budget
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
            patch.setattr("affineur.engine.batcher._split", lambda *_: np.empty(2**60))
            with pytest.raises(InferenceError):
                classifier.classify(["a"])
        assert len(classifier.classify(["a"])) == 1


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


@given(st.lists(st.integers(2, 512), min_size=1, max_size=200), st.integers(16, 2048))
def test_every_text_is_in_exactly_one_batch(lengths, budget):
    lengths = np.array(lengths)
    groups = split_by_budget(lengths, budget)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(group) == 1 or len(group) * lengths[group].max() <= budget for group in groups)


UNIT = r"/system.slice/help\x2ddesk.service"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("group", "mounted", "quotas", "threads"),
    [
        ("/", "/", {}, 8),
        ("/", "/", {"": None}, 8),
        ("/", "/", {"": 2.5}, 3),
        ("/", "/", {"": 64}, 8),
        (UNIT, "/", {UNIT: 0.5, "/system.slice": 4}, 1),
        (UNIT, "/", {UNIT: None, "/system.slice": 4, "/user.slice": 1}, 4),
        (UNIT, UNIT, {"": 2}, 2),  # a container that sees its own group as the root of the mount
        (f"{UNIT}/inner", UNIT, {"": 6, "/inner": 5}, 5),
    ],
)
def test_threads_follow_the_affinity_and_every_cgroup_quota(
    version, group, mounted, quotas, threads, tmp_path, monkeypatch
):
    for name, cores in quotas.items():
        folder = tmp_path / f"mount{name}"
        folder.mkdir(parents=True, exist_ok=True)
        quota = cores and int(cores * 100_000)
        v1 = {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 100_000}
        for file, content in (v1 if version == 1 else {"cpu.max": f"{quota or 'max'} 100000"}).items():
            (folder / file).write_text(f"{content}\n")
    groups = f"3:cpuset:/\n2:cpu,cpuacct:{group}\n0::/\n" if version == 1 else f"0::{group}\n"
    source = "cgroup cgroup rw,cpu,cpuacct" if version == 1 else "cgroup2 cgroup2 rw"
    root = mounted.replace("\\", r"\134")
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(
        f"23 1 8:1 / / rw - ext4 /dev/sda1 rw\n33 23 0:30 {root} {tmp_path}/mount rw shared:9 - {source}\n"
    )
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert cpu.available_threads() == threads
