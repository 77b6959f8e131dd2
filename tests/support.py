"""Tiny but real checkpoints, and real servers, for the tests."""

import csv
import itertools
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx
import pytest

from affineur_export.demo import SAMPLE_TICKETS

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TINY = {"hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 128}


def require(present, reason):
    """Skip a test whose part is absent. In CI every part must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def tickets():
    """The sample tickets, as (text, label)."""
    with SAMPLE_TICKETS.open(encoding="utf-8", newline="") as stream:
        return [tuple(row) for row in csv.reader(stream)][1:]


def texts(count=None):
    return [text for text, _ in tickets()[:count]]


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


@cache
def tiny_tokenizer():
    """A CamemBERT tokenizer whose vocabulary is the sample tickets' commonest words, and their letters."""
    from collections import Counter

    from transformers import CamembertTokenizer

    words = Counter(word for text in texts() for word in re.findall(r"\w{2,}", text))
    letters = sorted(set("".join(texts()).replace(" ", "▁")))
    special = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>", "<mask>"]
    pieces = [f"▁{word}" for word, count in sorted(words.items()) if count > 1] + letters
    return CamembertTokenizer(vocab=[(piece, 0.0) for piece in special] + [(piece, -5.0) for piece in pieces])


def save_random_model(folder, family="camembert", head=True, tokenizer=None, **settings):
    """Save a tiny model whose weights, biases and norms are all far enough from their defaults to matter."""
    import torch
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

    tokenizer = tokenizer or tiny_tokenizer()
    defaults = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "max_position_embeddings": 514}
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **TINY | defaults | {"num_labels": 3} | settings)
    model = (AutoModelForSequenceClassification if head else AutoModel).from_config(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * 0.1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def affineur(*arguments, **options):
    """Run the command line in a process of its own."""
    command = [sys.executable, "-m", "affineur", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@contextmanager
def serving(bundle, *arguments, scratch, env=None):
    """Run `affineur serve` on a free port of loopback. Yield a client, which also has `.process` and `.log`."""
    log = Path(scratch) / f"server-{time.monotonic_ns()}.log"
    command = [sys.executable, "-m", "affineur", "serve", str(bundle), "--port", "0", *map(str, arguments)]
    environment = os.environ | {"XDG_DATA_HOME": str(scratch)} | (env or {})
    with log.open("wb") as stream:
        process = subprocess.Popen(command, stdout=stream, stderr=stream, env=environment)
    try:
        until(lambda: process.poll() is not None or "Serving " in log.read_text())
        assert process.poll() is None, log.read_text()
        url = re.search(r"Serving .* on (http://[\w.:\[\]]+)", log.read_text())[1]
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            client.process, client.log = process, log
            yield client
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def killed_at(step, action):
    """Run `action` in a child that dies, with no clean-up, just before its `step`-th change to a file system.

    Return whether it died: once `step` is past its last change, it runs to its end.
    """
    child = os.fork()
    if child:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    steps = itertools.count(1)

    def die(event, _):
        if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(die)
        action()
        os._exit(0)
    finally:
        os._exit(1)


def until(condition, seconds=120):
    """Wait for something that another thread or process does, and return the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
