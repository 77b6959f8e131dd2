"""Fixed shapes and bound inputs, on the CPU's form of the GPU's graph."""

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affineur.bundle import read_bundle
from affineur.engine.batch import Batch
from affineur.engine.cuda.buckets import bucket_for
from affineur.engine.cuda.graph import NO_GRAPH, BoundRun
from affineur.engine.tokenizer import Tokenizer
from tests import support


@pytest.fixture(scope="module")
def on_cpu(plain_bundle):
    """The fp16 graph on the CPU provider, its tokenizer, and a bound run for each bucket seen so far."""
    session = ort.InferenceSession(plain_bundle / "encoder-cpu.onnx", providers=["CPUExecutionProvider"])
    return session, Tokenizer(read_bundle(plain_bundle)), {}


@given(st.lists(st.sampled_from([*support.texts(60), "a"]), min_size=1, max_size=12))
def test_a_batch_grown_to_its_bucket_and_bound_gives_the_same_answers(on_cpu, texts):
    session, tokenizer, bound = on_cpu
    names = [value.name for value in session.get_inputs()]
    batch = tokenizer.encode(texts).batch
    expected = session.run(None, batch.feeds(names))
    bucket = bucket_for(batch)
    grown = bucket.fill(batch).feeds(names)
    if bucket not in bound:
        bound[bucket] = BoundRun(session, grown, "cpu", NO_GRAPH)
    assert grown["token_offsets"].shape == (bucket.texts, bucket.longest)
    for ours, exact in zip(bound[bucket].run(grown), expected, strict=True):
        np.testing.assert_allclose(ours[: len(texts)], exact, atol=5e-3)


@pytest.mark.parametrize(
    ("lengths", "bucket"),
    [
        ([32], (1, 32, 32)),
        ([33], (1, 64, 64)),
        ([61, 61], (8, 128, 128)),
        ([61, 62], (8, 256, 256)),  # the six missing texts take a token each
        ([5] * 9, (32, 512, 128)),
        ([5] * 8 + [129], (16, 2048, 512)),
        ([5] * 97, None),
        ([512] * 4, None),
    ],
)
def test_a_batch_takes_the_cheapest_bucket_that_holds_it(lengths, bucket):
    assert bucket_for(Batch(np.array(lengths), np.zeros((sum(lengths), 3)))) == bucket
