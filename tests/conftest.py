"""Fixtures that every folder shares. Set AFFINEUR_TEST_CACHE to a folder to keep the models between runs."""

import gc
import os
import secrets
from pathlib import Path

import psycopg
import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

# The models are tiny: a second thread only waits for the first, above all on a busy machine.
# NumPy reads this once, when it is imported, and `support` imports it.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Or else each process that a test starts would compile Affineur anew, and Optimum's would compile PyTorch.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from tests import support
from tests.startup import sitecustomize

STARTUP = str(Path(sitecustomize.__file__).parent)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")]))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from walking PyTorch and transformers, both as they load and ever after."""
    given(st.none())(lambda _: None)()  # its first test warns of a leak if its own objects are frozen by then
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Start with one file that builds the models, and with those that need none, so that no process waits for them."""
    with_models = list(dict.fromkeys(item.path for item in items if "built" in item.fixturenames))
    later = set(with_models[1:])
    items.sort(key=lambda item: item.path in later)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """With no GPU, skip a test that needs one, or fail it if `-m gpu` asked for it."""
    if item.get_closest_marker("gpu"):
        from affineur.engine import cuda
        from affineur.errors import DeviceError

        try:
            cuda.require_gpu()
        except DeviceError as error:
            asked = "gpu" in item.config.option.markexpr
            (pytest.fail if asked else pytest.skip)(f"The GPU tests cannot run. {error}")


@pytest.fixture(scope="session", autouse=True)
def _own_postgresql_database():
    """Give each of several test processes a database, since a queue's advisory lock covers all of one."""
    url = os.environ.get("AFFINEUR_TEST_POSTGRESQL")
    if not url or "PYTEST_XDIST_WORKER" not in os.environ:
        yield
        return
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        os.environ["AFFINEUR_TEST_POSTGRESQL"] = f"{url.rpartition('/')[0]}/{name}"
        yield
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Return `build(folder)`'s folder, building it only once for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    whole_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    root = Path(os.environ.get("AFFINEUR_TEST_CACHE") or whole_run / "models")
    root.mkdir(parents=True, exist_ok=True)

    def once(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                build(root / name)
        return root / name

    return once


@pytest.fixture(scope="session")
def base(built):
    """A tiny CamemBERT with no head. In place of pretraining, its words know the labels that they go with."""

    def build(folder):
        import torch
        from transformers import CamembertConfig, CamembertForSequenceClassification

        tokenizer, (texts, labels) = support.tiny_tokenizer(), zip(*support.tickets(), strict=True)
        targets = torch.tensor([sorted(set(labels)).index(label) for label in labels])
        torch.manual_seed(0)
        sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 514, "type_vocab_size": 1, "num_labels": 8}
        model = CamembertForSequenceClassification(CamembertConfig(**support.TINY, **sizes))
        counts = torch.ones(len(tokenizer), 8) / 2
        for ids, target in zip(tokenizer(list(texts)).input_ids, targets, strict=True):
            counts[ids, target] += 1
        profiles = (counts / counts.sum(1, keepdim=True) - 1 / 8) @ torch.randn(8, 64)
        model.get_input_embeddings().requires_grad_(False).weight.add_(profiles * 0.3)
        optimiser = torch.optim.AdamW(model.parameters(), 2e-3, fused=True)
        for rows in torch.cat([torch.randperm(900) for _ in range(3)]).split(32):
            batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
            model(**batch, labels=targets[rows]).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        model.base_model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    return built("base", build)


@pytest.fixture(scope="session")
def checkpoint(built, base):
    """`base`, fine-tuned on the first 900 sample tickets. The others are `unseen`."""

    def build(folder):
        from affineur.types import Columns, Examples
        from affineur_export.training.train import train

        rows = support.tickets()[:900]
        train(
            Examples([t for t, _ in rows], [(label,) for _, label in rows], Columns(("text",))),
            str(base),
            folder,
            epochs=4,
        )

    return built("checkpoint", build)


@pytest.fixture(scope="session")
def unseen(built):
    """A CSV file of labelled tickets that `checkpoint` never saw."""
    return built("unseen.csv", lambda file: support.write_csv(file, support.tickets()[900:]))


def _export(checkpoint, folder, **options):
    from affineur_export.export import Options, export

    export(str(checkpoint), folder, Options(**options))


@pytest.fixture(scope="session")
def bundle(built, checkpoint, unseen):
    """Everything on: int8, fp16 for GPUs, exits, calibration, and a review threshold for 15 % of errors."""
    options = {"data": unseen, "texts": checkpoint / "train.jsonl", "precision": "int8", "target_error": 0.15}
    return built("bundle", lambda folder: _export(checkpoint, folder, gpu=True, **options))


@pytest.fixture(scope="session")
def plain_bundle(built, checkpoint):
    """fp32, and fp16 for GPUs, with no exit and no calibration."""
    return built("plain", lambda folder: _export(checkpoint, folder))


@pytest.fixture(scope="session")
def headless_bundle(built, checkpoint):
    """An encoder with the tickets' label names and no head: it only gives vectors."""
    labels = sorted({label for _, label in support.tickets()})
    return built("headless", lambda folder: _export(checkpoint, folder, headless=True, labels=labels))


@pytest.fixture(scope="session")
def multi_label_bundle(built, tmp_path_factory):
    """Random weights, with the labels a, b and c."""
    names = {"id2label": dict(enumerate("abc")), "problem_type": "multi_label_classification"}
    return built(
        "multi", lambda folder: _export(support.save_random_model(tmp_path_factory.mktemp("m"), **names), folder)
    )


@pytest.fixture(scope="session")
def classifier(bundle):
    """`bundle`, loaded. It has no guard, which one test's odd texts could trip for all the others."""
    from affineur import Classifier

    with Classifier(bundle, guard_share=0) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def server(bundle, tmp_path_factory):
    """A client of a real server with default settings."""
    with support.serving(bundle, scratch=tmp_path_factory.mktemp("server")) as client:
        yield client
