"""What only a real GPU can check. `make bench-gpu` runs these first; with -s, they print how close the GPU is."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from affineur import Classifier
from affineur.engine.cuda import graph, thread
from affineur.engine.cuda.buckets import BUCKETS
from affineur.tasks import softmax
from tests import support

pytestmark = pytest.mark.gpu

PROBABILITY_GAP = 1e-2
VECTOR_ERROR = 0.05  # as a share of how far apart the texts' vectors are


def export(checkpoint, out, **options):
    from affineur_export.export import Options, export  # here, so that a machine with no GPU is told so at once

    return export(str(checkpoint), out, Options(**options))


def pytorch(checkpoint):
    from affineur_export.checkpoint.loading import load_classifier

    return load_classifier(str(checkpoint))


def mixed_texts():
    """Tickets, with a text of several hundred tokens among every ten."""
    tickets = support.texts(400)
    return [" ".join(tickets[row : row + 2 + row % 7]) if row % 10 == 9 else tickets[row] for row in range(400)]


def in_calls(run, texts, size):
    return np.vstack([run(texts[start : start + size]) for start in range(0, len(texts), size)])


def outputs_of(classifier, name="logits"):
    """Return a function that reads one window of each text, as PyTorch does."""
    return lambda texts: getattr(classifier.submit(texts, vectors=True, truncation_side="right").result(), name)


def largest_gap(logits, expected):
    return float(np.abs(softmax(logits) - softmax(expected)).max())


@pytest.fixture(scope="module")
def gpu(bundle):
    with Classifier(bundle, "cuda", guard_share=0) as classifier:
        yield classifier


def test_the_gpu_gives_pytorchs_answers_in_batches_of_every_size(gpu, checkpoint):
    texts = [*mixed_texts(), "colis perdu " * 400]
    expected = pytorch(checkpoint).predict(texts)
    assert (gpu.model.provider, gpu.model.variant.precision) == ("CUDAExecutionProvider", "fp16")
    for size in (1, 3, 8, 30, 401, 1):  # the captured graphs must outlive a large batch
        gap = largest_gap(in_calls(outputs_of(gpu), texts, size), expected)
        print(f"{size} texts a call: the largest gap in a probability is {gap:.1e}")
        assert gap < PROBABILITY_GAP


def test_every_captured_graph_gives_the_answers_of_the_cpus_form(gpu, monkeypatch):
    with Classifier(gpu.bundle.with_only(gpu.model.variant)) as cpu:
        for bucket in BUCKETS:
            monkeypatch.setattr(graph, "bucket_for", lambda _, bucket=bucket: bucket)
            for start in (0, 100):
                texts = [text[:25] for text in support.texts()[start : start + (bucket.texts + 1) // 2]]
                batch = gpu.model.tokenizer.encode(texts).batch
                ours, expected = gpu.model.last_outputs(batch), cpu.model.last_outputs(batch)
                for name in ("logits", "vectors", "pooled"):
                    np.testing.assert_allclose(ours[name], expected[name], atol=2e-2)


def test_a_model_of_camemberts_size_gives_pytorchs_vectors(tmp_path):
    import torch

    from affineur_bench.speed.shapes import random_model

    bundle, checkpoint = random_model("camembert", "cuda", tmp_path)
    texts = [*mixed_texts(), " ".join(support.texts(40))]
    reference = pytorch(checkpoint)
    with torch.inference_mode():
        states = [reference.model.base_model(**reference.pad([text]))[0][:, 0] for text in reference.encode(texts)]
    expected = torch.cat(states).cpu().numpy()
    spread = np.linalg.norm(expected - expected.mean(0), axis=1).mean()
    errors = []
    with Classifier(bundle, "cuda") as classifier:
        for size in (1, 8, 401):
            vectors = in_calls(outputs_of(classifier, "vectors"), texts, size)
            errors.append(np.linalg.norm(vectors - expected, axis=1).max() / spread)
            print(f"{size} texts a call: the largest error in a vector is {errors[-1]:.2%} of the texts' spread")
    assert max(errors) < VECTOR_ERROR


def test_the_student_answers_easy_texts_and_the_flags_are_the_cpus(gpu, bundle):
    texts = support.texts()[900:]
    with Classifier(bundle, guard_share=0) as cpu:
        ours, theirs = gpu.classify(texts), cpu.classify(texts)
        novelty = np.corrcoef(gpu.score(texts).novelty, cpu.score(texts).novelty)[0, 1]
    assert {result.layers for result in ours} == {0, 3}
    assert any("unfamiliar" in result.review_reasons for result in ours)
    assert novelty > 0.99
    for field in ("label", "review_reasons"):
        assert np.mean([getattr(a, field) == getattr(b, field) for a, b in zip(ours, theirs, strict=True)]) > 0.95


def test_a_blend_gives_pytorchs_answers(base, tmp_path):
    from affineur_export.checkpoint.blend import Blend, load_blend
    from affineur_export.checkpoint.loading import load_encoder

    encoder = load_encoder(str(base))
    encoder.config.id2label = dict(enumerate("abc"))
    rng = np.random.default_rng(0)
    shapes = [(64, 3), (3,), (encoder.config.vocab_size, 3)]
    Blend(encoder.model, *(rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes)).save(tmp_path / "blend")
    encoder.tokenizer.save_pretrained(tmp_path / "blend")
    expected = load_blend(str(tmp_path / "blend")).predict(mixed_texts())
    with Classifier(export(tmp_path / "blend", tmp_path / "bundle"), "cuda") as classifier:
        for size in (1, 8, 400):
            assert largest_gap(in_calls(outputs_of(classifier), mixed_texts(), size), expected) < PROBABILITY_GAP


def test_the_padded_route_is_really_fp32(tmp_path):
    checkpoint = support.save_random_model(tmp_path / "model")
    expected = pytorch(checkpoint).predict(mixed_texts())
    with Classifier(export(checkpoint, tmp_path / "bundle", portable=True), "cuda") as classifier:
        gap = largest_gap(classifier.submit(mixed_texts(), truncation_side="right").result().logits, expected)
    print(f"The padded route: the largest gap in a probability is {gap:.1e}")
    assert gap < 1e-5  # TF32 would not pass


def test_a_model_that_overflows_fp16_gets_no_variant_for_gpus(tmp_path):
    checkpoint = support.save_random_model(tmp_path / "model")
    model = pytorch(checkpoint).model.requires_grad_(False)
    layer = model.base_model.encoder.layer[0]
    layer.intermediate.dense.weight *= 1e5  # the weights still fit, but not their products
    layer.output.dense.weight /= 1e5
    model.save_pretrained(checkpoint)
    bundle = export(checkpoint, tmp_path / "bundle")
    assert list(bundle.manifest.variants) == ["cpu"]
    assert any("not finite" in decision for decision in bundle.variant("cpu").checks.decisions)


def test_models_come_and_go_while_another_answers(gpu, plain_bundle):
    texts = support.texts(64)
    expected = gpu.score(texts).logits
    stop = threading.Event()
    gc.collect()
    sessions = thread.call(lambda: len(graph._sessions))

    def ask(size):
        gaps = [0.0]
        while not stop.is_set():
            gaps.append(largest_gap(gpu.score(texts[:size]).logits, expected[:size]))
        return max(gaps)

    def come_and_go(_):
        with Classifier(plain_bundle, "cuda") as other:
            return largest_gap(other.score(texts[:2]).logits, expected[:2])

    with ThreadPoolExecutor(5) as threads:
        asking = [threads.submit(ask, size) for size in (1, 5, 64)]
        try:
            gaps = list(threads.map(come_and_go, range(6)))
        finally:
            stop.set()
    assert max(gaps + [future.result() for future in asking]) < PROBABILITY_GAP
    gc.collect()
    assert thread.call(lambda: len(graph._sessions)) == sessions


def test_a_server_swaps_its_model_under_load(bundle, plain_bundle, gpu, tmp_path):
    served = tmp_path / "served"
    served.symlink_to(bundle)
    texts = support.texts(8)
    labels = [result.label for result in gpu.classify(texts, "full")]
    stop = threading.Event()
    with support.serving(served, "--device", "cuda", scratch=tmp_path) as client, ThreadPoolExecutor(4) as threads:
        assert client.get("/v1/model").json()["provider"] == "CUDAExecutionProvider"

        def ask(size):
            versions = set()
            while not stop.is_set():
                answer = client.post("/v1/classify", json={"texts": texts[:size], "depth": "full"}).raise_for_status()
                assert [result["label"] for result in answer.json()["results"]] == labels[:size]
                versions.add(answer.json()["model"])
            return versions

        asking = [threads.submit(ask, size) for size in (1, 1, 3, 8)]
        try:
            for folder in (plain_bundle, bundle) * 2:
                served.unlink()
                served.symlink_to(folder)
                client.post("/v1/admin/reload").raise_for_status()
        finally:
            stop.set()
        assert [len(future.result()) for future in asking] == [2] * 4
