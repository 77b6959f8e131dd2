"""The command, end to end, with real processes and servers. Nothing here depends on how fast anything is."""

import json
import shutil
from xml.etree import ElementTree

import psutil
import pytest
from typer.testing import CliRunner

from affineur.cli import app
from affineur.engine import cuda
from affineur.errors import AffineurError
from affineur_bench.speed import shapes
from affineur_bench.speed.peers import choose_peers, interpreter
from tests import support

QUICK = ("--seconds", 0.02, "--turns", 1, "--limit", 40, "--threads", 1)


def bench(*arguments):
    if "--environments" not in arguments:
        arguments += ("--environments", support.ROOT)
    return CliRunner().invoke(app, ["bench", *map(str, (*QUICK, *arguments))], catch_exceptions=False).stdout


def need(*environments):
    present = all(interpreter(name, support.ROOT).exists() for name in environments)
    support.require(present, f"run `make {'optimum' if environments == ('optimum',) else 'peers'}`")


@pytest.fixture(scope="module")
def whole(bundle, checkpoint, unseen, tmp_path_factory):
    """Every section, with no peer."""
    folder = tmp_path_factory.mktemp("bench")
    before = set(psutil.Process().children())
    odd = shutil.copytree(bundle, folder / "<b>$x_$")
    files = ["--out", folder / "out.json", "--report", folder / "report.html", "--plot", folder / "plot.svg"]
    sizes = ["--batch", 1, "--batch", 2, "--length", 16, "--ranking-texts", 120, "--connections", 4]
    printed = bench(
        odd, "--checkpoint", checkpoint, "--data", unseen, "--peer", "none", "--budget-ms", 9, *files, *sizes
    )
    assert set(psutil.Process().children()) <= before
    return folder, printed, json.loads((folder / "out.json").read_text())


def test_every_speed_stands_beside_its_fidelity_memory_and_provider(whole):
    rows = whole[2]["rows"]
    assert {row["section"] for row in rows} == {"throughput", "single", "grid", "http", "arrivals", "ranking"}
    for row in rows:
        assert row["rate"] or row["latency"]
        assert (row["provider"], row["device"], row["failures"]) == ("CPUExecutionProvider", "CPU, 1 thread", 0)
        assert row["peak_megabytes"] > 20
        unknown = {name for name, figure in row["fidelity"].items() if figure is None}
        assert unknown == ({"largest_gap"} if (row["route"] or "").startswith("/") else set())
        assert row["fidelity"]["texts"] < 40 or row["fidelity"]["agreement"] > 0.9


def test_http_latency_is_split_into_its_stages(whole):
    for row in (row for row in whole[2]["rows"] if row["section"] == "arrivals"):
        assert set(row["stages"]) == {"queueing", "tokenising", "inference", "other"}
        assert row["stages"]["inference"] > 0
    assert {"itself in process", "classifying at full depth"} <= {ratio["against"] for ratio in whole[2]["ratios"]}


def test_the_table_the_report_and_the_plot_are_written(whole):
    folder, printed, results = whole
    page = (folder / "report.html").read_text()
    assert "Throughput: <b>$x_$" in printed
    assert " student" in printed
    assert results["advice"]["reason"] in printed
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 5
    assert "&lt;b&gt;$x_$" in page
    assert "<b>" not in page
    assert results["machine"]["Threads"] in page
    assert ElementTree.parse(folder / "plot.svg").getroot().tag.endswith("svg")


def test_multi_label_answers_are_judged_over_http(multi_label_bundle, tmp_path):
    from affineur import Classifier

    texts = support.texts(8)
    with Classifier(multi_label_bundle) as classifier:
        own = [json.dumps(result.labels) for result in classifier.classify(texts)]
    data = support.write_csv(tmp_path / "own.csv", zip(texts, own, strict=True))
    results = json.loads(bench(multi_label_bundle, "--data", data, "--section", "http", "--json"))
    assert [(row["fidelity"]["accuracy"], row["fidelity"]["agreement"]) for row in results["rows"]] == [(1, None)] * 2
    assert "--checkpoint" in results["notes"][0]


def peers_agree(peers, section, bundle, checkpoint):
    results = json.loads(bench(bundle, "--checkpoint", checkpoint, "--peer", peers, "--section", section, "--json"))
    theirs = {row["engine"]: row for row in results["rows"] if not row["engine"].startswith("affineur")}
    assert set(theirs) == {peer.name for peer in choose_peers(peers.split(","), "cpu", support.ROOT)[0]}
    assert all(row["fidelity"]["agreement"] > 0.9 for row in theirs.values())
    assert any("the fastest peer" in ratio["against"] for ratio in results["ratios"])


def test_optimum_runs_in_its_own_environment(plain_bundle, checkpoint):
    need("optimum")
    peers_agree("optimum-int8", "throughput", plain_bundle, checkpoint)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("peers", "section"),
    [
        ("pytorch,optimum,openvino", "throughput"),
        ("pytorch-fp16,pytorch-fp16-compiled,onnxruntime-fp16", "throughput"),
        ("infinity", "http"),
    ],
)
def test_every_peer_gives_the_models_answers(peers, section, plain_bundle, checkpoint):
    need("optimum", "openvino", "infinity")
    peers_agree(peers, section, plain_bundle, checkpoint)


def test_a_random_model_is_exported_in_fp16_for_a_gpu(monkeypatch, tmp_path):
    from affineur import Classifier

    monkeypatch.setitem(shapes.SHAPES, "tiny", shapes.BASE | support.TINY)
    bundle, _ = shapes.random_model("tiny", "cuda", tmp_path)
    with Classifier(bundle) as classifier:
        assert classifier.bundle.variant("cuda").precision == "fp16"
        assert 10 < classifier.model.tokenizer.encode(support.texts(200)).batch.lengths.mean() < 60


def test_without_a_gpu_nothing_is_measured_on_the_cpu_instead():
    if cuda.usable():
        pytest.skip("this machine has a GPU")
    with pytest.raises(AffineurError, match=r"GPU|CUDA"):
        bench("--shape", "camembert", "--device", "cuda")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--section", "speed"], "no section 'speed'"),
        (["--peer", "tensorrt"], "no peer 'tensorrt'"),
        (["--peer", "openvino", "--environments", "nowhere"], "make peers"),
        (["--peer", "pytorch"], "--checkpoint"),
        (["--checkpoint", "a", "--checkpoint", "b"], "one --checkpoint for each bundle"),
        (["--checkpoint", "nowhere"], "no config.json"),
        (["--shape", "gpt"], "no shape 'gpt'"),
        (["--plot", "plot.gif"], ".svg or .png"),
    ],
)
def test_mistakes_are_explained(plain_bundle, arguments, message):
    with pytest.raises(AffineurError, match=message):
        bench(plain_bundle, *arguments)
