"""Changing the model of a real server."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from affineur.bundle import Bundle, read_bundle, write_manifest
from tests import support

ONE = {"texts": ["Mon colis est perdu"]}


def test_a_swap_drops_and_mixes_nothing_and_a_bad_bundle_is_refused(bundle, plain_bundle, tmp_path):
    served = shutil.copytree(plain_bundle, tmp_path / "b")
    done = threading.Event()
    answers = set()
    with support.serving(served, scratch=tmp_path) as server, ThreadPoolExecutor(3) as pool:

        def call():
            while not done.is_set():
                body = server.post("/v1/classify", json={"texts": ONE["texts"] * 20, "depth": "full"}).json()
                answers.update((body["model"], round(each["probability"], 3)) for each in body["results"])

        callers = [pool.submit(call) for _ in range(3)]
        try:
            support.until(lambda: answers)
            for weights in served.glob("*.weights"):
                weights.write_bytes(b"overwritten in place")
            assert "damaged" in server.post("/v1/admin/reload").json()["detail"]
            (served / "manifest.json").write_text('{"format": 99}')
            assert "Upgrade" in server.post("/v1/admin/reload").json()["detail"]
            shutil.copytree(bundle, served, dirs_exist_ok=True)
            support.until(lambda: len(answers) > 1, 60)
        finally:
            done.set()
        assert [each.result() for each in callers] == [None] * 3
    assert len(answers) == len({model for model, _ in answers}) == 2


def resident_megabytes(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


@pytest.fixture(scope="module")
def large_bundle(built, tmp_path_factory):
    """50 MB of random weights, enough to stand out in a server's memory."""
    from affineur_export.export import Options, export

    def build(folder):
        sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4}
        export(str(support.save_random_model(tmp_path_factory.mktemp("m"), **sizes)), folder, Options())

    return built("large", build)


def test_one_model_is_resident_after_swaps(large_bundle, tmp_path):
    served = shutil.copytree(large_bundle, tmp_path / "b")
    manifest = read_bundle(served).manifest
    with support.serving(served, scratch=tmp_path) as server:
        assert server.post("/v1/classify", json=ONE).status_code == 200
        one_model = resident_megabytes(server.process)
        for name in "abc":
            write_manifest(Bundle(served, manifest.model_copy(update={"labels": [name, "y", "z"]})))
            assert server.post("/v1/admin/reload").status_code == 200
        assert 'affineur_reloads_total{outcome="swapped"} 3.0' in server.get("/metrics").text
        support.until(lambda: resident_megabytes(server.process) < one_model + 20, 30)
