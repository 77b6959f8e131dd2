"""One export serves on either device. Here a CPU runs the variant for GPUs."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from affineur import Classifier
from affineur.bundle import read_bundle
from affineur.engine.cpu import session_options
from affineur.engine.guard import DISAGREEMENT_BUDGET
from affineur.evaluation.calibration import ReviewSettings
from affineur.evaluation.held_out import read_labelled
from affineur.evaluation.recalibration import recalibrate
from affineur.types import Columns
from affineur_export.export import export
from affineur_export.graph import half
from tests import support


def for_gpus(folder):
    both = read_bundle(folder)
    return Classifier(both.with_only(both.variant("cuda")), guard_share=0)


def test_each_variant_has_the_student_the_novelty_score_and_its_own_calibration(bundle):
    cpu, gpu = read_bundle(bundle).manifest.variants.values()
    assert (gpu.precision, gpu.answering_stages) == ("fp16", {"student": 0, "encoder": 3})
    assert (gpu.novelty, gpu.calibration.rows) == (cpu.novelty, 503)
    assert gpu.calibration.temperatures.keys() == gpu.answering_stages.keys()
    assert gpu.calibration.novelty_threshold != cpu.calibration.novelty_threshold
    texts = support.texts()[900:]
    with for_gpus(bundle) as classifier:
        adaptive, full = classifier.score(texts, "adaptive"), classifier.score(texts)
    assert set(adaptive.layers) == {0, 3}
    differs = ~classifier.task.agree(adaptive.logits, full.logits)[~classifier.task.near_ties(full.logits)]
    assert differs.mean() <= DISAGREEMENT_BUDGET


def test_a_device_needs_none_of_the_other_ones_graphs(bundle):
    both = read_bundle(bundle)
    assert set(both.manifest.files) - set(both.files_for("cpu")) == set(half.FILES)
    assert {name.partition(".")[0] for name in both.files_for("cuda")} == {
        "encoder",
        "encoder-cpu",
        "novelty",
        "student",
        "tokenizer",
    }


def test_a_new_calibration_reaches_every_variant(bundle, unseen, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    with Classifier(folder) as classifier:
        examples = read_labelled(unseen, Columns(), classifier.manifest).subset(range(200))
        recalibrate(classifier, examples, ReviewSettings(0.2, sensitive=("livraison",)))
    with for_gpus(folder) as classifier:
        assert (classifier.calibration.target_error, classifier.calibration.rows) == (0.2, 200)
        results = [result for result in classifier.classify(examples.texts) if result.label == "livraison"]
    assert {"sensitive" in result.review_reasons for result in results} == {True}


def test_the_two_forms_differ_in_attention_alone_and_no_gemm_has_a_bias(plain_bundle):
    gpu, cpu = (onnx.load(plain_bundle / name, load_external_data=False).graph for name in (half.FILE, half.CPU_FILE))

    def weights(graph):
        return [(each.dims, each.raw_data, each.external_data) for each in graph.initializer if each.data_type == 10]

    assert weights(gpu) == weights(cpu)
    assert {value.name for value in gpu.input} == {value.name for value in cpu.input}
    assert {node.op_type for node in gpu.node} - {node.op_type for node in cpu.node} == {"PackedMultiHeadAttention"}
    assert {len(node.input) for node in gpu.node if node.op_type == "Gemm"} == {2}


def test_the_cpu_form_does_not_convert_the_whole_table_of_embeddings(plain_bundle, tmp_path):
    options = session_options(1)
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(plain_bundle / half.CPU_FILE, options)
    graph = onnx.load(tmp_path / "optimised.onnx", load_external_data=False).graph
    (table,) = (each.name for each in graph.initializer if each.dims[:1] == [len(support.tiny_tokenizer())])
    assert [node.op_type for node in graph.node if table in node.input] == ["Gather"]


@pytest.mark.parametrize("factor", [0, np.inf])
def test_fp16_that_fails_is_left_out_and_the_cpu_still_gets_its_variant(factor, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(half, "_half", lambda values: (values * factor).astype(np.float16))
    bundle = export(str(checkpoint), tmp_path / "bundle")
    assert list(bundle.manifest.variants) == ["cpu"]
    assert not set(half.FILES) & set(bundle.manifest.files)
    assert bundle.variant("cpu").checks.decisions[1].startswith("Rejected fp16, so the bundle is for CPUs only.")
