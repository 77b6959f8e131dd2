"""Texts that mislead the student trip the guard, in process and in a server. The measurements must say so."""

import json
import random
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from affineur import Classifier
from affineur_bench.speed.endpoints import serve_bundle
from affineur_bench.speed.plan import BenchmarkPlan, ModelFolders
from affineur_bench.speed.results import Fidelity
from affineur_bench.speed.timed_engine import start_engines
from affineur_bench.speed.workload import Workload
from tests import support

PLAN = BenchmarkPlan((), threads=1)


@pytest.fixture(scope="module")
def bundle(bundle, tmp_path_factory):
    """With a student that answers however unsure it is."""
    folder = shutil.copytree(bundle, tmp_path_factory.mktemp("rash") / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["variants"]["cpu"]["stages"][0]["exit"]["threshold"] = 0
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.fixture(scope="module")
def classifier(bundle):
    with Classifier(bundle, guard_share=0) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def workload(bundle, classifier):
    """Scrambled words of tickets, on each of which an exit contradicts full depth."""
    rng = random.Random(0)
    words = " ".join(support.texts()).split()
    texts = [" ".join(rng.sample(words, 6)) for _ in range(2000)]
    early = classifier.score(texts, "adaptive").logits
    full = classifier.score(texts, "full").logits
    misled = ~classifier.task.agree(early, full) & ~classifier.task.near_ties(full)
    workload = Workload("tiny", ModelFolders(bundle), PLAN)
    workload.texts = [texts[row] for row in np.flatnonzero(misled)]
    workload.order = np.arange(len(workload.texts))
    return workload


def test_in_process_the_row_is_marked_and_the_exits_are_still_the_ones_judged(workload, classifier):
    with ExitStack() as stack:
        adaptive, full = start_engines(workload, [], PLAN, stack)
        assert not adaptive.measurement("single").guard_tripped

        def tripped():
            adaptive.time([workload.stream(1000)])
            return adaptive.measurement("single").guard_tripped

        support.until(tripped)
        assert not full.measurement("single").guard_tripped
        logits = np.array(adaptive.process.ask("logits", workload.texts))
        assert classifier.task.agree(logits, classifier.score(workload.texts, "adaptive").logits).all()


def test_over_http_only_the_adaptive_row_is_marked(workload):
    with ExitStack() as stack:
        adaptive, full = serve_bundle(workload, PLAN, stack)
        assert not adaptive.measurement("http", Fidelity(1)).guard_tripped

        def tripped():
            with adaptive.server.process.turn():
                adaptive.server.fetch_json(adaptive.route, {"texts": workload.stream(300)})
            return adaptive.measurement("http", Fidelity(1)).guard_tripped

        support.until(tripped)
        assert not full.measurement("http", Fidelity(1)).guard_tripped
